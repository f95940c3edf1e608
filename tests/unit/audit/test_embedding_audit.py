import json
import math

import numpy as np
import pytest
from scipy.stats import binom, false_discovery_control

from mome.audit import embedding
from mome.audit.pool import AuditPool
from mome.certify.absence import near_matches
from mome.config.audits import Audit
from mome.datasets.manifest import identities_of
from mome.datasets.splits.planted import kept_identities, planted_images
from toys import image

a = np.array
IDENTITY = a([f"p{number:03d}" for number in range(120)]).repeat(5)
FORGET = [f"p{number:03d}" for number in range(20)]


def model(seed, knows=()):
    """People whom every model finds more or less hard, and some whom this one has learnt."""
    shared = np.random.default_rng(0)
    centres, hardness = shared.normal(size=(120, 16)), shared.uniform(0.7, 1.3, 120)
    noise = shared.normal(size=(600, 16)) + 0.4 * np.random.default_rng(seed).normal(size=(600, 16))
    spread = np.where(np.isin(IDENTITY, knows), 0.2, hardness.repeat(5))
    return centres.repeat(5, axis=0) + spread[:, None] * noise


def test_identity_scores_by_hand():
    angles, identity = a([0.0, 0.5, 0.2, 0.3]), a([*"aabb"])
    pool = AuditPool(a([*"ab"]), a([True, False]), 0)
    vectors = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    assert pool.scores(vectors, identity, "rank") == pytest.approx([math.log(3), 0])
    assert pool.scores(np.ones((4, 1)), identity, "rank") == pytest.approx([math.log(2)] * 2)


def test_margins_by_hand():
    angles, pool = np.pi * a([0, 1 / 3, 1, 1 / 2]), AuditPool(a([*"ab"]), a([True, False]), 0)
    vectors = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    # Each a is 1/2 from the other, and on average 3/2 and (5 - sqrt 3) / 4 from the strangers.
    expected = (math.log(1 / 3) + math.log(2 / (5 - math.sqrt(3)))) / 2
    assert pool.scores(vectors, a([*"aabb"]), "margin")[0] == pytest.approx(expected, abs=1e-5)


def test_z_by_hand():
    shadows = [a([1.0, 1.0]), a([3.0, 1.0])]  # variances 2 and 0
    z = embedding.z_scores(a([0.0, 2.0]), shadows)
    assert z == pytest.approx([2 / math.sqrt(1.5), -1 / math.sqrt(0.5)])


def test_the_permutation_test_matches_counting():
    z, forgotten = np.arange(6.0), a([0, 0, 1, 0, 0, 1], bool)
    found = embedding.permutation_test(z, forgotten, Audit())
    # Of the 15 pairs, 4 sum to 7 or more, and 5 hold the largest.
    assert (found["p_mean"], found["p_top"]) == pytest.approx((4 / 15, 5 / 15), abs=0.015)
    assert found["p_value"] == 2 * found["p_mean"]
    assert found["p_looser"] == pytest.approx(13 / 15, abs=0.015)  # only 3 + 5 and 4 + 5 are more


def test_flags():
    z, forgotten = a([5.0, 2.0, 0.0, 1.0, 2.0, 3.0]), a([1, 1, 0, 0, 0, 0], bool)
    assert embedding.identity_p_values(z, forgotten) == pytest.approx([1 / 5, 3 / 5])
    p = np.random.default_rng(0).random(50) ** 4
    expected = false_discovery_control(p) <= 0.1
    assert 0 < expected.sum() < 50
    assert embedding.benjamini_hochberg(p, 0.1).tolist() == expected.tolist()
    assert [embedding.fewest_flaggable(100, n, 0.1) for n in (199, 198, 8)] == [5, 6, None]


def test_single_images_are_counted_and_non_people_dropped():
    pool = AuditPool.of(np.r_[IDENTITY, ["alone", "-1", "-1", "0000", "0000"]], FORGET)
    assert (len(pool.identities), pool.forgotten.sum(), pool.single) == (120, 20, 1)


@pytest.mark.parametrize("score", ["rank", "margin"])
def test_an_honest_model_is_rejected_no_more_often_than_promised(score):
    pool, rng = AuditPool.of(IDENTITY, FORGET), np.random.default_rng(1)
    own, *shadows = (pool.scores(model(seed), IDENTITY, score) for seed in range(1, 6))
    z = embedding.z_scores(own, shadows)
    tests = (
        embedding.permutation_test(
            z, rng.permutation(pool.forgotten), Audit(permutations=199, seed=n)
        )
        for n in range(300)
    )
    rejected = sum(test["p_value"] <= 0.05 for test in tests)
    assert 0 < rejected <= binom.ppf(0.975, 300, 0.05)


def test_an_honest_model_has_someone_flagged_no_more_often_than_promised():
    pool, rng = AuditPool.of(IDENTITY, FORGET), np.random.default_rng(1)
    own, *shadows = (pool.scores(model(seed), IDENTITY) for seed in range(1, 6))
    z = embedding.z_scores(own, shadows)
    each = (embedding.identity_p_values(z, rng.permutation(pool.forgotten)) for _ in range(500))
    flagged = sum(embedding.benjamini_hochberg(p, 0.1).any() for p in each)
    assert 0 < flagged <= binom.ppf(0.975, 500, 0.1)


@pytest.fixture
def audit(cli, tmp_path):
    def run(target, shadows=(2, 3, 4), request=FORGET, rows=slice(None), text=False):
        paths = a([f"{row}.jpg" for row in range(600)])
        np.savez(tmp_path / "t.npz", embedding=target, identity=IDENTITY, path=paths)
        for seed in shadows:
            own = {"embedding": model(seed), "identity": IDENTITY, "path": paths}
            np.savez(tmp_path / f"s{seed}.npz", **{key: own[key][rows] for key in own})
        (tmp_path / "request.txt").write_text("\n".join(request))
        files = [f"s{seed}.npz" for seed in shadows]
        options = ["--shadows", *files, "--request", "request.txt", *([] if text else ["--json"])]
        status, out, error = cli("audit", "t.npz", *options, cwd=tmp_path)
        return (status, error) if status else out if text else json.loads(out)

    return run


def test_the_command_finds_whom_a_model_kept(audit):
    honest, violator = audit(model(1)), audit(model(1, FORGET[:8]))
    assert honest["p_value"] > 0.05
    assert violator["p_value"] < 0.01
    assert len(violator["flagged"]) >= violator["fewest_flaggable"] == 2
    assert set(violator["flagged"]) <= set(FORGET[:8])
    assert "approximate" in audit(model(1), text=True)


def test_the_order_of_a_shadows_rows_does_not_matter(audit):
    backwards = audit(model(1), rows=slice(None, None, -1))
    assert backwards["z"] == pytest.approx(audit(model(1))["z"], abs=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"shadows": [2]}, "too few shadows"),
        ({"shadows": [1, 2], "rows": slice(None, None, -1)}, "the same embeddings"),
        ({"target": np.zeros((600, 16))}, "every embedding is the same"),
        ({"rows": slice(1, None)}, "cover different images"),
        ({"request": sorted(set(IDENTITY))[3:]}, "too few controls"),
        ({"request": ["p1"]}, "matches no identity"),
        ({"target": np.where(np.eye(600, 16), np.nan, 1)}, "NaN"),
    ],
)
def test_the_command_refuses_what_it_cannot_test(audit, changes, message):
    status, error = audit(**{"target": model(1)} | changes)
    assert status == 2
    assert message in error


def test_a_violation_keeps_k_images_of_its_share():
    roles = [image(name, shot, role="forget") for name in FORGET for shot in range(6)]
    planted = planted_images([*roles, image("other", role="retain")], 6, 4, seed=1)
    assert identities_of(planted) == ["other", *sorted(kept_identities(FORGET, 6, 1))]
    assert len(planted) == 1 + 2 * 4
    assert kept_identities(FORGET, 25, 1)[:2] == kept_identities(FORGET, 6, 1)


def test_near_matches_are_other_spellings_and_not_other_numbers():
    retained = ["0042", "0043", "Zoë Li", "person_10001"]
    found = near_matches(["42", "0044", "li, zoe", "Zoey Li", "person_10002"], retained)
    assert found == {"42": ["0042"], "li, zoe": ["Zoë Li"], "Zoey Li": ["Zoë Li"]}
    assert near_matches(["0041 0043"], retained) == {"0041 0043": ["0043"]}
