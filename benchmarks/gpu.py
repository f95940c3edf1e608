"""Steps on a GPU: portable against bf16, and co-training with packs of the real sizes."""

import gc
import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
import torch

from feed import random_run, stepping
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
_STEPS = 4


def portable_step(preset: str) -> Iterator[Result]:
    """Time a step of a retrain in portable arithmetic and in bf16, and give each one's memory."""
    times, peaks = [], []
    for precision in ("portable", "bf16"):
        free_memory()
        run, _ = random_run(preset, f"precision={precision}", device="cuda")
        times.append(timed(stepping(run, _STEPS), 1) / _STEPS)
        peaks.append(torch.cuda.max_memory_allocated() / 1e9)
        del run
    name = f"A portable `{preset}` step, against bf16"
    yield Result(name, *map(shown, times), f"{times[0] / times[1]:.1f} times")
    sizes = (f"{peak:.2f} GB" for peak in peaks)
    yield Result("Its peak memory", *sizes, f"{peaks[0] / peaks[1]:.1f} times")


def free_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()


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
        free_memory()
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
    for preset in ("quick", "market-tiny", "market"):
        yield from portable_step(preset)
    for preset in TRAINING_SETS:
        for precision in ("bf16", "fp32"):
            yield cotraining(preset, precision)
