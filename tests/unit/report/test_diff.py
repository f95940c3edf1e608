"""`mome diff`, on revisions whose runs are drawn from known distributions."""

import json
import shlex
import shutil
import statistics
import subprocess
from decimal import Decimal

import numpy as np
import pytest
from scipy import stats

from errors import codes_in
from mome.base.files import write_json
from mome.config.params import with_overrides
from mome.report.diff import Diff, diff, judge_changes
from mome.report.metrics import Metrics
from workspace import RELEASED

EARLIER = RELEASED / "0.2.0/results"
CORE = [50.0, 52.0, 49.0, 51.0, 48.0]
SHARED = ("images", "roles", "teachers", "references", "original")


def content(rows, changed=(), splits=(42,)):
    """`rows` has each metric's runs, split by split. The `changed` parts of the basis are new."""
    found = {
        "version": 1,
        "study": {"splits": len(splits)},
        "methods": {},
        "spread": {},
        "rows": [],
    }
    for key, metrics in rows.items():
        each = len(next(iter(metrics.values()))) // len(splits)
        others = {"core": "shadow", "retrain": "reference"}.get(key, "own")
        runs = [(s, n, others if n else "own") for s in splits for n in range(each)]
        found["rows"].append(
            {"key": key, "method": key, "title": key, "chosen": True}
            | {"runs": [" ".join(map(str, run)) for run in runs]}
        )
        found["methods"][key] = {
            name: statistics.fmean(v for v, run in zip(own, runs, strict=True) if run[2] == "own")
            for name, own in metrics.items()
        }
        found["spread"][key] = {n: {"values": [*own]} for n, own in metrics.items() if runs[1:]}
    basis = {name: [name + "'" * (name in changed)] * len(splits) for name in SHARED}
    return found | {"basis": basis | {"teacher_count": [2], "mome": ["0.3.0"]}}


def judge(old, new, changed=(), splits=(42,), redrawn=False):
    later = [split + 100 * redrawn for split in splits]
    sides = content(old, (), splits), content(new, changed, later)
    return judge_changes(*(Metrics(side, "test") for side in sides), redrawn)


def shifted(values, by):
    return [value + by for value in values]


@pytest.mark.parametrize(
    ("by", "verdict"), [(0, "same"), (2, "noise"), (3, "better"), (-3, "worse")]
)
def test_the_bound_is_students(by, verdict):
    found = judge({"core": {"map": CORE}}, {"core": {"map": shifted(CORE, by)}})["methods.core.map"]
    assert found.new - found.old == by
    assert found.verdict == verdict
    assert found.noise == (
        pytest.approx(stats.t.isf(0.0125, 8), abs=1e-4) if by else None
    )  # its se is 1


def test_a_lucky_core_is_not_its_family():
    found = judge({"core": {"map": CORE}}, {"core": {"map": [60, *CORE[1:]]}})
    assert found["methods.core.map"].verdict == "noise"


def test_seeds_alone_are_seldom_real_among_many_metrics_and_shared_noise():
    rng = np.random.default_rng(0)
    names = ["map", *(f"auc_{number}" for number in range(9))]

    def study():
        rows = {"core": {}, "retrain": {}}
        for name in names:
            rows["retrain"][name] = rng.normal(size=5)
            references = 0 if name == "map" else rows["retrain"][name][1:].mean()
            rows["core"][name] = rng.normal(size=2).mean() - references + 0.3 * rng.normal(size=5)
        return rows

    def rate(changed):
        trials = (judge(study(), study(), changed).values() for _ in range(40))
        return np.mean([any(c.verdict in ("better", "worse") for c in one) for one in trials])

    assert rate(["teachers", "references"]) <= 0.1
    assert rate([]) > 0.5, "were the shared noise left out"


@pytest.mark.parametrize(
    ("original", "changed", "verdict"),
    [([70], [], "worse"), ([70], ["original"], "unknown"), ([60, 70, 80], ["original"], "noise")],
)
def test_a_baselines_seeds_do_not_cover_a_new_original(original, changed, verdict):
    old, new = ({"original": {"map": original}, "ga": {"map": shifted(CORE, by)}} for by in (0, -9))
    assert judge(old, new, changed)["methods.ga.map"].verdict == verdict


@pytest.mark.parametrize(
    ("old", "new", "options", "verdict"),
    [
        ([50], [20], {}, "unknown"),
        ([100] * 3, [99] * 3, {}, "unknown"),
        (CORE, shifted(CORE, 1), {"redrawn": True}, "noise"),
        (CORE, shifted(CORE, 20), {"redrawn": True}, "unknown"),
        ([10, 30, 50], [13, 33.1, 52.9], {"splits": (1, 2, 3)}, "better"),
        ([10, 30, 50], [13, 33.1, 52.9], {"splits": (1, 2, 3), "redrawn": True}, "noise"),
    ],
)
def test_what_each_kind_of_spread_can_tell(old, new, options, verdict):
    found = judge({"core": {"map": old}}, {"core": {"map": new}}, **options)
    assert found["methods.core.map"].verdict == verdict


@pytest.mark.parametrize(
    ("row", "old", "new", "verdict"),
    [
        ("ga", 0.9, 0.6, "better"),
        ("ga", 0.55, 0.1, "worse"),
        ("core", 0.5, 0.3, "worse"),
        ("full", 0.9, 0.6, "worse"),
    ],
)
def test_an_attack_is_better_nearer_to_retrain_unless_the_row_should_know(row, old, new, verdict):
    def rows(auc):
        wobble = np.array(CORE) / 1000 - 0.05
        return {"retrain": {"auc_rmia": wobble + 0.5}, row: {"auc_rmia": wobble + auc}}

    assert judge(rows(old), rows(new))[f"methods.{row}.auc_rmia"].verdict == verdict


@pytest.mark.parametrize(("gain", "verdict"), [(0, "worse"), (20, "better")])
def test_core_may_match_the_forgotten_better_only_as_it_does_strangers(gain, verdict):
    def rows(utility, forgotten):
        core = {"map": shifted(CORE, utility), "forget_map": shifted(CORE, forgotten)}
        return {"retrain": {"map": CORE, "forget_map": CORE}, "core": core}

    assert judge(rows(0, 0), rows(gain, 30))["methods.core.forget_map"].verdict == verdict


def test_an_original_that_five_splits_share_is_still_two_runs():
    old, new = ({"original": {"map": shifted([50, 52], by) * 5}} for by in (0, 9))
    found = judge(old, new, ["original"], splits=(1, 2, 3, 4, 5))["methods.original.map"]
    assert found.noise == pytest.approx(stats.t.isf(0.0125, 2) * 2**0.5, abs=1e-3)


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """A study in a subfolder, whose first commit has the results of release 0.2.0."""

    def commit(metrics=None, *settings):
        params = study / "params.yaml"
        params.write_text(with_overrides(params.read_text(), settings))
        if metrics:
            (study / "results/metrics.json").write_text(json.dumps(metrics))
        who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for command in (["add", "-A"], ["commit", "-m", "Results"]):
            subprocess.run(["git", *who, *command], check=True, capture_output=True)

    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    study = tmp_path / "a study"
    shutil.copytree(EARLIER, study / "results")
    (study / "results/params.yaml").rename(study / "params.yaml")
    monkeypatch.chdir(study)
    commit()
    return commit


def test_a_new_objective_is_one_cause(repository, cli):
    repository(content({"core": {"map": CORE}}))
    repository(content({"core": {"map": CORE}}), "core.objective={function: 'loss.py:f'}")
    (cause,) = json.loads(cli("diff", "HEAD~", "HEAD", "--json")[1])["causes"]
    assert "core.objective.function" in cause


def test_causes_come_first_and_worse_fails(repository, cli, tmp_path):
    repository(content({"core": {"map": CORE}}))
    (tmp_path / "own.py").write_text("")
    later = content({"core": {"map": shifted(CORE, -9)}}, ["images"])
    repository(
        later,
        "core.recipe.steps=225",
        "core.recipe.warmup=0.05",
        "data.root=a`<b>",
        "baselines.zero_rows={}",
        "attacks.seed=1",
    )
    status, out, _ = cli("diff", "HEAD~", "HEAD", "--json")
    assert (status, json.loads(out)["causes"]) == (
        0,
        [
            'Settings: data.root "data/generated" → "a`<b>"',
            "Settings: core.recipe.steps 900 → 225",
            "Settings: attacks.seed 0 → 1",
            "Settings: baselines.zero_rows unset → {}",
            "Data: the images, or their labels, differ",
            "Code: ../own.py",
        ],
    )
    status, out, _ = cli("diff", "HEAD~", "--fail-on-worse")
    assert status == 1
    assert out.index('- Settings: `` data.root "data/generated" → "a`<b>" ``') < out.index(
        "| worse"
    )
    assert cli("diff", "workspace", "HEAD~", "--fail-on-worse")[0] == 0
    assert cli("diff", "--fail-on-worse")[:2] == (
        0,
        "### HEAD → workspace: 2 same\n\nGit holds no cause.\n\n",
    )


def test_an_earlier_releases_revision_compares(repository, cli):
    earlier = json.loads((EARLIER / "metrics.json").read_text())
    old = earlier["methods"]["core"]["map"]
    repository(content({"core": {"map": shifted(CORE, old - 80)}, "retrain": {"map": CORE}}))
    earlier["methods"]["core"]["map"] -= 30
    earlier["certificate"]["verified"] = False
    repository(earlier)
    with_spread, without = (
        json.loads(cli("diff", "HEAD~2", new, "--json")[1]) for new in ("HEAD~", "HEAD")
    )
    assert with_spread["causes"] == ["Code: mome 0.2.0 or earlier → 0.3.0"]
    assert with_spread["metrics"]["methods.core.map"]["verdict"] == "worse"
    moved = {key: c["verdict"] for key, c in without["metrics"].items() if c["verdict"] != "same"}
    assert moved == {
        "methods.core.map": "unknown",
        "release.map": "unknown",
        "certificate.verified": "worse",
    }


@pytest.mark.parametrize(
    ("revision", "text", "code"),
    [
        ("nowhere", "{}", "unknown-revision"),
        ("HEAD", "<<<<<<< ours", "damaged-file"),
        ("HEAD", '{"version": 1, "methods": {"core": {"map": "high"}}}', "damaged-file"),
        ("HEAD", '{"version": 3}', "newer-format"),
        ("HEAD", None, "no-metrics"),
    ],
)
def test_bad_input_names_its_cause(repository, cli, tmp_path, revision, text, code):
    file = tmp_path / "a study/results/metrics.json"
    file.write_text(text) if text else file.unlink()
    status, _, error = cli("diff", revision)
    assert status == 2
    assert code in codes_in(error)


def printed(changes, folded=False):
    lines = Diff(("a", "b"), [], changes, []).markdown(folded).splitlines()
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if "| " in line]
    return {row[0]: row[1:] for row in rows if "." in row[0]}


@pytest.mark.parametrize("folded", [False, True])
def test_every_changed_number_is_shown_and_can_be_subtracted(folded):
    rng = np.random.default_rng(0)

    def rows(size):
        aucs = {f"auc_{number}": rng.uniform(0.4, 0.6, size) for number in range(60)}
        return aucs | {"map": rng.uniform(40, 60, size)}

    old, new = ({"core": rows(5), "retrain": rows(5), "ga": rows(1)} for _ in range(2))
    changes = judge(old, new)
    shown = printed(changes, folded)
    assert shown.keys() == changes.keys()
    assert float(shown["methods.core.map"][0]) == round(old["core"]["map"].mean(), 2)
    assert float(shown["release.map"][0]) == round(old["core"]["map"][0], 2)
    for key, (before, after, change, *_) in shown.items():
        assert Decimal(after) - Decimal(before) == Decimal(change) != 0, key
        assert changes[key].mean == pytest.approx(changes[key].new - changes[key].old, abs=1e-6)


@pytest.mark.parametrize("lists_runs", [True, False])
def test_the_same_runs_are_the_same_under_every_version_of_the_file(lists_runs):
    old = content({"core": {"map": [60, *CORE[1:]]}})
    new = old | {"version": 2, "methods": {"core": {"map": 52}}, "release": {"map": 60}}
    old = old if lists_runs else {key: old[key] for key in ("version", "study", "methods")}
    changes = judge_changes(Metrics(old, "old"), Metrics(new, "new"), False)
    assert {change.verdict for change in changes.values()} == {"same"}
    assert changes["methods.core.map"].old == (52 if lists_runs else 60)


def test_a_claims_new_verdict_is_shown_before_the_tables(repository, cli):
    for verdict in ("reproduced", "inconclusive"):
        repository(
            content({"core": {"map": CORE}}) | {"claims": {"rank_null": {"verdict": verdict}}}
        )
    first = next(line for line in cli("diff", "HEAD~")[1].splitlines() if "rank_null" in line)
    assert first == "- Claim `rank_null`: reproduced → **inconclusive**"


def test_a_ci_checkout_finds_the_branch_or_is_told_how_to_fetch_it(repository, cli, tmp_path):
    def git(*arguments, cwd=tmp_path):
        subprocess.run(["git", *arguments], cwd=cwd, check=True, capture_output=True)

    git("branch", "trunk")
    git("checkout", "-b", "change")
    repository(None, "core.recipe.steps=225")
    git("clone", "--depth=1", tmp_path.as_uri(), "clone")
    status, _, error = cli("diff", "trunk", cwd=tmp_path / "clone/a study")
    assert status == 2
    assert "shallow-clone" in codes_in(error)
    git(*shlex.split(error.split("`")[1])[1:], cwd=tmp_path / "clone")
    causes = json.loads(cli("diff", "trunk", "--json")[1])["causes"]
    assert causes == ["Settings: core.recipe.steps 900 → 225"]


def test_gits_reason_for_refusing_a_repository_is_passed_on(repository, cli, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    status, _, error = cli("diff")
    assert status == 2
    assert "no-repository" in codes_in(error)
    assert "safe.directory" in error


@pytest.mark.parametrize(
    ("changed", "core", "named"),
    [
        ((), CORE, "The same bytes:"),
        (("full", "core", "teachers"), CORE, "differs is teachers."),
        (("original", "roles"), CORE, "differs is split."),
        ((), shifted(CORE, 1), "differs is score"),
    ],
)
def test_a_published_run_is_compared_by_name_without_git(tmp_path, changed, core, named):
    later = ("core", "retrain", "full_cotrained", "full", "shadows", "others")
    for file, values, new in (
        ("runs/theirs.json", CORE, ()),
        ("results/metrics.json", core, changed),
    ):
        metrics = content({"core": {"map": values}}, new)
        metrics["basis"] |= {name: [name + "'" * (name in new)] for name in later}
        write_json(tmp_path / file, metrics)
    shutil.copy(EARLIER / "params.yaml", tmp_path)
    lines = diff(tmp_path, "theirs", "workspace", tmp_path / "runs").markdown().splitlines()
    assert named in lines[2]


def test_the_command_knows_the_published_runs(repository, cli):
    repository(content({"core": {"map": CORE}}))
    assert "differs is prepare" in json.loads(cli("diff", "mpdd", "--json")[1])["same_bytes"]
    assert "mpdd" in cli("diff", "nowhere")[2]
