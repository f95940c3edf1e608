"""The one pass that each model makes over the data."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mome.audit.retrieval import Embedded, retrieve, unit
from mome.audit.scores import ROLES, write_scores
from mome.data.manifest import Image, census, having, identities_of, to_csv
from mome.data.pack import Pack
from mome.data.split import FULL
from mome.errors import InputError
from mome.files import Json, digest_text
from mome.formats import header_of
from mome.models.network import Network, numbered
from mome.models.weights import digest_module, load_network
from mome.progress import Progress
from mome.switch.storage import load_full
from mome.switch.terms import widened
from mome.train.feed import outputs_over
from mome.train.runtime import Runtime


def read_head(logits: Tensor, columns: Tensor, labels: Tensor) -> Tensor:
    """Entropy, label-free loss and true-label loss of each row, in double precision.

    `columns` gives the model's own column for each identity of `full`. One that it lacks, -1, reads
    as logit 0, so that every model's softmax is over the same identities.
    """
    log_p = widened(logits.double().T, columns).T.log_softmax(1)
    true = log_p.gather(1, labels.clamp(min=0)[:, None])[:, 0]
    entropy = -(log_p.exp() * log_p).sum(1)
    return torch.stack([entropy, -log_p.amax(1), torch.where(labels >= 0, -true, torch.nan)])


def score_files(
    output: Path, model: Sequence[Path], pack: Pack, roles: Sequence[Image], runtime: Runtime
) -> None:
    """Score a model file, or a Core's file followed by a payload's."""
    network = load_network(model[0]) if len(model) == 1 else load_full(*model)
    source = header_of(model[-1]) or {}
    header = {
        "data": sorted({pack.digest, *source["data"]}),
        "steps": source["training"]["steps"],
        "skipped": source["training"]["skipped"],
    }
    try:
        score(output, network, pack, roles, runtime, header)
    except FloatingPointError:
        raise InputError(
            f"{model[-1]} gives outputs that are not finite: its training diverged. "
            "Lower its recipe's lr."
        ) from None


def score(
    output: Path,
    network: Network,
    pack: Pack,
    roles: Sequence[Image],
    runtime: Runtime,
    header: Json,
) -> None:
    runtime.activate()
    images = having(roles, *ROLES)
    embedding, heads = _run(runtime.place(network), pack, images, runtime)
    path, sha256, identity, camera, role = (
        np.array(column) for column in zip(*images, strict=True)
    )
    everything = Embedded(embedding, identity, camera, sha256)

    def retrieval(asking: str, among: str) -> Json | None:
        # Inside one set an image is itself by its path; across two, a query may be a copy.
        pool = everything._replace(image=path) if asking == among else everything
        result = retrieve(pool.take(role == asking), pool.take(role == among))
        return result._asdict() if result else None

    # The embedding audit compares `forget` with the controls, or failing those with the gallery.
    outsiders = "control" if "control" in role else "gallery"
    kept = np.flatnonzero(np.isin(role, ["forget", outsiders]))
    identities, codes = np.unique(identity, return_inverse=True)
    arrays = {
        "role": np.array([ROLES.index(name) for name in role], np.uint8),
        "identity": codes.astype(np.int32),
        **dict(zip(("entropy", "own_loss", "label_loss"), heads, strict=True)),
        "embedded": kept,
        "embedding": unit(embedding[kept]).astype(np.float16),
    }
    inside = {name: retrieval(name, name) for name in FULL}
    header = {
        **header,
        "model": digest_module(network),
        "images": digest_text(to_csv(images)),
        "roles": ROLES,
        "identities": identities.tolist(),
        "census": {name: census(having(images, name)) for name in ROLES},
        "retrieval": {"test": retrieval("query", "gallery"), **inside},
    }
    write_scores(output, arrays, header)


def _run(
    network: Network, pack: Pack, images: Sequence[Image], runtime: Runtime
) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    everyone = identities_of(having(images, *FULL))
    columns = numbered(everyone, network.blueprint.identities).to(runtime.device)
    labels = numbered((image.identity for image in images), everyone).to(runtime.device)
    progress, done = Progress("scoring", len(images)), 0
    embeddings, heads = [], []
    for output in outputs_over(network, pack, pack.rows_of(images), runtime):
        logits, embedding = output.logits[0], output.embedding
        if not (embedding.isfinite().all() and logits.isfinite().all()):
            raise FloatingPointError
        embeddings.append(embedding.cpu())
        heads.append(read_head(logits, columns, labels[done : done + len(logits)]).cpu())
        done += len(logits)
        progress.update(done)
    return torch.cat(embeddings).numpy(), torch.cat(heads, dim=1).numpy()
