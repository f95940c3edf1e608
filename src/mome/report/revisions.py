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


def _git(study: Path, *arguments: str) -> bytes | None:
    try:
        done = subprocess.run(["git", *arguments], cwd=study, capture_output=True)
    except FileNotFoundError:
        raise InputError("`mome diff` reads revisions with git. Install git.") from None
    return None if done.returncode else done.stdout


class Revision:
    """A study at anything that git can name, at a DVC experiment, or in the `workspace`."""

    def __init__(self, study: Path, name: str) -> None:
        self.study, self.name = study, name
        self.commit = None if name == WORKSPACE else self._resolved()
        if (text := self.text(METRICS)) is None:
            remedy = "Commit it with each build" if self.commit else "Build a study's tables here"
            raise InputError(f"{name} has no {METRICS}. {remedy}.")
        try:
            self.metrics = Metrics(json.loads(text), f"{name}:{METRICS}")
        except ValueError as error:
            raise damaged_file_error(Path(f"{name}:{METRICS}"), str(error)) from None
        self.params = parse_yaml(self.text("params.yaml") or "", f"{name}:params.yaml")
        if not isinstance(self.params, dict):
            raise InputError(f"{name} has no settings in params.yaml. Commit it with the metrics.")

    def _resolved(self) -> str:
        if _git(self.study, "rev-parse") is None:
            raise InputError(f"{self.study} is in no git repository. Run this in a study that is.")
        listed = _git(
            self.study, "rev-parse", "--verify", "--end-of-options", f"{self.name}^{{commit}}"
        ) or _git(
            self.study, "for-each-ref", "--format=%(objectname)", f"refs/exps/*/*/{self.name}"
        )
        if len(commits := (listed or b"").split()) != 1:
            raise InputError(f"git has no one revision {self.name}. `git log` lists the commits.")
        return commits[0].decode()

    def text(self, file: str) -> str | None:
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
    return flattened(whole) | swept


def changed_settings(old: Revision, new: Revision) -> dict[str, tuple[str, str]]:
    """Return the old and the new value of each changed setting, by its dotted key."""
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
    if not commits:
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
        causes.append("Data: other images are forgotten, so the request or the ledger differs")
    if code := [file for file in _changed_files(old, new) if file.endswith(_CODE)]:
        causes.append(f"Code: {format_list(code, 8)}")
    versions = [
        revision.metrics.basis.get("mome", ["0.2.0 or earlier"])[0] for revision in (old, new)
    ]
    if versions[0] != versions[1]:
        causes.append(f"Code: mome {' → '.join(versions)}")
    return causes
