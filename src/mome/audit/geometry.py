"""Describes how the forgotten identities lie in a model's embedding space."""

import numpy as np
from numpy.typing import NDArray

from mome.audit.rank import user_methods
from mome.audit.scores import Scores, SplitScores
from mome.base.files import Json
from mome.datasets.manifest import shuffled
from mome.numerics.exact import mean, total

DRAWN = ("original", "full", "core", "retrain")

_IDENTITIES, _IMAGES = 8, 16


def spread_ratio(embedding: NDArray[np.floating], identity: NDArray) -> float | None:
    """Return the mean distance to an identity's centre, over the mean distance between centres."""
    names, codes = np.unique(identity, return_inverse=True)
    centres = np.stack([mean(embedding[codes == code], 0) for code in range(len(names))])
    apart = [_lengths(centres[at + 1 :] - centre) for at, centre in enumerate(centres)]
    between, within = mean(np.concatenate(apart)), mean(_lengths(embedding - centres[codes]))
    return float(within / between) if between else None


def _lengths(vectors: NDArray[np.floating]) -> NDArray[np.float64]:
    return np.sqrt(total(np.square(vectors, dtype=np.float64), 1))


def _forgotten(model: Scores) -> tuple[NDArray[np.float32], NDArray[np.str_]]:
    rows, embedding = model.embedded()
    forgotten = model.with_role("forget")[rows]
    return embedding[forgotten].astype(np.float32), model.identity[rows][forgotten]


def geometry(scored: SplitScores) -> Json | None:
    """Return each model's spread ratio, and a t-SNE map of a few unnamed forgotten identities."""
    from sklearn.manifold import TSNE

    identity = _forgotten(scored.methods["core"])[1]
    chosen = shuffled(set(identity.tolist()), 0, "figure")[:_IDENTITIES]
    groups = [np.flatnonzero(identity == name)[:_IMAGES] for name in chosen]
    if len(groups) < 2 or len(rows := np.concatenate(groups)) < 4:
        return None
    models = {}
    for name in (*(name for name in DRAWN if name in scored.methods), *user_methods(scored)):
        embedding = _forgotten(scored.methods[name])[0]
        perplexity = min(15, (len(rows) - 1) / 3)
        flat = TSNE(
            perplexity=perplexity, method="exact", init="random", max_iter=500, random_state=0
        )
        points = flat.fit_transform(embedding[rows]).astype(float).round(3).tolist()
        models[name] = {"ratio": spread_ratio(embedding, identity), "points": points}
    return {"sizes": [len(group) for group in groups], "models": models}
