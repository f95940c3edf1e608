"""Consolidation fine-tunes a dense payload on `full`, starting from Original minus Core."""

from pathlib import Path

from mome.config.recipe import Recipe
from mome.config.training import Train
from mome.datasets.pack import Pack
from mome.models.weights import MODEL, load_network
from mome.numerics.runtime import Runtime
from mome.numerics.streams import Streams
from mome.switch.attach import attach_difference
from mome.switch.storage import merged_network, save_payload
from mome.train.batches import BatchLoader
from mome.train.divergence import require_finite_network
from mome.train.loop import TrainStep, train
from mome.train.objective import BatchObjective
from mome.train.optimiser import Optimiser


def consolidate(
    output: Path,
    core_path: Path,
    original_path: Path,
    full: Pack,
    recipe: Recipe,
    settings: Train,
    runtime: Runtime,
    seed: int,
) -> None:
    """Train the payload with Core frozen, and write it as the last step leaves it."""
    with runtime.computing():
        core, original = (runtime.place(load_network(path)) for path in (core_path, original_path))
        spec = original.spec
        switch = attach_difference(core, original, core.row_mapping(spec)).train()
        switch.mode = "full"
        del original

        loader = BatchLoader(full, spec, settings, Streams(seed), "consolidate", runtime.device)
        payload = switch.payload
        optimiser = Optimiser(payload, recipe, settings.clip_norm)
        objective = BatchObjective(switch, loader, recipe, runtime)
        remedy = f"Lower consolidate.recipe.lr, which is {recipe.lr:g}."
        train_step = TrainStep("payload", payload, objective, optimiser, remedy=remedy)
        steps = loader.steps(recipe)
        train([train_step], steps, snapshot=lambda: merged_network(switch, spec))
        train_step.require_progress(finished=True)
        require_finite_network(merged_network(switch, spec), full, runtime, remedy)

    data = {full.digest}.union(*(MODEL.read_header(p)["data"] for p in (core_path, original_path)))
    training = {
        "seed": seed,
        "steps": steps,
        "recipe": recipe.model_dump(),
        "runtime": runtime.record(),
        **train_step.history(),
    }
    header = {"data": sorted(data), "training": training}
    save_payload(output, core, payload, spec, header)
