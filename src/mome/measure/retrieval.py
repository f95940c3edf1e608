"""Measures Core's retrieval on the test set, which is all that `research: false` measures."""

from collections.abc import Sequence

import torch

from mome.audit.utility import retrievals
from mome.base.errors import InputError
from mome.base.files import Json
from mome.datasets.manifest import ImageRecord, describe_counts, list_digest, with_role
from mome.datasets.pack import Pack
from mome.models.network import Network
from mome.numerics.runtime import Runtime
from mome.train.batches import run_inference


def measure_retrieval(
    core: Network, pack: Pack, test: Sequence[ImageRecord], runtime: Runtime
) -> Json:
    """Embed the queries and the gallery in `test`. No other image of the pack is read."""
    retrieval = None
    if test:
        with runtime.computing():
            embedding, done = torch.empty(len(test), core.embedding_width), 0
            for output in run_inference(runtime.place(core), pack, pack.rows_of(test), runtime):
                embedding[done : (done := done + len(output.embedding))] = output.embedding
            if not embedding.isfinite().all():
                raise InputError(
                    "Core's outputs are not finite: it diverged. Lower core.recipe.lr.",
                    "training-diverged",
                )
            retrieval = retrievals(embedding.numpy(), test)["test"]
    return {
        "data": [list_digest(test)],
        "census": {role: describe_counts(with_role(test, role)) for role in ("query", "gallery")},
        "retrieval": retrieval,
    }
