"""The interval between two releases on the same queries."""

import numpy as np
import pytest

from mome.audit.paired import difference, paired_comparison
from mome.audit.retrieval import Embedded, few_queries, retrieve


@pytest.mark.parametrize("people", [3, 10, 100])
def test_the_interval_covers_although_one_persons_queries_go_together(people):
    rng, names = np.random.default_rng(people), np.repeat(np.arange(people), 4).tolist()
    covered = 0
    for _ in range(400):
        gains = 2 + np.repeat(rng.normal(0, 20, people), 4) + rng.normal(0, 5, 4 * people)
        low, high = difference(gains.tolist(), names)[1]
        covered += low <= 2 <= high
    assert 0.92 <= covered / 400 <= 0.99


def test_a_few_queries_that_all_agree_prove_little():
    assert difference([0.0] * 6, list("aabbcc")) == (0, [-25, 25])
    assert difference([50.0, 0.0], ["a", "a"]) == (25, None)
    assert "with 6, of 3 people" in few_queries(6, 3)
    assert few_queries(100, 20) is None


def test_each_side_is_what_retrieval_gives_and_a_better_model_shows():
    rng, identity = np.random.default_rng(0), np.arange(60).repeat(4)
    centres, camera = rng.normal(size=(60, 16))[identity], np.tile([0, 0, 1, 1], 60)

    def model(noise):
        embedding = (centres + rng.normal(0, noise, centres.shape)).astype(np.float32)
        whole = Embedded(embedding, identity, camera, np.arange(240))
        return whole.take(camera == 0), whole.take(camera == 1)

    old, new = model(1.2), model(0.6)
    found = paired_comparison(old, new)
    assert (found["queries"], found["people"]) == (120, 60)
    for key in ("map", "rank1"):
        expected = [getattr(retrieve(*one), key) for one in (old, new)]
        assert [found[key]["old"], found[key]["new"]] == pytest.approx(expected)
        assert 0 < found[key]["interval"][0] < expected[1] - expected[0] < found[key]["interval"][1]
