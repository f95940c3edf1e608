"""Defines the attacks that are functions of `Observed`: the embedding attack, and a user's."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mome.audit.pool import Floats, looseness
from mome.audit.scores import Scores
from mome.base.errors import InputError
from mome.base.files import Json
from mome.config.audits import Attacks
from mome.config.variants import FUNCTION
from mome.engine import custom
from mome.numerics.exact import mean


class Observed:
    """One model's outputs on the forgotten images and on strangers', with no label of which."""

    def __init__(
        self, scores: Scores, rows: NDArray[np.int64], known: dict[bytes, Floats] | None = None
    ) -> None:
        self._scores, self._rows = scores, rows
        self._known = {} if known is None else known  # the looseness of each distinct embedding
        self.identity = scores.identity[rows]
        self.entropy, self.own_loss = scores.entropy[rows], scores.own_loss[rows]
        for shared in (self.identity, self.entropy, self.own_loss):
            shared.flags.writeable = False  # every attack reads the same arrays

    @property
    def label_loss(self) -> Floats:
        if not self._scores.classifies:
            raise AttributeError("strangers have no label here, so read own_loss")
        return self._scores.label_loss[self._rows]

    @property
    def embedding(self) -> NDArray[np.float32]:
        """Return a unit vector for each image. The array is read from disk each time."""
        kept, embedding = self._scores.embedded()
        if not np.isin(self._rows, kept).all():
            raise AttributeError("no embeddings are kept where the embedding audit cannot run")
        return embedding[np.searchsorted(kept, self._rows)].astype(np.float32)

    @cached_property
    def looseness(self) -> Floats:
        """Return how far each image lies from the other images of its identity."""
        embedding = self.embedding
        if (digest := hashlib.sha256(embedding.data).digest()) not in self._known:
            self._known[digest] = looseness(embedding, self.identity)
            self._known[digest].flags.writeable = False
        return self._known[digest]


Attack = Callable[[Observed, Sequence[Observed]], Floats]
"""An attack takes a target and its references, and scores each image, higher for a member."""


def embedding_attack(target: Observed, references: Sequence[Observed]) -> Floats:
    """Score how much closer the target puts an image to its identity than the references do."""
    return mean(np.stack([model.looseness for model in references]), 0) - target.looseness


def bind_attacks(settings: Attacks, study: Path) -> dict[str, Attack]:
    """Load the user's attacks, and check their settings against their signatures."""
    return {name: _bound(name, settings.own[name], study) for name in sorted(settings.own)}


def _bound(name: str, settings: Json, study: Path) -> Attack:
    key = f"attacks.own.{name}"
    path, defined = custom.locate(settings[FUNCTION], study, f"{key}.{FUNCTION}")
    function = custom.load_function(path, defined)
    given = {setting: value for setting, value in settings.items() if setting != FUNCTION}
    arguments = custom.arguments_for(function, 2, given, key)

    def attack(target: Observed, references: Sequence[Observed]) -> Floats:
        with custom.blaming(path):
            scores = np.asarray(function(target, list(references), **arguments))
        if scores.dtype.kind not in "biuf" or scores.shape != target.identity.shape:
            raise InputError(
                f"{key}: return a number for each of the {len(target.identity)} images, not an "
                f"array of {scores.dtype} with shape {scores.shape}.",
                "bad-attack-scores",
            )
        if bad := int((~np.isfinite(scores)).sum()):
            raise InputError(
                f"{key}: {bad} scores are NaN or infinite. Allow for references that agree, "
                "and for a single one: each reference is attacked with the others.",
                "not-finite",
            )
        return scores.astype(np.float64)

    return attack
