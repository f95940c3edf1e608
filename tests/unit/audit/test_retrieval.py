import json
import os
import subprocess
import sys

import numpy as np
import pytest

from errors import codes_in
from mome.audit.cosines import unit_vectors
from mome.audit.retrieval import Embedded, retrieve


def at_angles(identities, cameras, first=0):
    """Images on a circle, each further from angle zero than the last."""
    angles = 0.1 * np.arange(first, first + len(identities))
    vectors = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return Embedded(vectors, np.array(list(identities)), np.array(list(cameras)), angles)


def test_miss_hit_miss_hit_hit():
    result = retrieve(at_angles("a", "1"), at_angles("baCaa", "22222", first=1))
    assert (result.rank1, result.rank5) == (0, 100)
    assert (result.map, result.minp) == pytest.approx((100 * 8 / 15, 60))


def test_only_the_same_identity_on_the_same_camera_is_excluded():
    result = retrieve(at_angles("a", "1"), at_angles("aba", "112", first=1))
    assert result.map == 50


def test_a_query_without_a_match_counts_in_no_average():
    result = retrieve(at_angles("abz", "111"), at_angles("ab", "21", first=3))
    assert (result.map, result.queries, result.skipped) == (100, 1, 2)


def test_with_one_camera_only_the_query_itself_is_excluded():
    images = at_angles("aba", "111")
    result = retrieve(images.take([0]), images)
    assert (result.map, result.one_camera) == (50, True)


def test_it_equals_a_stable_sort_of_the_whole_matrix(monkeypatch):
    monkeypatch.setattr("mome.audit.cosines._BLOCK", 1000)
    rng = np.random.default_rng(0)

    def draw(n):  # axis-aligned, so that ties abound and are exact
        vectors = np.eye(6)[rng.integers(6, size=n)] * rng.choice([-1, 1], (n, 1))
        return Embedded(
            vectors, rng.integers(9, size=n), rng.integers(3, size=n), n * n + np.arange(n)
        )

    query, gallery, precisions, firsts = draw(40), draw(200), [], []
    for vector, identity, camera, _ in zip(*query, strict=True):
        order = np.argsort(-unit_vectors(gallery.embedding) @ vector, kind="stable")
        same = gallery.identity[order] == identity
        ranks = np.flatnonzero(same[~(same & (gallery.camera[order] == camera))]) + 1
        precisions.append(np.mean(np.arange(1, len(ranks) + 1) / ranks))
        firsts.append(ranks[0])
    result = retrieve(query, gallery)
    assert result.map == pytest.approx(100 * np.mean(precisions))
    assert result.rank10 == pytest.approx(100 * np.mean(np.array(firsts) <= 10))


def test_copies_of_an_image_tie_wherever_they_stand_in_the_gallery():
    # Only some BLAS kernels round by position, so ask for one that does.
    code = """if True:
        import numpy as np
        from mome.audit.retrieval import Embedded, retrieve
        vectors = np.random.default_rng(0).standard_normal((204, 256))
        query = Embedded(vectors[1:], np.zeros(203), np.zeros(203), -1 - np.arange(203))
        gallery = Embedded(vectors[[0] * 1003], np.arange(1003), np.ones(1003), np.arange(1003))
        print(retrieve(query, gallery).map)
    """
    avx2 = np._core._multiarray_umath.__cpu_features__.get("AVX2")
    env = os.environ | ({"OPENBLAS_CORETYPE": "Haswell"} if avx2 else {})
    assert float(subprocess.check_output([sys.executable, "-c", code], env=env)) == 100


@pytest.fixture
def files(tmp_path):
    def save(**changes):
        gallery = {
            "embedding": at_angles("......", "......").embedding,
            "identity": [-1, 0, 7, 3, 7, 7],
            "camera": [2] * 6,
        } | changes
        np.savez(tmp_path / "q.npz", embedding=[[1.0, 0.0]], identity=["7"], camera=["1"])
        np.savez(tmp_path / "g.npz", **{k: v for k, v in gallery.items() if v is not None})
        return tmp_path / "q.npz", tmp_path / "g.npz"

    return save


def test_evaluate_drops_junk_and_matches_integers_with_text(cli, files):
    status, out, _ = cli("evaluate", *files(), "--json")
    assert status == 0
    assert json.loads(out) == pytest.approx(
        {"map": 160 / 3, "rank1": 0, "rank5": 100, "rank10": 100}
    )


def test_evaluate_keeps_an_unnamed_query_from_finding_itself(cli, tmp_path):
    gallery = at_angles("aba", "...")
    np.savez(tmp_path / "q.npz", embedding=gallery.embedding[:1], identity=["a"])
    np.savez(tmp_path / "g.npz", embedding=gallery.embedding, identity=gallery.identity)
    assert json.loads(cli("evaluate", "q.npz", "g.npz", "--json", cwd=tmp_path)[1])["map"] == 50


@pytest.mark.parametrize(
    ("asked", "held"),
    [
        ({"sha256": ["x"]}, {"sha256": [*"xyz"]}),
        ({"path": ["x"]}, {"path": [*"xyz"]}),
        ({"path": ["query/x"]}, {"path": [*"xyz"]}),
        ({}, {}),
    ],
)
def test_a_photo_is_not_its_own_match_under_another_camera(cli, tmp_path, asked, held):
    vectors = at_angles("aba", "...").embedding
    np.savez(tmp_path / "q.npz", embedding=vectors[:1], identity=["a"], camera=[1], **asked)
    np.savez(tmp_path / "g.npz", embedding=vectors, identity=[*"aba"], camera=[2] * 3, **held)
    metrics = json.loads(cli("evaluate", "q.npz", "g.npz", "--json", cwd=tmp_path)[1])
    assert metrics["rank1"] == 0
    assert metrics["map"] == 50


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"identity": None}, "missing-array"),
        ({"identity": [1, 2]}, "bad-array"),
        ({"identity": np.array([object()] * 6)}, "damaged-file"),
        ({"identity": ["007"] * 6}, "no-matches"),
        ({"camera": None}, "missing-array"),
        ({"embedding": np.full((6, 2), np.nan)}, "not-finite"),
        ({"embedding": np.ones((6, 3))}, "different-models"),
    ],
)
def test_evaluate_refuses_bad_arrays(cli, files, changes, code):
    status, _, error = cli("evaluate", *files(**changes))
    assert status == 2
    assert code in codes_in(error)
    assert "g.npz" in error
