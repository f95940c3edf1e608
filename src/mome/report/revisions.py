"""Reads a study as git holds it at some revision, and finds what differs between two."""

import json
import os
import posixpath
import subprocess
from pathlib import Path

from mome.base.errors import InputError, format_list
from mome.base.files import Json, decode_text, read_text
from mome.base.formats import damaged_file_error
from mome.base.layout import MANIFEST, METRICS
from mome.config.schema import Settings
from mome.config.validation import validate
from mome.config.values import flattened, parse_yaml
from mome.report.metrics import Metrics

WORKSPACE = "workspace"

_NO_CAUSE = ("results", "docs", "tests", "benchmarks", "ledger")
_CODE = (".py", ".smk", ".toml", "Snakefile", "dvc.yaml", "requirements.txt")


_STAGES = {
    "images": "prepare (the images or their labels)",
    "roles": "split",
    "teachers": "teachers",
    "core": "core",
    "references": "references",
    "retrain": "references (Retrain)",
    "original": "original",
    "full_cotrained": "cotrain",
    "full": "consolidate",
    "shadows": "shadows",
    "others": "baselines, the matched retrain or a further seed",
}
"""The stage behind each digest in a `metrics.json`. Each comes after those that it depends on."""


def _run_git(study: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(["git", *arguments], cwd=study, capture_output=True)
    except FileNotFoundError:
        raise InputError("`mome diff` reads revisions with git. Install git.", "no-git") from None


def _git(study: Path, *arguments: str) -> bytes | None:
    done = _run_git(study, *arguments)
    return None if done.returncode else done.stdout


class Revision:
    """A study at anything that git can name, at a DVC experiment, or in the `workspace`.

    A name that git does not know may be a run in the folder `published`, which has only metrics.
    """

    def __init__(self, study: Path, name: str, published: Path | None = None) -> None:
        self.study, self.name = study, name
        runs = {file.stem: file for file in published.glob("*.json")} if published else {}
        self.commit = None if name == WORKSPACE else self._find_commit()
        self.is_published = name != WORKSPACE and not self.commit
        if self.is_published and name not in runs:
            raise self._not_found(sorted(runs))
        if (text := read_text(runs[name]) if self.is_published else self.text(METRICS)) is None:
            remedy = "Commit it with each build" if self.commit else "Build a study's tables here"
            raise InputError(f"{name} has no {METRICS}. {remedy}.", "no-metrics")
        try:
            content = json.loads(text)
        except ValueError as error:
            raise damaged_file_error(Path(f"{name}:{METRICS}"), str(error)) from None
        self.metrics = Metrics(content, f"{name}:{METRICS}")
        self.params = parse_yaml(self.text("params.yaml") or "", f"{name}:params.yaml")
        if not isinstance(self.params, dict) and not self.is_published:
            raise InputError(
                f"{name} has no settings in params.yaml. Commit it with the metrics.", "no-params"
            )

    def _find_commit(self) -> str | None:
        """Try the name itself, then a DVC experiment, and then a remote's branch."""
        patterns = (
            f"refs/{kind}/{self.name}" for kind in ("exps/*/*", "remotes/origin", "remotes/*")
        )
        lookups = [
            ("rev-parse", "--verify", "--end-of-options", f"{self.name}^{{commit}}"),
            *(("for-each-ref", "--format=%(objectname)", pattern) for pattern in patterns),
        ]
        for lookup in lookups:
            if len(commits := set((_git(self.study, *lookup) or b"").split())) == 1:
                return commits.pop().decode()
        return None

    def _not_found(self, runs: list[str]) -> InputError:
        shallow = _run_git(self.study, "rev-parse", "--is-shallow-repository")
        if shallow.returncode:  # git's own words name the cause, such as another user's checkout
            cause = " ".join(os.fsdecode(shallow.stderr).split())
            return InputError(
                f"git cannot read a repository at {self.study}: {cause}", "no-repository"
            )
        if shallow.stdout.strip() == b"true":
            return InputError(
                f"this is a shallow clone, and it does not hold {self.name}. Fetch it with `git "
                "fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`, or in GitHub "
                "Actions give the checkout `fetch-depth: 0`.",
                "shallow-clone",
            )
        others = f" The published runs are {', '.join(runs)}." if runs else ""
        return InputError(
            f"git has no single revision called {self.name}. `git log` lists the commits, and `git "
            f"fetch origin BRANCH:BRANCH` gets a branch that this clone lacks.{others}",
            "unknown-revision",
        )

    def text(self, file: str) -> str | None:
        if self.is_published:
            return None
        if self.commit is None:
            return read_text(self.study / file) if (self.study / file).is_file() else None
        raw = _git(self.study, "show", f"{self.commit}:./{file}")
        return None if raw is None else decode_text(raw, f"{self.name}:{file}")

    def locked(self, path: str) -> str | None:
        """Return the digest that `dvc.lock` records for an output."""
        stages = (parse_yaml(self.text("dvc.lock") or "{}", "dvc.lock") or {}).get("stages", {})
        outputs = (out for stage in stages.values() for out in stage.get("outs", []))
        return next((out.get("md5") for out in outputs if out["path"] == path), None)


def _settings(params: Json) -> Json:
    """Flatten the settings with their defaults, so that writing a default out is no change."""
    ours = {key: value for key, value in params.items() if key in Settings.model_fields}
    whole = params | validate(Settings, ours, "params.yaml").model_dump()
    swept = whole.pop("core_sweep")
    if seeds := whole["repeats"].pop("original"):
        swept["original.seed"] = [whole["original"]["seed"], *seeds]
    values = flattened(whole) | swept
    return {key: value for key, value in values.items() if not key.endswith(".source_digest")}


def changed_settings(old: Revision, new: Revision) -> dict[str, tuple[str, str]]:
    """Return the old and the new value of each changed setting, by its dotted key."""
    if old.is_published or new.is_published:
        return {}
    try:
        before, after = _settings(old.params), _settings(new.params)
    except InputError:  # as from a later release
        before, after = flattened(old.params), flattened(new.params)

    def shown(values: Json, key: str) -> str:
        return (
            json.dumps(values[key], ensure_ascii=False, default=str) if key in values else "unset"
        )

    def is_filled(key: str) -> bool:
        """Return whether this is an empty section that has keys in the other revision."""
        return any(other.startswith(f"{key}.") for other in before | after)

    keys = (
        k for k in before | after if before.get(k, ...) != after.get(k, ...) and not is_filled(k)
    )
    return {key: (shown(before, key), shown(after, key)) for key in keys}


def _changed_files(old: Revision, new: Revision) -> list[str]:
    commits = [revision.commit for revision in (old, new) if revision.commit]
    if not commits or old.is_published or new.is_published:
        return []
    listings = [["diff", "--name-only", "--no-relative", "-z", *commits, "--"]]
    if len(commits) == 1:
        listings.append(["ls-files", "--others", "--exclude-standard", "--full-name", "-z", ":/"])
    listed = b"".join(_git(old.study, *listing) or b"" for listing in listings)
    here = os.fsdecode(_git(old.study, "rev-parse", "--show-prefix") or b"").rstrip("\n")
    files = (
        posixpath.relpath(f"/{os.fsdecode(name)}", f"/{here}")
        for name in listed.split(b"\0")
        if name
    )
    return [file for file in files if file.partition("/")[0] not in _NO_CAUSE]


def causes_of(old: Revision, new: Revision) -> list[str]:
    """List the changes of settings, then of data, then of code."""

    def differ(name: str) -> bool:
        before, after = (revision.metrics.basis.get(name) for revision in (old, new))
        return bool(before and after and set(before) != set(after))

    settings = changed_settings(old, new)
    causes = [f"Settings: {key} {before} → {after}" for key, (before, after) in settings.items()]
    if old.metrics.basis and new.metrics.basis:
        other_images = differ("images")
    else:
        locks = [revision.locked(MANIFEST) for revision in (old, new)]
        other_images = all(locks) and locks[0] != locks[1]
    if other_images:
        causes.append("Data: the images, or their labels, differ")
    elif differ("roles") and not any(key.startswith("split.") for key in settings):
        why = "the split, the request" if old.is_published or new.is_published else "the request"
        causes.append(f"Data: other images are forgotten, so {why} or the ledger differs")
    if code := [file for file in _changed_files(old, new) if file.endswith(_CODE)]:
        causes.append(f"Code: {format_list(code, 8)}")
    versions = [
        revision.metrics.basis.get("mome", ["0.2.0 or earlier"])[0] for revision in (old, new)
    ]
    if versions[0] != versions[1]:
        causes.append(f"Code: mome {' → '.join(versions)}")
    return causes


def first_difference(old: Metrics, new: Metrics, same_metrics: bool) -> str:
    """Say in one line whether two runs gave the same bytes and, if not, where they first differ."""
    recorded = [key for key in _STAGES if key in old.basis and key in new.basis]
    for key in recorded:
        if old.basis[key] != new.basis[key]:
            return f"Not the same bytes. The first stage that differs is {_STAGES[key]}."
    if len(recorded) < len(_STAGES):
        stages = ", ".join(_STAGES[key].split()[0] for key in recorded) or "no stage"
        return f"The same bytes as far as both runs record them, which is for {stages}."
    if not same_metrics:
        return (
            "Not the same bytes. The models are, so the first stage that differs is score or later."
        )
    return "The same bytes: the data, every model and every metric agree."
