"""Consolidation: a dense payload that starts at Original minus Core, fine-tuned on `full`."""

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
from mome.train.optimiser import Optimiser, bias_parameters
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
    """Write the payload as the last step leaves it. Core is only read."""
    with runtime.computing():
        core, original = (runtime.place(load_network(path)) for path in (core_path, original_path))
        blueprint = original.spec
        switch = attach_difference(core, original, core.row_mapping(blueprint)).train()
        switch.mode = "full"
        del original

        feed = BatchLoader(full, blueprint, settings, Streams(seed), "consolidate", runtime.device)
        payload = switch.payload
        biases = bias_parameters(payload)
        optimiser = Optimiser(payload.parameters(), recipe, settings.clip_norm, biases=biases)
        lane = TrainStep(
            "payload", payload, make_objective(switch, feed, recipe, runtime), optimiser
        )
        steps = feed.steps(recipe)
        train([lane], steps)

    data = {full.digest}.union(*(MODEL.read_header(p)["data"] for p in (core_path, original_path)))
    training = {
        "seed": seed,
        "steps": steps,
        "recipe": recipe.model_dump(),
        "runtime": runtime.record(),
        **lane.history(),
    }
    header = {"data": sorted(data), "training": training}
    save_payload(output, core, payload, blueprint, header)
