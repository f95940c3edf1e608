"""Finds an unlearning method, built in or a user's own, checks its settings, and runs it."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from mome.base.errors import InputError
from mome.base.files import Json
from mome.base.progress import warn
from mome.baselines.saving import save_result
from mome.baselines.task import Unlearning
from mome.config.model import Model, TransReID
from mome.config.recipe import Recipe
from mome.config.training import Train
from mome.config.variants import FUNCTION, SEED, seeds_in
from mome.datasets.manifest import ImageRecord, with_role
from mome.datasets.pack import Pack
from mome.datasets.splits.roles import FULL
from mome.engine import custom
from mome.models.network import ModelSpec, Network, Output
from mome.models.weights import MODEL, load_network, save_network
from mome.numerics.runtime import Runtime
from mome.train.batches import Batch, BatchLoader
from mome.train.loop import Objective


@dataclass(frozen=True)
class Method:
    """Holds a method's function with its checked settings. `path` is the user's file, if any."""

    function: Callable[[Unlearning], object]
    path: Path | None
    seeds: list[int]

    def __call__(self, task: Unlearning) -> nn.Module:
        """Run the method, and return its own module or else the network that it changed."""
        task.resumable = self.path is None
        with custom.blaming(self.path) if self.path else nullcontext():
            try:
                returned = self.function(task)
            except torch.linalg.LinAlgError as error:  # A matrix that is not finite causes this.
                raise FloatingPointError from error
        if returned is not None and not isinstance(returned, nn.Module):
            raise InputError(
                f"{self.path}: the method returned {type(returned).__name__}. Return a torch "
                "module, or change task.network and return nothing.",
                "module-bad-output",
            )
        return task.network if returned is None else returned


def bind(name: str, settings: Mapping[str, Any], study: Path) -> Method:
    """Find a method, and check its settings against its function's signature."""
    key, path = f"baselines.{name}", None
    if FUNCTION in settings:
        path, defined = custom.locate(settings[FUNCTION], study, f"{key}.{FUNCTION}")
        function = custom.load_function(path, defined)
    else:
        function = import_module(f"mome.baselines.{name}").unlearn
    seeds = seeds_in(settings.get(SEED))
    values = {setting: value for setting, value in settings.items() if setting != FUNCTION}
    if seeds and SEED not in inspect.signature(function).parameters:
        del values[SEED]
    arguments = custom.arguments_for(function, 1, values, key)
    if any(isinstance(value, Recipe) and value.frozen != "nothing" for value in arguments.values()):
        raise InputError(f"{key}.frozen does not apply to a baseline. Remove it.", "bad-setting")
    return Method(partial(function, **arguments), path, seeds)


def run_baseline(
    output: Path,
    method: Method,
    original: Path,
    full: Pack,
    roles: Sequence[ImageRecord],
    train: Train,
    runtime: Runtime,
    seed: int,
    pretrained: Path | None = None,
) -> None:
    """Run a method on Original and save the result. One that diverges does not stop the study."""
    retain, forget = (full.subset(with_role(roles, role)) for role in ("retain", "forget"))
    network, (seed, *_) = load_network(original), method.seeds or [seed]
    data = sorted({full.digest, *MODEL.read_header(original)["data"]})

    def header(diverged: bool) -> Json:
        training = {
            "seed": seed,
            "steps": task.updates,
            "passes": task.passes,
            "skipped": task.skipped,
            "curve": task.curve,
            "notes": _printable(task.notes),
            "diverged": diverged,
            "runtime": runtime.record(),
        }
        return {"data": data, "training": training}

    with runtime.computing():
        task = Unlearning(network, retain, forget, train, runtime, seed, pretrained)
        try:
            model = method(task)
            if task.skipped:
                raise FloatingPointError
            save_result(output, model, task, method.path, header(diverged=False))
        except FloatingPointError:
            warn("the method diverged, and the tables will say so", "baseline-diverged")
            save_network(output, task.network, header(diverged=True))  # Nothing loads this file.


def _printable(notes: object) -> dict[str, str]:
    """Turn the notes into text, since a user's method may note a tensor or a NaN."""
    named = notes if isinstance(notes, Mapping) else {"note": notes}
    return {str(name): str(value) for name, value in named.items()}


class _UpdateCounter(Unlearning):
    """Counts updates and passes instead of making them. One step or batch stands for all."""

    def train(self, objective: Objective, recipe: Recipe, per_epoch: int, **_: Any) -> None:
        steps, before = recipe.length(per_epoch), self.passes
        objective(steps - 1)
        self.updates += steps
        self.passes += (steps - 1) * (self.passes - before)

    def passing_over(self, loader: BatchLoader) -> Iterator[tuple[Batch, Output]]:
        before = self.passes
        batch, output = next(super().passing_over(loader))
        others = sum(len(other.labels) for other in loader.unaugmented()) - len(batch.labels)
        self.passes += (self.passes - before) * others // len(batch.labels)
        yield batch, output


def planned_work(method: Method, roles: Sequence[ImageRecord], train: Train) -> tuple[int, int]:
    """Count a built-in method's updates and forward passes, which do not depend on the network."""
    rng, packs = np.random.default_rng(0), []
    for images in (with_role(roles, role) for role in ("retain", "forget")):
        packs.append(Pack(images, rng.integers(256, size=(len(images), 1, 1, 3), dtype=np.uint8)))
    shape = TransReID(width=4, depth=1, heads=1, patch=1, stride=1, parts=0)
    model = Model(backbone="transreid", transreid=shape)
    toy = Network(ModelSpec.of(model, (1, 1), with_role(roles, *FULL)))
    counter = _UpdateCounter(toy, packs[0], packs[1], train, Runtime(), 0)
    method(counter)
    return counter.updates, counter.passes
