import numpy as np
import pytest

from mome.audit.mia.rmia import outsiders_and_population, published_metrics
from mome.audit.mia.roc import roc_curve
from mome.audit.scores import Scores
from mome.config.audits import Attacks

ROLES = np.repeat(["forget", "query"], 400)
MEMBERS = ROLES == "forget"


def scores(confidence):
    loss, identity = np.logaddexp(0, -confidence), (np.arange(800) // 4).astype(str)
    return Scores(None, {}, ROLES, identity, loss, loss, loss, confidence, confidence)


@pytest.mark.parametrize(
    ("shift", "one_sided", "two_sided"), [(40, 1, 1), (-40, 0, 1), (0, 0.5, 0.5)]
)
def test_a_leak_far_in_the_tail_is_found_and_over_forgetting_by_two_sides(
    shift, one_sided, two_sided
):
    target, *references = np.random.default_rng(0).normal(size=(4, 800))
    found = published_metrics(
        scores(target + shift * MEMBERS), [*map(scores, references)], Attacks()
    )
    assert found["auc_lira_one_sided"] == pytest.approx(one_sided, abs=0.06)
    assert found["auc_rmia_population"] == pytest.approx(one_sided, abs=0.06)
    assert found["auc_lira_two_sided"] == pytest.approx(two_sided, abs=0.06)
    assert (found["tpr1_lira_one_sided"] > 0.9) == (shift > 0)


def test_rmias_population_shares_no_one_with_the_non_members():
    model = scores(np.zeros(800))
    outsiders, population = outsiders_and_population(model)
    assert (outsiders.sum(), population.sum()) == (200, 200)
    assert not set(model.identity[outsiders]) & set(model.identity[population])


def test_a_roc_curve_by_hand():
    curve = roc_curve(np.array([0.5, 2.5, 3.5, 9]), np.array([1.0, 2, 3, 4]))
    assert curve == [[0.25, 0.5, 0.75, 1], [0.5, 0.75, 0.75, 1]]
