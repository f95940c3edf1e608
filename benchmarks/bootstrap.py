"""1,000 identity-level draws of an AUC, at Market-1501's size."""

from collections.abc import Iterator

import numpy as np
from sklearn.metrics import roc_auc_score

from mome.audit.mia.roc import IdentityBootstrap
from timing import Result, faster, medians


def measure() -> Iterator[Result]:
    rng = np.random.default_rng(0)
    people = [
        rng.permutation(np.arange(images) % count) for images, count in ((6500, 376), (3368, 750))
    ]
    members, outsiders = rng.normal(0.3, 1, 6500).round(3), rng.normal(0, 1, 3368).round(3)
    drawn, found = IdentityBootstrap(*people, 1000, 0), {}

    def ours() -> None:
        found["ours"] = IdentityBootstrap(*people, 1000, 0).aucs(members, outsiders)

    def plain() -> None:
        scores, truth = np.concatenate([members, outsiders]), np.arange(6500 + 3368) < 6500
        found["plain"] = [
            roc_auc_score(
                truth, scores, sample_weight=np.append(inside[people[0]], outside[people[1]])
            )
            for inside, outside in zip(drawn.member_counts, drawn.outsider_counts, strict=True)
        ]

    times = medians(ours, plain, repeats=2)
    np.testing.assert_allclose(found["ours"], found["plain"], rtol=1e-9)
    yield faster("1,000 bootstrap draws; equal on the same draws", *times)
