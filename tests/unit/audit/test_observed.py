"""The attack on embeddings, a user's attacks, and the readings of the relearning test."""

import numpy as np
import pytest

from errors import raises_code
from mome.audit.mia.observed import Observed, bind_attacks, embedding_attack
from mome.audit.mia.roc import auc
from mome.audit.rank import forgetting_rank
from mome.audit.relearning import relearning_sets
from mome.audit.relearning_metrics import relearning_metrics
from mome.audit.retrieval import Embedded, retrieve
from mome.audit.scores import Scores, write_scores
from mome.base.errors import InputError
from mome.config.audits import Attacks, Audit
from mome.config.relearning import Relearning
from mome.datasets.manifest import identities_of
from mome.report.frame import MeasuredRun, frame_of
from toys import image

CODES = np.arange(60).repeat(4)
MEMBERS = CODES < 30


@pytest.fixture
def observed(tmp_path):
    def model(seed, *, knows=False):
        """The members are the easier people for every model."""
        shared = np.random.default_rng(0)
        centres, noise = shared.normal(size=(60, 16))[CODES], shared.normal(size=(240, 16))
        noise += 0.3 * np.random.default_rng(seed).normal(size=noise.shape)
        embedding = centres + np.where(MEMBERS, 0.5 if knows else 0.7, 1)[:, None] * noise
        arrays = dict.fromkeys(("entropy", "own_loss", "label_loss"), np.zeros(240))
        arrays |= {"role": MEMBERS.astype(np.uint8), "identity": CODES, "embedded": np.arange(240)}
        header = {"roles": ["control", "forget"], "identities": [*map(str, range(60))]}
        write_scores(path := tmp_path / str(seed), arrays | {"embedding": embedding}, header)
        return Observed(Scores.open(path), np.arange(240))

    return model


def test_the_references_keep_easy_people_from_passing_for_members(observed):
    def read(score):
        return auc(score[MEMBERS], score[~MEMBERS])

    references, honest = [observed(seed) for seed in (1, 2, 3)], observed(4)
    assert read(-honest.looseness) > 0.8
    # A guess reads 0.5, give or take 0.07 with 30 people on each side.
    assert read(embedding_attack(honest, references)) == pytest.approx(0.5, abs=0.15)
    assert read(embedding_attack(observed(5, knows=True), references)) > 0.9


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("None", "a number for each of the 240 images"),
        ("target.embedding", r"shape \(240, 16\)"),
        ("target.identity", "a number for each"),
        ("target.entropy * float('nan')", "240 scores are NaN"),
        ("target.entropy + float('inf')", "240 scores are NaN or infinite"),
        ("target.label_loss", "line 2: AttributeError: strangers have no label"),
        ("target.looseness.sort()", "line 2: ValueError: .*read-only"),
    ],
)
def test_an_attack_that_goes_wrong_is_named(observed, tmp_path, body, message):
    (tmp_path / "own.py").write_text(f"def attack(target, references):\n    return {body}\n")
    settings = Attacks(own={"mine": {"function": "own.py:attack"}})
    with pytest.raises(InputError, match=message):
        bind_attacks(settings, tmp_path)["mine"](observed(1), [observed(2)])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_no_metric_is_computed_from_values_that_are_not_finite(tmp_path, bad):
    values = np.array([1.0, bad])
    images = Embedded(np.array([values, values]), *np.zeros((2, 2)), np.arange(2))
    arrays = dict.fromkeys(("entropy", "own_loss", "label_loss"), values)
    arrays |= dict.fromkeys(("role", "identity"), np.zeros(2, np.uint8))
    write_scores(path := tmp_path / "scores", arrays, {"roles": ["forget"], "identities": ["a"]})
    with raises_code("not-finite", path):
        Scores.open(path)
    for compute in (
        lambda: auc(values, np.ones(2)),
        lambda: retrieve(images, images),
        lambda: forgetting_rank(values, np.ones((2, 2))),
        lambda: frame_of([MeasuredRun("core", "core", {}, 1, 1, {"map": bad})]),
    ):
        with raises_code("not-finite"):
            compute()


def test_relearning_does_not_blame_a_model_for_being_better_at_everyone():
    rng, forgotten = np.random.default_rng(0), np.arange(60) < 20

    def model(own, controls):
        scores = rng.normal(size=60) - 0.2 * np.where(forgotten, own, controls)
        return {"scores": scores.tolist(), "map": own, "controls": controls}

    models = dict(
        zip(("retrain", "better", "hid"), map(model, (42, 62, 62), (40, 60, 50)), strict=True)
    )
    models |= {f"references/{seed}": model(42, 40) for seed in (1, 2, 3)}
    found = relearning_metrics({"forgotten": forgotten.tolist(), "models": models}, Audit())
    assert [found[name]["relearn_lead"] for name in ("retrain", "better", "hid")] == [0, 0, 10]
    assert found["hid"]["relearn_p"] < 0.01 < found["better"]["relearn_p"]


def test_nobody_who_is_taught_is_retrieved():
    sizes = {"forget": 14, "control": 8, "gallery": 6, "retain": 4}
    roles = [
        image(f"{role}{person}", shot, role=role)
        for role, people in sizes.items()
        for person in range(people)
        for shot in range(5)
    ]
    lessons, tested, pool = relearning_sets(roles, Relearning(identities=6, images=3), seed=1)
    assert not set(identities_of(lessons)) & set(identities_of(tested))
    assert [one.role for one in lessons] == ["forget"] * 18
    assert [one.role for one in tested] == ["forget"] * 18 + ["control"] * 18
    assert pool.identities[pool.forgotten].tolist() == identities_of(tested[:18])
    with pytest.raises(InputError, match="four forgotten people"):
        relearning_sets(roles[55:], Relearning(), seed=1)
