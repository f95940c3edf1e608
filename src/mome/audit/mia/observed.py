"""Attacks as functions of what a model makes of some images: ours on embeddings, and a user's."""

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
    """What one model makes of the forgotten images and of strangers', with no mark of which."""

    def __init__(self, scores: Scores, rows: NDArray[np.int64]) -> None:
        self._scores, self._rows = scores, rows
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
        """Image x feature, of unit length. It is read from disk each time."""
        kept, embedding = self._scores.embedded()
        if not np.isin(self._rows, kept).all():
            raise AttributeError("no embeddings are kept where the embedding audit cannot run")
        return embedding[np.searchsorted(kept, self._rows)].astype(np.float32)

    @cached_property
    def looseness(self) -> Floats:
        """How far each image lies from its identity's others: the embedding audit's score."""
        found = looseness(self.embedding, self.identity)
        found.flags.writeable = False
        return found


Attack = Callable[[Observed, Sequence[Observed]], Floats]
"""From a target and its references to a score for each image, larger for a member."""


def embedding_attack(target: Observed, references: Sequence[Observed]) -> Floats:
    """How much more tightly the target groups an image with its identity than the references do."""
    return mean(np.stack([one.looseness for one in references]), 0) - target.looseness


def bind_attacks(settings: Attacks, study: Path) -> dict[str, Attack]:
    """The user's own, once their settings have been checked against their signatures."""
    return {name: _bound(name, settings.own[name], study) for name in sorted(settings.own)}


def _bound(name: str, settings: Json, study: Path) -> Attack:
    key = f"attacks.own.{name}"
    path, defined = custom.locate(settings[FUNCTION], study, f"{key}.{FUNCTION}")
    function = custom.load_function(path, defined)
    own = {setting: value for setting, value in settings.items() if setting != FUNCTION}
    arguments = custom.arguments_for(function, 2, own, key)

    def attack(target: Observed, references: Sequence[Observed]) -> Floats:
        with custom.blaming(path):
            found = np.asarray(function(target, list(references), **arguments))
        if found.dtype.kind not in "biuf" or found.shape != target.identity.shape:
            raise InputError(
                f"{key}: return a number for each of the {len(target.identity)} images, not an "
                f"array of {found.dtype} with shape {found.shape}."
            )
        if np.isnan(found).any():
            raise InputError(
                f"{key}: {np.isnan(found).sum()} scores are NaN. Allow for references that agree, "
                "and for a single one: each reference is attacked with the others."
            )
        return found.astype(np.float64)

    return attack
