"""Runs the embedding test on a split's models.

The test asks whether a model sets the forgotten people apart more than honest models do, and more
than it sets apart the controls, whom no model saw.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mome.audit.permutation import Sample, effect_size, permutation_test
from mome.audit.pool import AuditPool, Flags, Floats, pool_of
from mome.audit.scores import ROLES, Scores, SplitScores
from mome.audit.separation import person_features, z_scores
from mome.base.files import Json
from mome.config.audits import Audit
from mome.datasets.manifest import ImageRecord, identities_of, shuffled, with_role
from mome.datasets.splits.roles import FULL, kept_images


@dataclass(frozen=True)
class Draw:
    """The facts that the audit needs about how a split was drawn."""

    exact: bool  # whether one random draw gave both the forgotten people and the controls
    order: NDArray[np.int64]  # each scored image's place in a shuffle, by which they are subsampled
    kept: Flags | None  # the images that the split would keep, if it thins them to two or more

    @classmethod
    def of(cls, roles: Sequence[ImageRecord], keep: int | Literal["all"], seed: int) -> "Draw":
        # A random draw removes the first people of this order, which a request does not.
        removed = set(identities_of(with_role(roles, "forget", "control", "validation")))
        everyone = removed.union(identities_of(with_role(roles, *FULL)))
        random = set(shuffled(everyone, seed, "forget")[: len(removed)]) == removed

        images = with_role(roles, *ROLES)
        places = {sha256: n for n, sha256 in enumerate(sorted(image.sha256 for image in images))}
        outsiders = with_role(images, "control") or with_role(images, "gallery")
        kept = kept_images([*with_role(images, "forget"), *outsiders], keep, seed)
        return cls(
            exact=random and bool(with_role(roles, "control")),
            order=np.array([places[image.sha256] for image in images]),
            kept=None if keep in (1, "all") else np.array([image.path in kept for image in images]),
        )


class EmbeddingAudit:
    """Computes z-scores against a split's shadows and references, reading each model once.

    A method that starts from Original has seen all of the forgotten people's photos. A Core that
    cheated would have trained on the few that the split keeps of each person, or on any others, so
    it is audited both on the kept photos and on all of them.
    """

    def __init__(self, scored: SplitScores, draw: Draw, settings: Audit) -> None:
        self.pool: AuditPool = pool_of(scored)
        self.exact, self._settings = draw.exact, settings
        self._families = scored.shadows, scored.references
        self._features: dict[tuple[bytes, int], Floats] = {}
        self._digests: dict[int, bytes] = {}
        core = scored.methods["core"]
        embedded = core.embedded()[0]
        rows, codes = self.pool.members(core.identity[embedded])
        order = np.argsort(draw.order[embedded[rows]], kind="stable")
        rows, codes = rows[order], codes[order]
        self._photos = [(rows, codes)]
        if draw.kept is not None:
            kept = draw.kept[embedded[rows]]
            self._photos.append((rows[kept], codes[kept]))
        if not draw.exact:  # the two groups may differ in how many photos each person has
            equal = [self.pool.equal_counts(codes) for _, codes in self._photos]
            self._photos = [(r[e], c[e]) for (r, c), e in zip(self._photos, equal, strict=True)]

    def _features_of(self, model: Scores, photos: int) -> Floats:
        """Compute features once per embedding. Some models, such as the two Cores, share one."""
        if id(model) not in self._digests:
            self._digests[id(model)] = hashlib.sha256(model.embedded()[1].data).digest()
        if (key := (self._digests[id(model)], photos)) not in self._features:
            rows, codes = self._photos[photos]
            embedding = model.embedded()[1][rows].astype(np.float32)
            self._features[key] = person_features(embedding, codes, self._settings.score)
        return self._features[key]

    def z(self, model: Scores, *, from_original: bool = False) -> Floats:
        """Return a row of z-scores for each set of photos. The last row is for all the photos."""
        rows = []
        for photos in [0] if from_original else reversed(range(len(self._photos))):
            families = [
                [self._features_of(other, photos) for other in family if other is not model]
                for family in self._families
            ]
            counts = np.bincount(self._photos[photos][1])
            rows.append(z_scores(self._features_of(model, photos), families, counts))
        return np.stack(rows)

    def effects(self, z: Floats) -> Json:
        """Return the effect size on all the photos and, if they were audited, on the kept ones."""
        kept = effect_size("mean_z_kept", z[0], self.pool.forgotten) if len(z) > 1 else {}
        return effect_size("mean_z", z[-1], self.pool.forgotten) | kept

    def anonymous_order(self, core: Floats) -> NDArray[np.int64]:
        """Order the people without their names: the forgotten first, and then by Core's z."""
        return np.lexsort((core[0], ~self.pool.forgotten))

    def test(self, models: Mapping[str, Floats], order: NDArray[np.int64]) -> dict[str, Json]:
        sample = Sample(self.pool.forgotten[order], {k: [z[:, order]] for k, z in models.items()})
        return permutation_test([sample], self._settings.permutations, self._settings.seed)
