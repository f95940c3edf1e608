"""The readings of planted violations, on scores made so that the answer is known."""

from pathlib import Path

import numpy as np
import pytest

from mome.audit.detection import detection
from mome.audit.mia.attacker import paper_sides
from mome.audit.mia.membership import attack_metrics
from mome.audit.rank import cell_summary
from mome.audit.resolution import resolution
from mome.audit.scores import Scores, SplitScores
from mome.config.audits import Attacks, Audit
from mome.datasets.splits.planted import kept_identities

IDENTITY = np.array([f"{number:02d}" for number in range(80)]).repeat(8)
ROLE = np.array(["forget", "query"]).repeat(320)
FORGOTTEN = sorted(set(IDENTITY[:320].tolist()))
KEPT = kept_identities(FORGOTTEN, 50, seed=0)
SETTINGS = Audit(request_sizes=[5, 20, 400], redraws=8, draws=99)


def scores(seed, knows=()):
    loss = np.random.default_rng(seed).uniform(1, 2, 640) - np.isin(IDENTITY, knows)
    return Scores(Path(), {}, ROLE, IDENTITY, loss, loss, loss)


SCORED = SplitScores(
    {"retrain": scores(0), "core": scores(1), "full": scores(2, FORGOTTEN)},
    [scores(seed) for seed in (3, 4, 5)],
    [scores(seed) for seed in (6, 7, 8, 9)],
    {"50_open": scores(10, KEPT), "50_hidden": scores(11)},
)


def test_the_classifier_audits_see_only_what_the_classifier_shows():
    z = {name: float(name in KEPT) for name in FORGOTTEN}
    innocent = min(set(FORGOTTEN) - set(KEPT))
    tests = {"50_hidden": {"p_value": 0.01, "mean_z": 1.5, "z": z, "flagged": [KEPT[0], innocent]}}
    honest, plain, hidden = detection(SCORED, tests, Attacks(draws=99), seed=0, exact=True)
    assert [row["kept"] for row in (honest, plain, hidden)] == [0, 20, 20]
    assert all(audit["detects"] is None for audit in honest["audits"].values())
    for audit in plain["audits"].values():
        assert audit["detects"]
        assert audit["identity_auc"] > 0.95
    assert plain["audits"]["rank"]["found"] == 20
    assert hidden["audits"].pop("embedding") == {
        "reading": 0.01,
        "effect": 1.5,
        "detects": True,
        "identity_auc": 1,
        "found": 20,
        "flagged": 2,
        "flagged_wrongly": 1,
    }
    assert not any(audit["detects"] for audit in hidden["audits"].values())
    named = detection(SCORED, tests, Attacks(draws=99), seed=0, exact=False)
    assert named[-1]["audits"]["embedding"]["detects"] is None


def test_a_smaller_request_resolves_less():
    rows = resolution(SCORED, None, {}, SETTINGS)
    assert [row["identities"] for row in rows] == [5, 20, 40]
    assert [len(row["readings"]["auc_core"]) for row in rows] == [8, 8, 1]
    small, _, whole = (np.mean(row["readings"]["half_width"]) for row in rows)
    assert small > 1.5 * whole
    assert min(rows[0]["readings"]["auc_full"]) > 0.95
    assert rows[0]["readings"]["rank_full"] == pytest.approx([0.1] * 8)
    assert all(rows[0]["readings"]["rank_detects_full"])
    assert np.mean(rows[0]["readings"]["rank_band"]) > rows[-1]["readings"]["rank_band"][0]


def test_u_lira_is_blank_against_one_reference():
    one, two = (
        attack_metrics(paper_sides(scores(1), SCORED.references[:count])) for count in (1, 2)
    )
    assert (one["auc_ulira"], one["tpr1_ulira"]) == (None, None)
    assert two["auc_ulira"] != two["auc_rmia"]


def test_cells_by_hand():
    identities = np.arange(376).repeat(8)
    summary = cell_summary([np.where(identities < 3, 0.1, 0.5)], identities, models=5)
    assert summary["threshold"] == pytest.approx(3.82, abs=0.005)
    assert (summary["cells"], summary["above"], summary["max"]) == (376, 3, pytest.approx(4))
