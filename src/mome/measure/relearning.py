"""Runs the relearning test: it teaches a model some forgotten people, then retrieves the others.

A model that only hid them gets the others back. One that never knew them gains no more on them than
on strangers. The teaching uses the embedding alone, as anyone who holds the release could.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mome.audit.pool import AuditPool
from mome.audit.relearning import relearning_sets
from mome.audit.retrieval import Embedded, retrieve
from mome.base.errors import InputError
from mome.base.files import Json
from mome.base.formats import header_of
from mome.config.recipe import Recipe
from mome.config.relearning import Relearning
from mome.config.training import Train
from mome.datasets.manifest import ImageRecord, identities_of, plain_camera
from mome.datasets.pack import Pack
from mome.engine import checkpoints
from mome.models.network import Network
from mome.models.weights import load_network
from mome.numerics.runtime import Runtime
from mome.numerics.streams import Streams
from mome.switch.storage import load_full
from mome.train.batches import BatchLoader, run_inference
from mome.train.loop import TrainStep, train
from mome.train.losses import triplet_loss
from mome.train.optimiser import Optimiser

_RADIUS = 8.0  # of the sphere on which the triplet loss is taken, so that no model's scale matters


def relearn(
    models: Mapping[str, Sequence[Path]],
    pack: Pack,
    roles: Sequence[ImageRecord],
    settings: Relearning,
    batches: Train,
    runtime: Runtime,
    seed: int,
) -> Json:
    """Test each model, which is a file or a Core and a payload. One that diverges is left out."""
    headers = {name: header_of(files[-1]) or {} for name, files in models.items()}
    data = sorted({pack.digest}.union(*(header["data"] for header in headers.values())))
    try:
        lessons, tested, pool = relearning_sets(roles, settings, seed)
    except InputError as error:
        return {"data": data, "unavailable": str(error), "models": {}}
    taught, results = pack.subset(lessons), {}
    for name, files in models.items():
        if headers[name]["training"].get("diverged"):
            continue
        with runtime.computing(), checkpoints.using_checkpoints(None):
            network = load_network(files[0]) if len(files) == 1 else load_full(*files)
            if _teach(runtime.place(network), taught, settings, batches, runtime, seed):
                results[name] = _test(network, pack, tested, pool, runtime)
    return {
        "data": data,
        "unavailable": None,
        "forgotten": pool.forgotten.tolist(),
        "models": {name: result for name, result in results.items() if result},
    }


def _teach(
    network: Network, pack: Pack, settings: Relearning, batches: Train, runtime: Runtime, seed: int
) -> bool:
    """Teach the same batches to every model, and return whether all updates were finite."""
    people = identities_of(pack.images)
    spec = network.spec.model_copy(update={"identities": people})
    per_batch = max(2, min(batches.batch_identities, len(people)))
    batches = batches.model_copy(update={"batch_identities": per_batch})
    loader = BatchLoader(pack, spec, batches, Streams(seed), "relearning", runtime.device)

    def objective(step: int) -> Tensor:
        batch = loader.batch(step)
        with runtime.autocast():
            output = network(batch.images, batch.cameras)
        return triplet_loss(_RADIUS * functional.normalize(output.embedding), batch.labels)

    recipe = Recipe(steps=settings.steps, lr=settings.lr, weight_decay=0.0)
    optimiser = Optimiser(network.train().trunk.parameters(), recipe, batches.clip_norm)
    train([train_step := TrainStep("relearning", network, objective, optimiser)], settings.steps)
    # A model that skipped its lessons would wrongly seem unable to relearn.
    return not train_step.history()["skipped"]


def _test(
    network: Network, pack: Pack, images: Sequence[ImageRecord], pool: AuditPool, runtime: Runtime
) -> Json | None:
    """Return each identity's score, and the mAP of the forgotten people and of the controls."""
    outputs = run_inference(network, pack, pack.rows_of(images), runtime)
    embedding = torch.cat([output.embedding.cpu() for output in outputs]).numpy()
    if not np.isfinite(embedding).all():
        return None
    identity, camera = np.array([(i.identity, plain_camera(i.camera)) for i in images]).T
    everyone = Embedded(embedding, identity, camera, np.arange(len(images)))
    forgotten = np.isin(identity, pool.identities[pool.forgotten])
    sides = (retrieve(everyone.take(side), everyone) for side in (forgotten, ~forgotten))
    forgotten_map, control_map = (side.map if side else None for side in sides)
    scores = pool.scores(embedding, identity)
    return {"scores": scores.tolist(), "map": forgotten_map, "controls": control_map}
