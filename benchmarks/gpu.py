"""The paper's model on a GPU: a plain step, and a co-training with packs of the real sizes."""

import gc
import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
import torch

from mome.config.params import parse_settings
from mome.datasets.manifest import ImageRecord
from mome.datasets.pack import Pack
from mome.numerics.runtime import Runtime
from mome.study.scaffold import preset_text
from mome.train.cotrain import Cotraining
from mome.train.run import Setup, plain_run
from timing import Result, shown
from vit import on_gpu, timed

TRAINING_SETS = {"market": (12_936, 751), "veri": (37_778, 576)}  # images and identities


def cotraining(preset: str, precision: str) -> Result:
    """Time a step on random pixels and from random weights, with half of the images retained."""
    settings, (rows, people) = parse_settings(preset_text(preset), preset), TRAINING_SETS[preset]
    images = [
        ImageRecord(str(row), "", str(row * people // rows), str(row % 6)) for row in range(rows)
    ]
    frame = (settings.data.height, settings.data.width, 3)
    pixels = np.resize(
        np.random.default_rng(0).integers(256, size=10**7, dtype=np.uint8), (rows, *frame)
    )
    full, retain = Pack(images, pixels), Pack(images[: rows // 2], pixels[: rows // 2])
    setup = Setup(settings.model, settings.train, Runtime("cuda", precision))
    with tempfile.TemporaryDirectory() as folder:
        teacher = Path(folder) / "teacher.safetensors"
        plain_run(retain.subset(images[:1000]), setup, settings.teachers.recipe, 0).save(teacher)
        gc.collect()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        teachers = [teacher] * len(settings.teachers.seeds)
        both = Cotraining(retain, full, setup, settings.core, settings.cotrain, teachers, 0)
    numbers = count()

    def step() -> None:
        for lane in (both.core_run.train_step, *[both.train_step] * settings.cotrain.batches):
            lane.backward(number := next(numbers))
            lane.update(number, 100_000)

    seconds = timed(step, 2)
    peaks = torch.cuda.max_memory_allocated() / 1e9, torch.cuda.max_memory_reserved() / 1e9
    memory = "{:.1f} GB allocated, {:.1f} GB reserved".format(*peaks)
    return Result(f"A `{preset}` co-training step, {precision}", shown(seconds), "", memory)


def measure() -> Iterator[Result]:
    if not torch.cuda.is_available():
        yield Result("The GPU benchmarks: not run, because there is no GPU", "", "", "")
        return
    yield from on_gpu()
    for preset in TRAINING_SETS:
        for precision in ("bf16", "fp32"):
            yield cotraining(preset, precision)
