import numpy as np
import pytest

from mome.audit.rules import attack_detects, honest_ranks, rank_detects, verdict_of


def test_the_honest_range_by_hand():
    # On a scale from 0.1 to 0.9 these have odds of 1/3, 1 and 3, so 2 sd is odds of 9.
    narrow, wide = [0.49, 0.5, 0.51], [0.3, 0.5, 0.7]
    assert honest_ranks([(narrow, 0.1), (wide, 0.1)]) == pytest.approx([0.18, 0.82])
    assert honest_ranks([([0.5], 0.1), (wide, 0.1)]) is None


def test_the_range_never_leaves_the_scale():
    families = np.random.default_rng(0).uniform(0.1, 0.9, (200, 4)).tolist()
    assert all(0.1 < own[0] < 0.5 for one in families if (own := honest_ranks([(one, 0.1)])))
    assert honest_ranks([([0.1, 0.3, 0.7, 0.9], 0.1)]) is None
    assert not rank_detects(0.1, None)


def test_the_papers_resnet_full_counts_as_detected():
    """It reads 0.88, among honest families whose sd is 0.25."""
    honest = honest_ranks([([0.2, 0.3, 0.5, 0.7, 0.8], 0.1)])
    assert [rank_detects(one, honest) for one in (0.1, 0.2, 0.8, 0.88)] == [
        True,
        False,
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("p", "looser", "changes", "verdict"),
    [
        (0.01, 1, {}, "remembers"),
        (0.026, 1, {}, "nothing found"),
        (1, 0.0001, {}, "nothing found"),
        (0.009, 1, {"unlearns": True}, "remembers"),
        (0.0095, 1, {"unlearns": True}, "nothing found"),
        (1, 0.001, {"unlearns": True}, "overshoots"),
        (1, 0.002, {"unlearns": True}, "nothing found"),
        (0.0001, 1, {"exact": False}, "unknown"),
        (0.02, 1, {"smallest_p": 0.02}, "unknown"),
    ],
)
def test_all_adverse_verdicts_share_one_in_a_hundred(p, looser, changes, verdict):
    options = {"exact": True, "smallest_p": 1e-4, "unlearns": False} | changes
    assert verdict_of({"p_value": p, "p_looser": looser}, **options) == verdict


@pytest.mark.parametrize(
    ("shadows", "from_shadows", "detected"),
    [
        ([0.48, 0.52], [0.06, 0.10], True),
        ([0.47, 0.51], [-0.01, 0.19], True),
        ([0.56, 0.57], [-0.01, 0.04], False),
        ([0.50, 0.59], [0.01, 0.06], False),
    ],
)
def test_only_its_shadows_can_excuse_cores_gap_to_retrain(shadows, from_shadows, detected):
    intervals = {"difference": [0.06, 0.1], "from_shadows": from_shadows}
    assert attack_detects(0.58, 0.5, shadows, intervals) == detected
