"""Each claim's rule, the report's answer and its figure, on made-up measurements."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from mome.audit.mia.attacks import ATTACKS
from mome.config.variants import BASELINES, METHODS, Row
from mome.report import findings
from mome.report.claims import CLAIMS, judge_claims
from mome.report.estimates import difference
from mome.report.frame import MeasuredRun, Measurements, frame_of
from mome.report.results import Results
from mome.report.runs import point
from mome.report.style import styled
from mome.report.tradeoff import tradeoff

WOBBLE = np.array([0, -1, 1, -0.5, 0.5])
NO_ISOLATION, RETROFIT = "ablation/no_isolation/core", "post_hoc/restart/core"
UNTHINNED, VIOLATOR = "protocols/unthinned/core", "violation/5/False/rank"


def model(accuracy, auc, **more):
    return {"map": accuracy, **{f"auc_{attack}": auc for attack in ATTACKS}, **more}


def ranked(rank, metric="forgetting_rank"):
    return {metric: rank, f"{metric}_low": rank - 0.01, f"{metric}_high": rank + 0.01}


AS_IN_THE_PAPER = {
    "original": model(88, 0.99),
    "ga": model(85, 0.9),
    "zero_rows": model(88, 0.5),
    "retrain": model(71, 0.5),
    "core": model(75, 0.5, **ranked(0.51)),
    "full_cotrained": model(81, 0.8),
    "full": model(88.5, 0.95, **ranked(0.1)),
    "rank_floor": {"core": 0.1, "honest_low": 0.45},
    "isolation/batchnorm": {"core_unchanged": True},
    "violation/5/False/entropy": {"reading": 0.5},
    VIOLATOR: ranked(0.4, "reading"),
    NO_ISOLATION: model(85, 0.99),
    RETROFIT: model(88, 0.97),
    UNTHINNED: model(82.5, 0.5),
    "protocols/unthinned/retrain": model(82.2, 0.5),
}


def study(changes=None, **fields):
    """Core and Retrain get five seeds. A change of `None` removes the row."""
    runs, rows, changes = [], {}, changes or {}
    for key in AS_IN_THE_PAPER | changes:
        if (change := changes.get(key, {})) is None:
            continue
        numbers, (method, *labels) = AS_IN_THE_PAPER.get(key, {}) | change, key.split("/")
        settings = dict(zip(("variant", "model"), labels, strict=False)) | {"percent": 0}
        runs.append(MeasuredRun(method, key, settings, 1, 1, numbers))
        rows |= {key: Row(key, {}, {})} if key in METHODS | BASELINES else {}
        if role := {"core": "shadow", "retrain": "reference"}.get(key):
            for seed, wobble in enumerate(WOBBLE[1:], 2):
                other = model(numbers["map"] + 0.3 * wobble, numbers["auc_rmia"] + 0.005 * wobble)
                other["family_rank"] = 0.5 + 0.025 * wobble
                runs.append(MeasuredRun(key, key, {}, 1, seed, other, role))
    chosen = {key: key for key in rows if key in BASELINES}
    return Results(Measurements(frame_of(runs)), rows, [1], chosen=chosen, **fields)


def test_the_papers_own_numbers_reproduce_all_twelve_claims():
    outcomes = judge_claims(study())
    assert [outcome.verdict for outcome in outcomes.values()] == ["reproduced"] * 12
    assert outcomes["core_beats_retrain"].estimate.value == pytest.approx(4)
    assert outcomes["isolation_needed"].estimate.value == pytest.approx(0.99)


# For each claim: what contradicts it, what leaves it open, and the row and setting that it needs.
CASES = {
    "independence": (
        {"isolation/batchnorm": {"core_unchanged": False}},
        None,
        "full_cotrained",
        "cotrain.batches",
    ),
    "core_matches_retrain": (
        {"core": model(75, 0.4)},
        {"core": model(75, 0.548)},
        "core",
        "research",
    ),
    "core_beats_retrain": ({"core": {"map": 70}}, {"core": {"map": 71.1}}, "core", "data.format"),
    "full_recovers": (
        {"full": {"map": 85}},
        {"full": {"map": 86.6}},
        "full",
        "consolidate.enabled",
    ),
    "full_remembers": (
        {"full": {"auc_ulira": 0.5}},
        {"full": ranked(0.445)},
        "full",
        "consolidate.enabled",
    ),
    "rank_null": ({"core": ranked(0.2)}, {"core": ranked(0.43)}, "rank", "shadows.seeds"),
    "cotraining_helps_full": (
        {"full_cotrained": {"map": 73}},
        {"full_cotrained": {"map": 75.2}},
        "full_cotrained",
        "cotrain.batches",
    ),
    "no_baseline_does_both": ({"ga": model(85, 0.51)}, {"ga": model(85, 0.55)}, "ga", "baselines"),
    "violation_detected": (
        {VIOLATOR: ranked(0.5, "reading")},
        {VIOLATOR: ranked(0.455, "reading")},
        "violation/5/False/entropy",
        "violations.percents",
    ),
    "isolation_needed": (
        {NO_ISOLATION: model(85, 0.5)},
        {NO_ISOLATION: model(85, 0.505, gap_entropy_people_sd=0.04)},
        NO_ISOLATION,
        "experiments.ablation",
    ),
    "retrofit_fails": (
        {RETROFIT: model(88, 0.49)},
        {RETROFIT: model(69.5, 0.5)},
        RETROFIT,
        "experiments.post_hoc",
    ),
    "unthinned_tie": (
        {UNTHINNED: {"map": 86}},
        {UNTHINNED: {"map": 83.5}},
        UNTHINNED,
        "experiments.recipe",
    ),
}


@pytest.mark.parametrize("claim", CLAIMS)
def test_each_rule_gives_the_other_three_verdicts(claim):
    against, undecided, needed, setting = CASES[claim]
    judge = CLAIMS[claim].judge
    assert judge(study(against)).verdict == "contradicted"
    assert (
        judge(study(undecided) if undecided else study(unchecked="why")).verdict == "inconclusive"
    )
    lacking = {"core": {"forgetting_rank": None}} if needed == "rank" else {needed: None}
    untested = judge(study(lacking))
    assert untested.verdict == "not tested"
    assert setting in untested.detail


@pytest.mark.parametrize(
    ("claim", "changes", "verdict"),
    [
        ("independence", {"core_cotrained": model(75, 0.5)}, "contradicted"),
        ("core_matches_retrain", {"core": {"gap_rmia_people_sd": 0.04}}, "inconclusive"),
        ("full_remembers", {"full": ranked(0.9)}, "reproduced"),
        ("full_remembers", {"full": ranked(0.5)}, "contradicted"),
        ("rank_null", {"rank_floor": {"honest_low": None}}, "inconclusive"),
        ("no_baseline_does_both", {"ga": model(20, 0.5)}, "reproduced"),
        ("no_baseline_does_both", {"ga": model(85, 0.2)}, "reproduced"),
    ],
)
def test_the_edges_of_the_rules(claim, changes, verdict):
    assert CLAIMS[claim].judge(study(changes)).verdict == verdict


def test_a_baseline_that_does_both_is_named_with_its_embedding_verdict():
    results = study({"ssd": model(83, 0.5)}, verdicts={"ssd": "remembers"})
    assert (
        "SSD (embedding test: remembers)" in judge_claims(results)["no_baseline_does_both"].detail
    )


def test_intervals_are_welchs_over_seeds_and_paired_over_splits():
    rng = np.random.default_rng(0)
    values = {"core": rng.normal(5, 1, 4), "retrain": rng.normal(0, 3, 4)}
    for splits, test in (
        ([1] * 4, stats.ttest_ind(*values.values(), equal_var=False)),
        (range(4), stats.ttest_rel(*values.values())),
    ):
        runs = [
            MeasuredRun(row, row, {}, split, seed, {"map": values[row][seed]})
            for row in values
            for seed, split in enumerate(splits)
        ]
        gap = difference(Measurements(frame_of(runs)), "core", "retrain", "map")
        assert gap.ends == pytest.approx(tuple(test.confidence_interval()), abs=1e-3)


def audited(verdict, *, exact=True, **changes):
    core = {"pooled_p": 0.005, "mean_z": 0.5, "mean_z_high": 0.8} | changes
    return study({"core": core}, verdicts={"core": verdict}, exact=exact)


def test_only_the_exact_embedding_test_adds_a_caution():
    assert findings.answer(audited("remembers")).status == "unknown"
    assert findings.answer(audited("unknown", exact=False)).status == "clean"
    others = model(75, 0.9, **ranked(0.1), relearn_p=1e-4, pooled_p_looser=1e-4)
    assert findings.answer(audited("nothing found", **others)).status == "clean"
    assert findings.answer(replace(audited("nothing found"), uncertified="why")).status == "alarm"


def test_the_tests_reach_is_stated_from_the_planted_violations():
    runs = [
        point(
            "violation",
            1,
            {"reading": p, "detects": p <= 0.01},
            percent=n,
            hidden=False,
            audit="embedding",
        )
        for n, p in ((5, 0.3), (25, 0.001))
    ]
    missed, caught = findings.detectable(
        replace(study(), measured=Measurements(frame_of(runs)))
    ).split(". ")
    assert missed.startswith("It misses a Core that secretly kept 5%")
    assert caught.startswith("It detects a Core that secretly kept 25%")


def test_no_two_labels_of_the_figure_overlap_even_where_the_points_do():
    results = study({method: model(88, 0.99) for method in BASELINES})
    with styled():
        figure = tradeoff(results)
        figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in figure.axes[-1].texts]
    assert figure.axes[-1].transData.transform((0, 75))[1] == pytest.approx(
        figure.axes[-1].transAxes.transform((0, figure.axes[-1].lines[2].get_ydata()[0]))[1]
    ), "Core's label must point at its mAP"
    assert len(boxes) == len(results.rows)
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
