import json
import math

import numpy as np
import pytest
from scipy.stats import binom, false_discovery_control, zscore

from errors import codes_in
from mome.audit import flagging
from mome.audit.cosines import unit_vectors
from mome.audit.embedding_audit import Draw
from mome.audit.permutation import Sample, permutation_test
from mome.audit.pool import AuditPool
from mome.audit.rules import LEVEL
from mome.audit.separation import person_features, z_scores
from mome.audit.strangers import nearest_strangers
from mome.certify.absence import near_matches
from mome.config.data import Split
from mome.datasets.manifest import identities_of
from mome.datasets.splits.planted import kept_identities, planted_images
from mome.datasets.splits.roles import Exclusions, assign_roles
from mome.numerics.exact import fine_operand
from toys import image

a = np.array
IDENTITY = a([f"p{number:03d}" for number in range(120)]).repeat(5)
CODES = np.arange(120).repeat(5)
FORGET = [f"p{number:03d}" for number in range(20)]


def model(seed, knows=(), tightness=0.2):
    """People whom every model finds more or less hard, and some whom this one has learnt."""
    shared = np.random.default_rng(0)
    centres, hardness = shared.normal(size=(120, 16)), shared.uniform(0.7, 1.3, 120)
    noise = shared.normal(size=(600, 16)) + 0.4 * np.random.default_rng(seed).normal(size=(600, 16))
    spread = np.where(np.isin(IDENTITY, knows), tightness, hardness.repeat(5))
    return centres.repeat(5, axis=0) + spread[:, None] * noise


def z_of(target, score="margin"):
    first, *shadows = (person_features(m, CODES, score) for m in (target, *map(model, (2, 3, 4))))
    return z_scores(first, [shadows], np.bincount(CODES))


def p_of(z, forgotten, permutations=9999, seed=0):
    return permutation_test([Sample(forgotten, {"": [np.atleast_2d(z)]})], permutations, seed)[""]


def test_ranks_by_hand():
    angles, codes = a([0.0, 0.5, 0.2, 0.3]), a([0, 0, 1, 1])
    vectors = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    assert -person_features(vectors, codes, "rank")[:, 0] == pytest.approx([math.log(3), 0])
    tied = person_features(np.ones((4, 1)), codes, "rank")
    assert -tied[:, 0] == pytest.approx([math.log(2)] * 2)


def test_a_persons_features_are_mean_cosine_distances():
    vectors = model(1) / np.linalg.norm(model(1), axis=1, keepdims=True)
    vectors -= vectors.mean(0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    distances = (1 - vectors @ vectors.T).reshape(120, 5, 120, 5).sum((1, 3))
    within = distances.diagonal() / 20
    between = np.sort(distances / 25 + np.diag([9] * 120))[:, :3].mean(1)
    expected = np.column_stack([-np.log(within), np.log(between)])
    assert person_features(model(1), CODES, "margin") == pytest.approx(expected, abs=1e-5)


def test_z_scores_are_lapacks_scaled_residuals():
    rng = np.random.default_rng(0)
    target, shadows, photos = (
        rng.normal(size=(50, 2)),
        rng.normal(size=(3, 50, 2)),
        rng.integers(2, 9, 50),
    )

    def fit(values, *columns):
        design = np.column_stack([np.ones(50), shadows.mean(0), *columns])
        return design @ np.linalg.lstsq(design, values, rcond=None)[0]

    residual = target.sum(1) - fit(target.sum(1))
    scaled = residual / fit(abs(residual), 1 / photos).clip(min=0.3 * abs(residual).mean())
    # A family that repeats another adds nothing, and an empty one is passed over.
    assert z_scores(target, [shadows, shadows, []], photos) == pytest.approx(zscore(scaled))
    assert not z_scores(shadows.mean(0), [shadows]).any()


@pytest.mark.parametrize(
    ("images", "people", "scale"), [(2500, 400, 1), (1100, 90, 1e-4), (9, 3, 1)]
)
def test_the_nearest_strangers_are_those_of_the_whole_exact_matrix(images, people, scale):
    rng = np.random.default_rng(0)
    codes = np.sort(rng.integers(people, size=images))
    vectors = fine_operand(unit_vectors((scale < 1) + scale * rng.normal(size=(images, 24))), 24)
    cosines = np.where(codes[:, None] == codes, -np.inf, vectors @ vectors.T).astype(np.float32)
    expected = np.sort(np.pad(cosines, ((0, 0), (10, 0)), constant_values=-np.inf))[:, -10:]
    assert np.array_equal(nearest_strangers(vectors, codes, 10), expected)


def test_margins_by_hand():
    angles, pool = np.pi * a([0, 1 / 3, 1, 1 / 2]), AuditPool(a([*"ab"]), a([True, False]), 0)
    vectors = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    # Each a is 1/2 from the other, and on average 3/2 and (5 - sqrt 3) / 4 from the strangers.
    expected = (math.log(1 / 3) + math.log(2 / (5 - math.sqrt(3)))) / 2
    assert pool.scores(vectors, a([*"aabb"]))[0] == pytest.approx(expected, abs=1e-5)


def test_the_permutation_test_matches_counting():
    test = p_of(np.arange(6.0) / 5, a([0, 0, 1, 0, 0, 1], bool))
    # Of the 15 pairs of 0 to 5, 4 sum to 7 or more, and only 3 + 5 and 4 + 5 sum to more.
    assert test["p_value"] == pytest.approx(4 / 15, abs=0.015)
    assert test["p_looser"] == pytest.approx(13 / 15, abs=0.015)


def test_one_large_z_outweighs_several_small_ones():
    # With a plain sum, 1.9 + 1.9 would beat 2.5 + 0 too.
    test = p_of(a([2.5, 0, 1.9, 1.9]), a([1, 1, 0, 0], bool))
    assert test["p_value"] == pytest.approx(3 / 6, abs=0.015)


def test_splits_are_pooled_by_permuting_within_each():
    forgotten = a([1, 0, 0, 0], bool)
    splits = [Sample(forgotten, {"row": [a([[1.0, 0, 0, 0]]) + shift]}) for shift in (0, -5)]
    splits.append(Sample(forgotten, {}))  # the row diverged on this split
    assert permutation_test(splits, 9999, 0)["row"]["p_value"] == pytest.approx(1 / 16, abs=0.008)


def test_a_leak_on_either_set_of_photos_is_found():
    forgotten, leak, clean = CODES[::5] < 20, z_of(model(1, FORGET[:8])), z_of(model(1))
    assert p_of([leak, clean], forgotten)["p_value"] <= 0.001
    assert p_of([clean, leak], forgotten)["p_value"] <= 0.001


def test_photo_counts_are_made_equal_without_losing_anyone():
    pool = AuditPool(a([*"abcdef"]), a([1, 1, 0, 0, 0, 0], bool), 0)
    codes = np.random.default_rng(0).permutation(np.arange(6).repeat([2, 4, 10, 10, 10, 10]))
    assert np.bincount(codes[pool.equal_counts(codes)]).tolist() == [2, 4, 2, 2, 4, 4]


@pytest.mark.parametrize(
    ("split", "asked", "earlier", "exact"),
    [
        ({"controls": 10, "validation": 2}, None, (), True),
        ({"controls": 0}, None, (), False),
        ({"controls": 10}, FORGET[:5], (), False),
        ({"controls": 10}, None, FORGET, False),
    ],
)
def test_only_one_random_draw_makes_the_test_exact(split, asked, earlier, exact):
    manifest = [
        image(name, shot, role="train") for name in sorted(set(IDENTITY))[:60] for shot in range(5)
    ]
    settings = Split(seeds=[7], request=None, fraction=0.5, keep=3, **split)
    roles = assign_roles(manifest, settings, 7, asked, Exclusions(frozenset(earlier)))
    draw = Draw.of(roles, 3, 7)
    assert draw.exact == exact
    planted = {i.path for i in planted_images(roles, 100, 3, 7) if i.role == "forget"}
    audited = zip(roles, draw.kept, strict=True)
    assert {i.path for i, kept in audited if kept and i.role == "forget"} == planted


def test_flags():
    z, forgotten = a([5.0, 2.0, 0.0, 1.0, 2.0, 3.0]), a([1, 1, 0, 0, 0, 0], bool)
    assert flagging.identity_p_values(z, forgotten) == pytest.approx([1 / 5, 3 / 5])
    p = np.random.default_rng(0).random(50) ** 4
    expected = false_discovery_control(p) <= 0.1
    assert 0 < expected.sum() < 50
    assert flagging.benjamini_hochberg(p, 0.1).tolist() == expected.tolist()
    assert [flagging.fewest_flaggable(100, n, 0.1) for n in (199, 198, 8)] == [5, 6, None]


def test_single_images_are_counted_and_non_people_dropped():
    pool = AuditPool.of(np.r_[IDENTITY, ["alone", "-1", "-1", "0000", "0000"]], FORGET)
    assert (len(pool.identities), pool.forgotten.sum(), pool.single) == (120, 20, 1)


@pytest.mark.parametrize("score", ["rank", "margin"])
def test_an_honest_model_is_rejected_no_more_often_than_promised(score):
    forgotten, rng = CODES[::5] < 20, np.random.default_rng(1)
    z = [z_of(model(1), score), z_of(model(5), score)]
    tests = (p_of(z, rng.permutation(forgotten), 99, seed) for seed in range(1000))
    rejected = sum(test["p_value"] <= LEVEL for test in tests)
    assert 0 < rejected <= binom.ppf(0.975, 1000, 0.01)


def test_an_honest_model_has_someone_flagged_no_more_often_than_promised():
    pool, rng = AuditPool.of(IDENTITY, FORGET), np.random.default_rng(1)
    z = z_of(model(1))
    each = (flagging.identity_p_values(z, rng.permutation(pool.forgotten)) for _ in range(500))
    flagged = sum(flagging.benjamini_hochberg(p, 0.1).any() for p in each)
    assert 0 < flagged <= binom.ppf(0.975, 500, 0.1)


@pytest.fixture
def audit(cli, tmp_path):
    def run(target, shadows=(2, 3, 4), request=FORGET, rows=slice(None), flags="--json"):
        paths = a([f"{row}.jpg" for row in range(600)])
        np.savez(tmp_path / "t.npz", embedding=target, identity=IDENTITY, path=paths)
        for seed in shadows:
            own = {"embedding": model(seed), "identity": IDENTITY, "path": paths}
            np.savez(tmp_path / f"s{seed}.npz", **{key: own[key][rows] for key in own})
        (tmp_path / "request.txt").write_text("\n".join(request))
        files = [f"s{seed}.npz" for seed in shadows]
        options = ["--shadows", *files, "--request", "request.txt", *flags.split()]
        status, out, error = cli("audit", "t.npz", *options, cwd=tmp_path)
        return (status, error) if status else json.loads(out) if "--json" in flags else out

    return run


def test_the_command_finds_whom_a_model_kept(audit):
    honest, violator = audit(model(1)), audit(model(1, FORGET[:8]))
    assert honest["p_value"] > 0.05
    assert violator["p_value"] < 0.01
    assert len(violator["flagged"]) >= violator["fewest_flaggable"] == 2
    assert set(violator["flagged"]) <= set(FORGET[:8])


@pytest.mark.parametrize(
    ("tightness", "verdict"), [(0.2, "remembers"), (4, "overshoots"), (None, "nothing found")]
)
def test_the_command_gives_a_verdict_only_on_a_random_draw(audit, tightness, verdict):
    target = model(1, FORGET if tightness else (), tightness or 0)
    assert audit(target, flags="--json --random-draw")["verdict"] == verdict
    approximate = audit(target)
    assert approximate["verdict"] == "unknown"
    assert len(approximate["honest_mean_z"]) == 3
    for flags in ("", "--random-draw"):
        assert ("overshoot" in audit(target, flags=flags)) == (verdict == "overshoots")


def test_the_order_of_a_shadows_rows_does_not_matter(audit):
    backwards = audit(model(1), rows=slice(None, None, -1))
    assert backwards["z"] == pytest.approx(audit(model(1))["z"], abs=1e-5)


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"shadows": [2]}, "too-few-shadows"),
        ({"shadows": [1, 2], "rows": slice(None, None, -1)}, "same-embeddings"),
        ({"target": np.zeros((600, 16))}, "constant-embeddings"),
        ({"rows": slice(1, None)}, "different-images"),
        ({"request": sorted(set(IDENTITY))[3:]}, "too-few-controls"),
        ({"target": np.where(np.eye(600, 16), np.nan, 1)}, "not-finite"),
    ],
)
def test_the_command_refuses_what_it_cannot_test(audit, changes, code):
    status, error = audit(**{"target": model(1)} | changes)
    assert status == 2
    assert code in codes_in(error)


def test_the_command_names_a_requested_person_whom_it_cannot_find(audit):
    status, error = audit(model(1), request=["p1"])
    assert status == 2
    assert "p1" in error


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
