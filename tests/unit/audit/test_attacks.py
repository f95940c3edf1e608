import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy.special import expit
from sklearn.metrics import roc_auc_score, roc_curve

from mome.audit import published
from mome.audit.mia.attacks import rmia, ulira
from mome.audit.mia.roc import IdentityBootstrap, auc, interval, rate_key, tpr_at
from mome.measure.score import read_head

a = np.array


def test_a_column_that_the_model_lacks_reads_as_logit_zero():
    logits = torch.tensor([[math.log(2), math.log(5)]] * 2)  # over everyone: 5/8, 1/8, 2/8
    entropy, own, true = read_head(logits, torch.tensor([1, -1, 0]), torch.tensor([1, -1]))
    assert entropy[0].item() == pytest.approx(-sum(p * math.log(p) for p in (5 / 8, 1 / 8, 2 / 8)))
    assert own[0].item() == pytest.approx(-math.log(5 / 8))
    assert true[0].item() == pytest.approx(math.log(8))
    assert true[1].isnan()


def test_the_papers_calibrated_attacks_by_hand():
    references = a([[1.0, 2.0], [5.0, 2.0]])
    assert rmia(a([0.0, 3.0]), references).tolist() == [3, -1]
    assert ulira(a([0.0, 3.0]), references) == pytest.approx([3 / 2.000001, -1e6])


def test_published_rmia_vectors():
    ratio = published.likelihood_ratio(a([0.9]), a([[0.3]]), a=1)
    population = published.likelihood_ratio(a([0.5, 0.8, 0.2, 0.9]), a([[0.5, 0.4, 0.4, 0.2]]), 1)
    assert population == pytest.approx([1, 2, 0.5, 4.5])
    assert published.population_rmia(ratio, population, 1) == 0.75
    assert published.population_rmia(ratio, population, 2) == 0.5
    assert published.likelihood_ratio(a([0.9]), a([[0.3]]), 0.3) == pytest.approx(1.651376)
    assert published.population_rmia(np.ones(1), np.ones(4)) == 0


def test_published_lira_vectors():
    assert published.logit_confidence(a([[3.0, 1.0]]), a([0])) == pytest.approx(2)
    assert published.logit_confidence(np.zeros((1, 5)), a([2])) == pytest.approx(-math.log(4))
    phi, inside, outside = a([2.0]), a([[1.0], [3.0]]), a([[-1.0], [1.0]])
    assert published.lira_online(phi, inside, outside) == pytest.approx(2)
    assert published.lira_one_sided(phi, outside) == pytest.approx(0.97725, abs=1e-5)
    assert published.lira_two_sided(-phi, outside) == published.lira_two_sided(phi, outside)
    assert published.unlearning_lira(phi, inside, outside) == pytest.approx(expit(2))
    assert published.unlearning_lira(phi, inside, inside) == 0.5


def test_auc_counts_a_tie_as_half():
    assert auc(a([3, 1]), a([1, 2])) == (2 + 0.5) / 4


def test_tpr_by_hand():
    outsiders = np.arange(100.0)
    assert tpr_at(a([97.5, 98.0, 98.5, 200.0]), outsiders, 0.01) == 0.5
    assert tpr_at(a([200.0]), outsiders, 0.001) is None
    assert (rate_key(0.01), rate_key(0.001), rate_key(0.07)) == ("tpr1", "tpr0p1", "tpr7")


def test_auc_and_tpr_match_scikit_learn():
    rng = np.random.default_rng(0)
    members, outsiders = rng.normal(1, 1, 300).round(1), rng.normal(0, 1, 500).round(1)
    truth, scores = np.r_[np.ones(300), np.zeros(500)], np.r_[members, outsiders]
    false, true, _ = roc_curve(truth, scores, drop_intermediate=False)
    assert auc(members, outsiders) == pytest.approx(roc_auc_score(truth, scores))
    assert tpr_at(members, outsiders, 0.01) == pytest.approx(true[false <= 0.01].max())


def test_each_bootstrap_draw_matches_scikit_learn():
    rng = np.random.default_rng(0)
    inside, outside = rng.integers(7, size=60), rng.integers(9, size=80)
    members, outsiders = rng.normal(1, 1, 60).round(1), rng.normal(0, 1, 80).round(1)
    bootstrap = IdentityBootstrap(inside, outside, draws=20, seed=1)
    truth, scores = np.r_[np.ones(60), np.zeros(80)], np.r_[members, outsiders]
    expected = [
        roc_auc_score(truth, scores, sample_weight=np.r_[first[inside], second[outside]])
        for first, second in zip(bootstrap.member_counts, bootstrap.outsider_counts, strict=True)
    ]
    assert bootstrap.aucs(members, outsiders) == pytest.approx(expected)


def test_more_images_of_the_same_people_do_not_narrow_the_interval():
    members, outsiders = np.random.default_rng(0).normal(size=(2, 20))

    def ends(copies):
        identities = np.arange(20).repeat(copies)
        bootstrap = IdentityBootstrap(identities, identities, draws=200, seed=0)
        return interval(bootstrap.aucs(members.repeat(copies), outsiders.repeat(copies)), 0.95)

    assert ends(10) == pytest.approx(ends(1))
    assert ends(1)[0] < auc(members, outsiders) < ends(1)[1]


def test_the_audits_the_reports_and_the_engines_never_import_torch():
    """But for three modules that run a model."""
    program = """
import importlib, pkgutil, sys
for package in ("mome.audit", "mome.report", "mome.study", "mome.engine", "mome.cli"):
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        if package != "mome.study" or module.name not in ("estimate", "sample", "serving"):
            importlib.import_module(f"{package}.{module.name}")
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
