"""How well Core retrieves the test identities: all that a study without research measures."""

from collections.abc import Sequence

import torch

from mome.audit.utility import retrievals
from mome.data.manifest import Image, census, having, list_digest
from mome.data.pack import Pack
from mome.errors import InputError
from mome.files import Json
from mome.models.network import Network
from mome.train.feed import outputs_over
from mome.train.runtime import Runtime


def measure(core: Network, pack: Pack, test: Sequence[Image], runtime: Runtime) -> Json:
    """`test` holds the queries and the gallery. No other image of the pack is read."""
    found = None
    if test:
        runtime.activate()
        embedding, done = torch.empty(len(test), core.embedding_width), 0
        for output in outputs_over(runtime.place(core), pack, pack.rows_of(test), runtime):
            part = output.embedding
            embedding[done : done + len(part)] = part
            done += len(part)
        if not embedding.isfinite().all():
            raise InputError("Core's outputs are not finite: it diverged. Lower core.recipe.lr.")
        found = retrievals(embedding.numpy(), test)["test"]
    return {
        "data": [list_digest(test)],
        "census": {role: census(having(test, role)) for role in ("query", "gallery")},
        "retrieval": found,
    }
