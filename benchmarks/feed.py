"""Sampling and augmentation, as a share of a whole training step."""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from mome.config.params import parse_settings
from mome.datasets.manifest import ImageRecord
from mome.datasets.pack import Pack
from mome.engine.cluster.environment import resolve_precision
from mome.numerics.runtime import Runtime
from mome.study.scaffold import preset_text
from mome.train.run import Setup, TrainingRun, plain_run
from timing import Result, medians, shown


def random_run(preset: str, *overrides: str, device: str = "cpu") -> tuple[TrainingRun, Runtime]:
    """Set up a preset's retrain, on random pixels and from random weights."""
    settings = parse_settings(preset_text(preset, overrides), preset)
    images = [ImageRecord(str(row), "", str(row // 4), str(row % 6)) for row in range(1500)]
    shape = (len(images), settings.data.height, settings.data.width, 3)
    pack = Pack(images, np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))
    runtime = Runtime(device, resolve_precision(settings.precision, device), 1)
    return plain_run(
        pack, Setup(settings.model, settings.train, runtime), settings.references.recipe, 0
    ), runtime


def stepping(run: TrainingRun, steps: int = 1) -> Callable[[], None]:
    numbers = count()

    def work() -> None:
        with run.runtime.computing():
            for _ in range(steps):
                run.train_step.backward(number := next(numbers))
                run.train_step.update(number, 100_000)

    return work


def measure() -> Iterator[Result]:
    for preset, precision, steps in (
        ("quick", "precision=fp32", 100),
        ("market-cpu", "precision=auto", 10),
    ):
        run, other = (random_run(preset, precision)[0] for _ in range(2))
        numbers = count()

        def batches(run=other, numbers=numbers, steps=steps) -> None:
            with run.runtime.computing():
                for _ in range(steps):
                    run.loader.batch(next(numbers))

        part, whole = (time / steps for time in medians(batches, stepping(run, steps), repeats=3))
        work = f"Sampling and augmentation in a `{preset}` step"
        yield Result(work, shown(part), shown(whole), f"{part / whole:.1%}")
