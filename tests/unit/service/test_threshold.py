"""The threshold is checked against a count of every pair, and on people whom it has not seen."""

import re

import numpy as np
import pytest

from errors import raises_code
from mome.audit.cosines import unit_vectors
from mome.audit.retrieval import Embedded
from mome.base.errors import InputError
from mome.service.serve.threshold import fewest_people, find_threshold


def crowd(people, seed=0, shots=4, cameras=1):
    rng, identity = np.random.default_rng(seed), np.arange(people).repeat(shots)
    embedding = rng.normal(size=(people, 8))[identity] + 0.4 * rng.normal(size=(len(identity), 8))
    rows = np.arange(len(identity))
    return Embedded(embedding, np.char.add("p", identity.astype(str)), rows % cameras, rows)


def pairs(held_out):
    first, second = np.triu_indices(len(held_out.identity), 1)
    cosines = (unit_vectors(held_out.embedding) @ unit_vectors(held_out.embedding).T)[first, second]
    same, same_camera = (col[first] == col[second] for col in (held_out.identity, held_out.camera))
    return cosines, same, same_camera


@pytest.mark.parametrize("cameras", [1, 2])
@pytest.mark.parametrize("rate", [0.1, 0.01, 0.002])
def test_it_is_the_lowest_that_keeps_the_rate(rate, cameras):
    held_out = crowd(60, cameras=cameras)
    result, (cosines, same, same_camera) = find_threshold(held_out, rate), pairs(held_out)
    assert (cosines[~same] >= result.threshold).mean() <= rate
    assert (cosines[~same] >= result.threshold - 1e-5).mean() > rate
    true = cosines[same & ~same_camera] if cameras > 1 else cosines[same]
    assert result.true_match_rate == pytest.approx((true >= result.threshold).mean())
    assert result.people == 60
    assert result.photos == 240


def test_copies_and_labels_that_are_nobody_do_not_count():
    held_out = crowd(32)
    identity = np.r_[["0000"] * 4, ["-1"] * 4, held_out.identity[8:]]
    padded = held_out._replace(identity=identity).take(np.r_[0:128, 8:40])
    assert find_threshold(padded, 0.01) == find_threshold(held_out.take(np.r_[8:128]), 0.01)


def test_the_bound_holds_for_other_people():
    cosines, same, _ = pairs(crowd(1500, seed=1000, shots=1))
    draws = [find_threshold(crowd(30, seed), 0.01) for seed in range(100)]
    rates = np.array([(cosines[~same] >= draw.threshold).mean() for draw in draws])
    bounds = np.array([draw.upper_bound for draw in draws])
    assert np.median(rates) == pytest.approx(0.01, rel=0.2)
    assert (rates <= bounds).mean() >= 0.9
    assert np.median(bounds) < 0.03


def test_too_few_people_are_refused_with_a_rate_that_they_support():
    assert [fewest_people(rate) for rate in (0.01, 0.001, 0.0001)] == [25, 78, 246]
    for people in (4, 9, 17, 24):
        with raises_code("too-few-people", f"{people} held-out", 25) as refused:
            find_threshold(crowd(people, shots=30), 0.01)
        offered = float(re.search(r"a rate of (\S+) or more", str(refused.value))[1])
        assert fewest_people(offered) == people
    with pytest.raises(InputError, match=r"1 held-out .* --held-out\.$"):
        find_threshold(crowd(1), 0.5)


@pytest.mark.parametrize("rate", [0, 1, 5, -0.1, float("nan")])
def test_a_rate_is_a_share(rate):
    with raises_code("bad-rate"):
        find_threshold(crowd(30), rate)


def test_a_model_that_tells_nobody_apart_gets_no_threshold():
    with raises_code("no-threshold"):
        find_threshold(crowd(30)._replace(embedding=np.ones((120, 8))), 0.01)
