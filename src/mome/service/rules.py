"""Every command that uses a release or writes personal data follows the rules of its studies.

A study's request is recorded before anything acts on it. A withdrawn release is refused, and so is
one about which the study cannot tell. Each output is recorded, and kept out of git.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mome.base.copies import CopyKind, record_copy
from mome.base.drafts import drafting, ignore_in_git, is_beside_study, refuse_tracked
from mome.base.errors import InputError
from mome.base.files import real_path
from mome.base.places import enclosing_study
from mome.service.kept_releases import SHORT
from mome.service.ledger import FILE, Ledger
from mome.service.recording import ledger_with_request, record_request
from mome.service.releases import has_built, require_not_withdrawn
from mome.study.study import Study

_NOT_FOR_GIT = ("gallery", "bundle")


def study_holding(path: Path) -> Path | None:
    """Return the study that a path is in, even if the path leads out of it through a link."""
    written = Path(os.path.normpath(path.absolute()))
    return next(filter(None, map(enclosing_study, (path, *written.parents))), None)


def open_for_rules(root: Path) -> Study:
    """Open a study for its request and data alone, which works before `mome upgrade` too."""
    return Study(root, read_only=True, data_only=True)


def current_ledger(study: Study) -> Ledger:
    """Record the study's request, and return its ledger. An auditor may only be able to read it."""
    return (record_request if os.access(study.home, os.W_OK) else ledger_with_request)(study)


class StudyRules:
    """These are the rules of the studies that hold some paths, or that built a model.

    If no study holds any of the paths, the study around the working folder applies. `ledger` names
    one more ledger, which may be a copy that has left its study.
    """

    def __init__(self, digest: str | None, *paths: Path | None, ledger: Path | None = None) -> None:
        self._digest, given = digest, [path for path in paths if path]
        if ledger and not ledger.is_file():
            raise InputError(f"--ledger: there is no file {ledger}. Name a {FILE}.", "no-ledger")
        studies = list(filter(None, map(study_holding, given)))
        self._ledger_copy = ledger
        if (
            ledger
            and (home := study_holding(ledger))
            and real_path(home / FILE) == real_path(ledger)
        ):
            studies, self._ledger_copy = [*studies, home], None
        if (here := enclosing_study(Path.cwd())) and (
            not (studies or ledger) or has_built(here, digest)
        ):
            studies.append(here)
        self.studies = list(dict.fromkeys(studies))
        if not (studies or ledger):  # a deployment may keep a copy of the ledger beside its files
            nearby = [*(folder for path in given for folder in real_path(path).parents[:2]), Path()]
            self._ledger_copy = next(filter(Path.is_file, (f / FILE for f in nearby)), None)

    @property
    def knows_a_ledger(self) -> bool:
        return bool(self.studies or self._ledger_copy)

    def ledgers(self, *, allow_withdrawn: bool = False) -> list[Ledger]:
        """Record each study's request, refuse a withdrawn model, and return every ledger.

        Everything is read again at each call, so a request that has just arrived is not missed.
        """
        return [
            *(self._checked(study, allow_withdrawn) for study in self.studies),
            *self._checked_copy(allow_withdrawn),
        ]

    def refuse_withdrawn(self) -> None:
        """Do the same, but read only the studies that built the model."""
        for study in self.studies:
            if has_built(study, self._digest):
                self._checked(study, allow_withdrawn=False)
        self._checked_copy(allow_withdrawn=False)

    def _checked(self, root: Path, allow_withdrawn: bool) -> Ledger:
        digest = self._digest if not allow_withdrawn and has_built(root, self._digest) else None
        try:
            ledger = current_ledger(study := open_for_rules(root))
        except InputError as error:
            question = f"whether release {digest[:SHORT]} is withdrawn" if digest else "who asked"
            refusal = InputError(f"cannot tell {question}: {error}", "cannot-tell")
            refusal.codes += error.codes
            raise refusal from None
        if digest:
            require_not_withdrawn(study, ledger, digest)
        return ledger

    def _checked_copy(self, allow_withdrawn: bool) -> list[Ledger]:
        if self._ledger_copy is None:
            return []
        ledger = Ledger.read(self._ledger_copy)
        release = ledger.release(self._digest or "")
        if release and release.withdrawn and not allow_withdrawn:
            raise InputError(
                f"release {release.digest[:SHORT]} is withdrawn, according to {self._ledger_copy}. "
                "Use a newer release from its study.",
                "withdrawn-release",
            )
        return [ledger]

    def check_output(self, kind: CopyKind, path: Path) -> None:
        """Refuse, before any work is done, an output that git would commit."""
        if kind in _NOT_FOR_GIT and is_beside_study(path, self.studies):
            refuse_tracked(path)

    def record_output(self, kind: CopyKind, path: Path) -> None:
        """Tell the studies about an output that is about to be written, and hide it from git."""
        record_copy(self.studies, kind, path)
        if kind in _NOT_FOR_GIT and is_beside_study(path, self.studies):
            ignore_in_git(path)

    @contextmanager
    def publishing(self, kind: CopyKind, path: Path) -> Iterator[Path]:
        """Yield a draft of an output. It is published only if the model is still not withdrawn."""
        self.check_output(kind, path)
        with drafting(path, self.studies) as draft:
            yield draft
            self.refuse_withdrawn()
            self.record_output(kind, path)
