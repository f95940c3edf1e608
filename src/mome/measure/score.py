"""Runs a model over the images once, and writes the scores that every audit reads."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mome.audit.cosines import unit_vectors
from mome.audit.scores import ROLES, SCORES, SIGNALS, roles_named, write_scores
from mome.audit.utility import accuracies, retrievals
from mome.base.errors import InputError
from mome.base.files import Json, digest_text
from mome.base.formats import header_of
from mome.base.progress import Progress
from mome.datasets.manifest import ImageRecord, describe_counts, identities_of, to_csv, with_role
from mome.datasets.pack import Pack
from mome.datasets.splits.roles import FULL
from mome.measure.cost import forward_flops, passes_of
from mome.models.network import Network, index_names
from mome.models.weights import digest_module, load_network
from mome.numerics.runtime import Runtime
from mome.switch.storage import load_full
from mome.switch.terms import expand_rows
from mome.train.batches import run_inference

_REPORTED = ("seed", "steps", "skipped", "curve", "notes", "imported", "teachers")


def read_head(logits: Tensor, columns: Tensor, labels: Tensor) -> Tensor:
    """Return each image's entropy, label-free loss and true-label loss, in double precision.

    `columns` gives the model's class for each identity of the full set, or -1 if it has none. A
    missing class gets logit 0, so that every model's softmax is over the same identities.
    """
    log_p = expand_rows(logits.double().T, columns).T.log_softmax(1)
    true = log_p.gather(1, labels.clamp(min=0)[:, None])[:, 0]
    entropy = -(log_p.exp() * log_p).sum(1)
    return torch.stack([entropy, -log_p.amax(1), torch.where(labels >= 0, -true, torch.nan)])


def confidences(logits: Tensor, columns: Tensor, labels: Tensor) -> Tensor:
    """Return log(p / (1 - p)) of the model's own prediction, and of the true label."""
    wide = expand_rows(logits.double().T, columns).T

    def odds(chosen: Tensor) -> Tensor:
        is_chosen = chosen[:, None] == torch.arange(wide.shape[1], device=wide.device)
        return (wide * is_chosen).sum(1) - wide.masked_fill(is_chosen, -torch.inf).logsumexp(1)

    return torch.stack([odds(wide.argmax(1)), torch.where(labels >= 0, odds(labels), torch.nan)])


def score_files(
    output: Path,
    model: Sequence[Path],
    pack: Pack,
    roles: Sequence[ImageRecord],
    runtime: Runtime,
    embeds: Sequence[str] = ("all",),
) -> None:
    """Score a model file, or a Core's file followed by a payload's, on the images of some roles.

    A baseline that diverged gets a file that says so. For any other model that is an error.
    """
    source = header_of(model[-1]) or {}
    training = source["training"]
    header = {
        "data": sorted({pack.digest, *source["data"]}),
        "dataset": pack.digest,
        **{key: training[key] for key in _REPORTED if key in training},
    }
    try:
        if training.get("diverged"):
            raise FloatingPointError
        with runtime.computing():
            network = load_network(model[0]) if len(model) == 1 else load_full(*model)
            core = (header_of(model[0]) or {})["training"]
            if "flops" in training:  # a method's own module, such as an ensemble, counts its own
                header["flops"] = training["flops"]
            elif (passes := passes_of(training, core, len(with_role(roles, "retain")))) is not None:
                header["flops"] = passes * forward_flops(network)
        score(output, network, pack, roles, runtime, header, embeds)
    except FloatingPointError:
        if "diverged" not in training:
            raise InputError(
                f"{model[-1]} gives outputs that are not finite: its training diverged. "
                "Lower its recipe's lr.",
                "training-diverged",
            ) from None
        write_scores(output, {}, {**header, "diverged": True})


def write_unchosen(output: Path, model: Path, screened: Path | None = None) -> None:
    """Write only a header, with any validation results, for a row that its sweep passed over."""
    if screened:
        header = SCORES.read_header(screened)
    else:
        source = header_of(model) or {}
        header = {"data": source["data"], **source["training"]}
    kept = {key: header[key] for key in ("data", "flops", "retrieval", *_REPORTED) if key in header}
    write_scores(output, {}, kept | {"diverged" if header.get("diverged") else "unchosen": True})


def score(
    output: Path,
    network: Network,
    pack: Pack,
    roles: Sequence[ImageRecord],
    runtime: Runtime,
    header: Json,
    embeds: Sequence[str] = ("all",),
) -> None:
    """Write an entry for every image. Those whose role is not in `embeds` get NaN."""
    images, scored_roles = with_role(roles, *ROLES), roles_named(embeds, roles)
    identity, role = np.array([(image.identity, image.role) for image in images]).T
    scored, everyone = np.isin(role, scored_roles), identities_of(with_role(images, *FULL))
    subset, heads = with_role(images, *scored_roles), np.full((len(SIGNALS), len(images)), np.nan)
    with runtime.computing():
        placed = runtime.place(network)
        embedding, heads[:, scored], predicted = _run(placed, pack, subset, everyone, runtime)
        classifies = network.spec.model.task == "classification"
        retrieval = {} if classifies else retrievals(embedding, subset)
    kept = np.isin(role, roles_named(["forget", "outsiders"], roles))
    identities, codes = np.unique(identity, return_inverse=True)
    arrays: dict[str, NDArray] = {
        "role": np.array([ROLES.index(name) for name in role], np.uint8),
        "identity": codes.astype(np.int32),
        **dict(zip(SIGNALS, heads, strict=True)),
        "embedded": np.flatnonzero(kept & scored),
        "embedding": unit_vectors(embedding[kept[scored]]).astype(np.float16),
    }
    header = {
        **header,
        "model": digest_module(network),
        "images": digest_text(to_csv(images)),
        "roles": ROLES,
        "identities": identities.tolist(),
        "trained": network.spec.identities,
        "census": {name: describe_counts(with_role(images, name)) for name in ROLES},
        "retrieval": retrieval,
    }
    if not scored.all():
        header["scored"] = scored_roles
    if classifies:
        correct = np.array(network.spec.identities)[predicted] == identity[scored]
        header["accuracy"] = accuracies(correct, identity[scored], role[scored])
    write_scores(output, arrays, header)


def _run(
    network: Network,
    pack: Pack,
    images: Sequence[ImageRecord],
    everyone: list[str],
    runtime: Runtime,
) -> tuple[NDArray[np.float32], NDArray[np.float64], NDArray[np.int64]]:
    columns = index_names(everyone, network.spec.identities).to(runtime.device)
    labels = index_names((image.identity for image in images), everyone).to(runtime.device)
    progress, done = Progress("scoring", len(images)), 0
    # These are filled in place, because keeping a piece of each batch would fragment the heap.
    embeddings = torch.empty(len(images), network.embedding_width)
    heads = torch.empty(len(SIGNALS), len(images), dtype=torch.float64)
    predicted = torch.empty(len(images), dtype=torch.int64)
    for output in run_inference(network, pack, pack.rows_of(images), runtime):
        logits, embedding = output.logits[0], output.embedding
        if not (embedding.isfinite().all() and logits.isfinite().all()):
            raise FloatingPointError
        rows = slice(done, done := done + len(logits))
        head = logits, columns, labels[rows]
        embeddings[rows], predicted[rows] = embedding, logits.argmax(1)
        heads[:, rows] = torch.cat([read_head(*head), confidences(*head)])
        progress.update(done)
    # Adding zero turns -0.0 into 0.0, so that equal scores are equal bytes.
    return embeddings.add_(0).numpy(), heads.add_(0).numpy(), predicted.numpy()
