"""Certified removal is checked against a gradient and a retrain that are written out here."""

import json
import os
import signal
import subprocess
import sys
from copy import deepcopy

import numpy as np
import pytest
from filelock import FileLock
from safetensors.numpy import load_file
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

import mome
from errors import codes_in, raises_code
from mome.config.head import HeadSettings
from mome.head import Head, linear


def problem(seed, rows=240, width=6, people=24, classes=3):
    rng = np.random.default_rng(seed)
    identity = np.arange(rows) % people
    label = identity % classes
    features = rng.normal(size=(classes, width))[label] + rng.normal(size=(rows, width))
    return features @ rng.normal(size=(width, width)), identity.astype(str), label.astype(str)


def remaining(head, features, label):
    rows = np.sort(head.about["row"])
    x = features[rows] / np.linalg.norm(features[rows], axis=1, keepdims=True)
    return x, np.where(label[rows, None] == np.array(head.classes), 1.0, -1.0)


def true_residual(head, features, label):
    (x, y), w = remaining(head, features, label), head.weights
    slopes = x @ w - y if head.settings.loss == "ridge" else -y / (1 + np.exp(y * (x @ w)))
    return np.linalg.norm(x.T @ slopes + head.settings.l2 * len(x) * w + head.fitted.noise)


def any_request(head, rng):
    if (kind := rng.integers(5)) == 0:
        return head.remove([rng.choice(head.about["identity"])])
    return head.remove(rows=rng.choice(head.about["row"], 1 if kind > 1 else 5, replace=False))


@pytest.fixture(params=["kept Hessians", "none kept"])
def solver(request, monkeypatch):
    if request.param == "none kept":
        monkeypatch.setattr(linear, "KEPT_VALUES", 0)


def test_the_budget_is_the_published_one():
    assert HeadSettings(sigma=10).budget == pytest.approx(2.280301, abs=1e-6)


@pytest.mark.parametrize("epsilon", [0.1, 1, 5, 10, 50])
def test_the_budget_meets_the_exact_gaussian_condition(epsilon):
    shift = HeadSettings(sigma=1, epsilon=epsilon).budget
    above, below = (norm.cdf(sign * shift / 2 - epsilon / shift) for sign in (1, -1))
    assert above - np.exp(epsilon) * below <= 1e-4


def test_without_noise_the_fit_is_scikit_learns():
    features, identity, label = problem(0)
    head = Head.fit(features, identity, label, HeadSettings(sigma=1e-9, epsilon=1e6))
    x, y = remaining(head, features, label)
    theirs = LogisticRegression(C=1 / (1e-3 * len(x)), fit_intercept=False, tol=1e-12, max_iter=999)
    np.testing.assert_allclose(head.weights[:, 1], theirs.fit(x, y[:, 1]).coef_[0], atol=1e-5)


@pytest.mark.parametrize("by_identity", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_the_true_residual_never_exceeds_the_bound(solver, seed, by_identity):
    features, identity, label = problem(seed)
    label, rng = identity if by_identity else label, np.random.default_rng(seed)
    settings = HeadSettings(
        l2=10 ** rng.uniform(-3, -1.5), sigma=10 ** rng.uniform(-1, 0.5), seed=seed
    )
    head = Head.fit(features, identity, label, settings)
    assert 0 < true_residual(head, features, label) <= head.history[0].spent < 1e-8
    for _ in range(25):
        before, noise = head.history[-1], head.fitted.noise
        entry = any_request(head, rng)
        residual = true_residual(head, features, label)
        assert residual <= entry.spent <= settings.budget
        assert entry.residual == pytest.approx(residual, abs=1e-9)
        assert entry.retrained == (before.spent + entry.bound > settings.budget)
        assert entry.retrained != np.isin(head.fitted.noise, noise).all()
        assert entry.retrained or entry.spent == before.spent + entry.bound
    assert not all(entry.retrained for entry in head.history[1:])


@pytest.mark.parametrize("seed", range(5))
def test_ridge_removal_is_a_retrain(solver, seed):
    features, identity, _ = problem(seed)
    head = Head.fit(features, identity, settings=HeadSettings(loss="ridge", sigma=0.1, seed=seed))
    rng = np.random.default_rng(seed)
    for _ in range(25):
        assert not any_request(head, rng).retrained
        x, y = remaining(head, features, identity)
        retrained = np.linalg.solve(
            x.T @ x + 1e-3 * len(x) * np.eye(6), x.T @ y - head.fitted.noise
        )
        assert np.abs(head.weights - retrained).max() < 1e-8
    assert len(head.classes) < 24


@pytest.mark.parametrize("seed", range(3))
def test_the_residual_of_one_removal_falls_as_n_grows(solver, seed):
    means = []
    for rows in (200, 2000, 20000):
        features, identity, label = problem(seed, rows)
        head = Head.fit(features, identity, label, HeadSettings(l2=0.05, sigma=1, seed=seed))
        copies = [deepcopy(head) for _ in range(8)]
        assert not any(copy.remove(rows=[row]).retrained for row, copy in enumerate(copies))
        means.append(np.mean([true_residual(copy, features, label) for copy in copies]))
    assert means[0] > 4 * means[1] > 16 * means[2]


def test_noise_is_fresh_and_calibrated_unless_seeded():
    features, identity, _ = problem(0, width=40)
    first, second = (Head.fit(features, identity).fitted.noise for _ in range(2))
    assert not np.isin(first, second).any()
    assert first.std() == pytest.approx(0.02 * 1e-3 * 240, rel=0.2)
    first, second = (Head.fit(features, identity, settings=HeadSettings(seed=1)) for _ in range(2))
    assert np.array_equal(first.weights, second.weights)


@pytest.fixture
def saved(tmp_path, cli):
    features, identity, _ = problem(0)
    names = np.char.add("person ", identity)
    paths = [f"{name}/{row}.jpg" for row, name in enumerate(names)]
    np.savez(tmp_path / "f.npz", embedding=features, identity=names, path=paths)
    (tmp_path / "request.txt").write_text("person 17\n")
    assert cli("head", "fit", "f.npz", "-o", "head", "--public", cwd=tmp_path)[0] == 0
    return tmp_path / "head"


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != "lock")
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def test_a_removal_leaves_no_row_and_exports_no_secret(saved, cli):
    before = mome.head.load(saved)
    theirs = before.data.features[before.about["identity"] == "person 17"]
    assert theirs[0].tobytes() in b"".join(files(saved).values())
    (saved.parent / "paths.txt").write_text("person 2/2.jpg\n")
    assert cli("head", "remove", saved, "--request", "request.txt")[0] == 0
    assert cli("head", "remove", saved, "--row", 0, "--row", 239, "--paths", "paths.txt")[0] == 0
    everything = b"".join(files(saved).values())
    assert not any(row.tobytes() in everything for row in theirs)
    assert b"person 17" not in everything

    report, after = json.loads(cli("head", "status", saved, "--json")[1]), mome.head.load(saved)
    assert report == mome.head.status(saved)
    assert report["rows"] == 227
    assert report["classes"] == 23
    assert [(e["rows"], e["columns"]) for e in report["ledger"]] == [(0, 0), (10, 1), (3, 0)]
    assert 0 < report["spent"] <= report["budget"]
    assert "fitted" in cli("head", "status", saved)[1]
    exported = load_file(saved / "weights.safetensors")
    assert list(exported) == ["weight"]
    assert np.array_equal(exported["weight"], after.weights.T)
    shared = mome.head.load_weights(saved / "weights.safetensors")
    assert np.array_equal(shared.predict(theirs), after.predict(theirs))


def test_no_earlier_weights_are_stored(saved, cli):
    """With the noise, they would give the removed row back exactly."""
    before = mome.head.fit("f.npz", "ridge", public=True, loss="ridge").weights
    (saved.parent / "more.txt").write_text("person 3\n")
    assert not mome.head.remove("ridge", rows=5).retrained
    assert before[0, 0].tobytes() not in b"".join(files(saved.parent / "ridge").values())
    with raises_code("rows-not-numbers"):
        mome.head.remove("ridge", rows=np.arange(240) > 200)
    cli("head", "remove", "ridge", "--request", "request.txt", "--request", "more.txt")
    assert mome.head.status("ridge")["classes"] == 22


def test_bad_input_leaves_the_head_as_it_was(saved, cli):
    mome.head.remove(saved, identities=["person 17"])
    before = files(saved)
    (saved.parent / "all.txt").write_text("\n".join(f"person {n}" for n in range(24) if n != 17))
    (saved.parent / "typo.txt").write_text("person 3\nperson 4x\n")
    np.savez(saved.parent / "nan.npz", embedding=[[1, np.nan], [0, 1]], identity=[1, 2])
    for arguments, message in [
        (["remove", saved, "--request", "request.txt"], "[not-in-head]"),
        (["remove", saved, "--request", "typo.txt"], "Did you mean person 4"),
        (["remove", saved, "--request", "all.txt"], "[too-few-classes]"),
        (["remove", saved, "--row", 240], "[not-in-head] row 240"),
        (["remove", saved], "[nothing-to-remove]"),
        (["status", "."], "[not-a-head]"),
        (["fit", "f.npz", "-o", saved, "--public"], "[output-exists]"),
        (["fit", "f.npz", "-o", "new"], "[unknown-model]"),
        (["fit", "nan.npz", "-o", "new", "--public"], "NaN"),
        (["fit", "f.npz", "-o", "new", "--public", "--epsilon", 1e-14], "[budget-too-small]"),
        (["fit", "f.npz", "-o", "new", "--public", "--delta", 1], "delta"),
        (["fit", "f.npz", "-o", "new", "--public", "--label", "age"], "no array `age`"),
    ]:
        status, _, error = cli("head", *arguments)
        assert status == 2, error
        assert message in error
    with FileLock(saved / "private/lock"):
        status, _, error = cli("head", "remove", saved, "--row", 0)
        assert status == 2
        assert "head-busy" in codes_in(error)
    assert files(saved) == before
    assert not (saved.parent / "new").exists()


def test_a_retrain_that_cannot_meet_the_budget_changes_nothing():
    features, identity, _ = problem(0)
    head = Head.fit(features, identity)
    head.settings = HeadSettings(sigma=1e-14)
    before = deepcopy(head)
    with raises_code("budget-too-small"):
        head.remove(["3"])
    assert head.status() == before.status()
    assert np.array_equal(head.data.features, before.data.features)


KILLED = """
import os, sys
from mome.cli import main
number, calls, sync = int(sys.argv.pop()), int(sys.argv.pop()), os.fsync
def dying(descriptor):
    global calls
    if (calls := calls - 1) == 0:
        os.kill(os.getpid(), number)
    sync(descriptor)
os.fsync = dying
main()
"""


@pytest.mark.parametrize(
    ("write", "number", "status"),
    [(1, signal.SIGTERM, 2), (1, signal.SIGKILL, -9), (3, signal.SIGKILL, -9)],
)
def test_a_kill_during_either_write_leaves_the_head_as_it_was(saved, write, number, status):
    before = files(saved)
    arguments = ["head", "remove", saved, "--row", 1, write, int(number)]
    done = subprocess.run([sys.executable, "-c", KILLED, *map(str, arguments)], env=os.environ)
    assert done.returncode == status
    assert mome.head.status(saved)["rows"] == 240
    assert files(saved) == before
    assert mome.head.remove(saved, rows=[1]).request == 1


def test_weights_that_were_moved_out_are_written_again(saved):
    before = files(saved)
    (saved / "weights.safetensors").unlink()
    mome.head.status(saved)
    assert files(saved) == before
