import numpy as np
import pytest

from errors import raises_code
from mome.audit.rank import floor, forgetting_rank, identity_z, leave_one_out, mid_ranks

SHADOWS = np.arange(1.0, 5.0)[:, None].repeat(4, axis=1)


def test_mid_ranks_by_hand():
    target = np.array([0.0, 2.0, 2.5, 9.0])
    assert mid_ranks(target, SHADOWS) == pytest.approx([0.1, 0.4, 0.5, 0.9])
    assert forgetting_rank(target, SHADOWS) == pytest.approx(0.475)
    assert (floor(4), floor(5)) == (1 / 10, 1 / 12)


def test_only_shadows_that_did_not_see_an_image_rank_it():
    unseen = np.tril(np.ones((4, 4), bool))
    ranks = mid_ranks(np.full(4, 3.5), SHADOWS, unseen)
    assert ranks == pytest.approx([3.5 / 5, 2.5 / 4, 1.5 / 3, np.nan], nan_ok=True)


def test_a_family_averages_one_half_by_counting():
    family = np.random.default_rng(0).integers(3, size=(5, 40)) + np.arange(5.0)[:, None]
    readings = leave_one_out(family)
    assert np.mean(readings) == pytest.approx(0.5)
    assert readings == sorted(readings)


def test_identity_z_by_hand():
    z = identity_z(np.array([0.1, 0.1, 0.5]), np.array(["a", "a", "b"]), models=5)
    assert z == pytest.approx([2, 0])  # 0.4 x sqrt(2) / sqrt(0.08)


def test_too_few_shadows_and_diverged_losses_are_refused():
    with raises_code("too-few-shadows"):
        mid_ranks(np.zeros(4), SHADOWS[:1])
    with raises_code("not-finite"):
        mid_ranks(np.full(4, np.nan), SHADOWS)
