"""The audits and the report on made-up scores that lack each optional part of a study."""

import csv
import json

import numpy as np
import pytest

from mome.audit.cosines import unit_vectors
from mome.audit.embedding_audit import Draw
from mome.audit.mia.membership import audit_membership
from mome.audit.rank import audit_ranks
from mome.audit.scores import ROLES, SIGNALS, SplitScores, write_scores
from mome.audit.split_audit import audit_split
from mome.audit.summaries import ATTACK_SUMMARY, AUDIT_SUMMARY, RANK_SUMMARY
from mome.base.files import write_json
from mome.config.params import parse_settings
from mome.report.figures import FIGURES
from mome.report.gather import read_results
from mome.report.page import write_page
from mome.report.plots import write_plots
from mome.report.write import write_metrics, write_tables
from mome.study.presets import preset_text

SHORT = [
    "attacks.draws=20",
    "audit={permutations: 999, redraws: 1, draws: 99}",
    "baselines={ga: {steps: 1, lr: 1}}",
]
ALWAYS = ["methods/core", "methods/retrain", "references/1", "references/2"]
PARTS = {
    "shadows.seeds": ["shadows/3", "shadows/4"],
    "violations.percents": ["violations/25_open", "violations/25_hidden"],
    "cotrain.batches": ["methods/full_cotrained"],
    "original.enabled": ["methods/original", "methods/full", "baselines/ga"],
    "references.matched": ["methods/retrain_matched"],
}
PERSON = np.arange(60).repeat(4)
ROLE = np.array(["forget", "control", "query"])[PERSON // 20]


def write_model(path, seed):
    rng, knows = np.random.default_rng(seed), path.stem in ("original", "full", "ga")
    noise = np.where(knows & (ROLE == "forget"), 0.2, 1)[:, None] * rng.normal(size=(240, 8))
    embedding = np.random.default_rng(0).normal(size=(60, 8))[PERSON] + noise
    arrays = {signal: rng.uniform(1, 2, 240) for signal in SIGNALS} | {
        "role": np.array([ROLES.index(role) for role in ROLE], np.uint8),
        "identity": PERSON,
        "embedded": np.arange(160),
        "embedding": unit_vectors(embedding[:160]).astype(np.float16),
    }
    retrieval = dict.fromkeys(("map", "rank1", "rank5", "rank10"), rng.uniform(40, 60))
    header = {"roles": ROLES, "identities": [f"p{n:02}" for n in range(60)], "model": str(seed)}
    header |= {"images": "", "data": [], "retrieval": {"test": retrieval | {"one_camera": False}}}
    census = {role: {"images": 80, "identities": 20} for role in ("forget", "query")}
    write_scores(path, arrays, header | {"census": census, "steps": 1, "curve": [[1, 1.0]]})


def build(root, models, exact=True):
    settings = parse_settings(preset_text("quick", SHORT), "quick")
    files = [root / f"{model}.safetensors" for model in models]
    for seed, file in enumerate(files, 1):
        write_model(file, seed)
    scored, draw = SplitScores.open(files), Draw(exact, np.arange(240), np.arange(240) % 4 < 2)
    summaries = {
        ATTACK_SUMMARY: audit_membership(scored, settings.attacks),
        RANK_SUMMARY: audit_ranks(scored),
        AUDIT_SUMMARY: audit_split(scored, draw, settings.audit, settings.attacks, 42)[0],
    }
    attacks, ranks, audits = paths = [root / kind.name / "42.json" for kind in summaries]
    for path, (kind, summary) in zip(paths, summaries.items(), strict=True):
        write_json(path, kind.stamp(summary))
    results = read_results(settings, [attacks], ranks=[ranks], audits=[audits])
    write_tables(root / "tables", results, 3)
    write_metrics(root / "metrics.json", results)
    write_plots(root / "plots", results)
    write_page(root / "report.html", results, root / "figures", 3)
    return results


def main_table(root):
    with (root / "tables/main.csv").open() as file:
        return {line["method"]: line for line in csv.DictReader(file)}


@pytest.mark.parametrize("setting", PARTS)
def test_a_study_without_a_part_names_the_setting_that_adds_it(tmp_path, setting):
    build(tmp_path, [*ALWAYS, *(m for other in PARTS if other != setting for m in PARTS[other])])
    tables = "".join(
        (tmp_path / f"tables/{name}.md").read_text() for name in ("main", "violations")
    )
    assert {other for other in PARTS if other in tables} == {setting}
    assert setting in (tmp_path / "report.html").read_text()


def test_core_and_retrain_alone_give_a_whole_report(tmp_path):
    results = build(tmp_path, ALWAYS)
    assert list(main_table(tmp_path)) == ["Retrain", "Core"]
    assert main_table(tmp_path)["Core"]["verdict"] == "nothing found"
    drawn = {draw.__name__ for draw in FIGURES if draw(results)}
    assert drawn == {"tradeoff", "roc", "training"}


@pytest.mark.parametrize(("exact", "verdict"), [(True, "remembers"), (False, "unknown")])
def test_only_a_random_draw_gives_a_verdict(tmp_path, exact, verdict):
    build(tmp_path, [*ALWAYS, *PARTS["original.enabled"]], exact)
    audit = json.loads((tmp_path / "metrics.json").read_text())["audit"]
    assert audit["ga"]["verdict"] == audit["original"]["verdict"] == verdict
    shown = main_table(tmp_path)["GA"].keys() & {"verdict", "pooled_p", "mean_z"}
    assert shown == ({"verdict", "pooled_p"} if exact else {"mean_z"})
