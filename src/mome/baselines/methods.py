"""Finding a method, ours or a user's, checking its settings, and running it."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mome.base.errors import InputError
from mome.base.progress import log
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
from mome.train.sampler import steps_of


def bind(name: str, settings: Mapping[str, Any], study: Path) -> Callable[[Unlearning], None]:
    """The method with these settings, once they have been checked against its signature."""
    key, path = f"baselines.{name}", None
    if FUNCTION in settings:
        path, defined = custom.locate(settings[FUNCTION], study, f"{key}.{FUNCTION}")
        function = custom.load_function(path, defined)
    else:
        function = import_module(f"mome.baselines.{name}").unlearn
    seeds = seeds_in(settings.get(SEED))
    ours = {FUNCTION, *({SEED} - inspect.signature(function).parameters.keys() if seeds else ())}
    own = {setting: value for setting, value in settings.items() if setting not in ours}
    arguments = custom.arguments_for(function, 1, own, key)
    if any(isinstance(one, Recipe) and one.frozen != "nothing" for one in arguments.values()):
        raise InputError(f"{key}.frozen does not apply to a baseline. Remove it.")

    def method(task: Unlearning) -> None:
        task.resumable = path is None
        with custom.blaming(path) if path else nullcontext():
            try:
                returned = function(task, **arguments)
            except torch.linalg.LinAlgError as error:  # as on a matrix that is not finite
                raise FloatingPointError from error
            if returned is not None:
                raise InputError(f"{key}: change task.network in place, and return nothing.")

    vars(method)["seeds"] = seeds  # which a script of release 0.2.0 does not pass on
    return method


def run_baseline(
    output: Path,
    method: Callable[[Unlearning], None],
    original: Path,
    full: Pack,
    roles: Sequence[ImageRecord],
    train: Train,
    runtime: Runtime,
    seed: int,
    pretrained: Path | None = None,
) -> None:
    """Save the result, marked if it diverged: if a loss, a gradient or a weight was not finite."""
    retain, forget = (full.subset(with_role(roles, role)) for role in ("retain", "forget"))
    start, (seed, *_) = load_network(original), getattr(method, "seeds", None) or [seed]
    with runtime.computing():
        task, diverged = Unlearning(start, retain, forget, train, runtime, seed, pretrained), False
        try:
            method(task)
        except FloatingPointError:
            diverged = True
    tensors = task.network.state_dict()
    shapes = {name: tensor.shape for name, tensor in task.start.state_dict().items()}
    for name in sorted((shapes.keys() | tensors.keys()) - {"projection"}):
        if name not in tensors or tensors[name].shape != shapes.get(name):
            raise InputError(
                f"baselines: the method added, removed or reshaped {name}. Leave task.network "
                "with the tensors that it began with; merge any adapter into them."
            )
    diverged |= bool(task.skipped) or not all(t.isfinite().all() for t in tensors.values())
    if diverged:
        log.warning("diverged; its row will say so")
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
    data = sorted({full.digest, *MODEL.read_header(original)["data"]})
    save_network(output, task.network, {"data": data, "training": training})


def _printable(notes: object) -> dict[str, str]:
    """As text, since a user's method may note anything: a tensor, or a loss that is NaN."""
    named = notes if isinstance(notes, Mapping) else {"note": notes}
    return {str(name): str(value) for name, value in named.items()}


class _Rehearsal(Unlearning):
    """Counts updates instead of making them."""

    def train(self, objective: Objective, recipe: Recipe, per_epoch: int, **_: Any) -> None:
        self.updates += steps_of(recipe, per_epoch)

    def passing_over(self, feed: BatchLoader) -> Iterator[tuple[Batch, Output]]:
        return islice(super().passing_over(feed), 1)


def planned_updates(
    method: Callable[[Unlearning], None], roles: Sequence[ImageRecord], train: Train
) -> int:
    """For one of our methods, whose length does not depend on the network or the pixels."""
    rng, packs = np.random.default_rng(0), []
    for images in (with_role(roles, role) for role in ("retain", "forget")):
        packs.append(Pack(images, rng.integers(256, size=(len(images), 1, 1, 3), dtype=np.uint8)))
    shape = TransReID(width=4, depth=1, heads=1, patch=1, stride=1, parts=0)
    toy = ModelSpec.of(
        Model(backbone="transreid", transreid=shape), (1, 1), with_role(roles, *FULL)
    )
    rehearsal = _Rehearsal(Network(toy), packs[0], packs[1], train, Runtime(), 0)
    method(rehearsal)
    return rehearsal.updates
