"""Consolidation fine-tunes a dense payload on `full`, starting from Original minus Core."""

from pathlib import Path

from mome.config.recipe import Recipe
from mome.config.training import Train
from mome.datasets.pack import Pack
from mome.models.weights import MODEL, load_network
from mome.numerics.runtime import Runtime
from mome.numerics.streams import Streams
from mome.switch.attach import attach_difference
from mome.switch.storage import save_payload
from mome.train.batches import BatchLoader
from mome.train.loop import TrainStep, train
from mome.train.optimiser import Optimiser
from mome.train.run import make_objective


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
        objective = make_objective(switch, loader, recipe, runtime)
        train_step = TrainStep("payload", payload, objective, optimiser)
        steps = loader.steps(recipe)
        train([train_step], steps)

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
