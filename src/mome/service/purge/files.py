"""Listing a study's files, wherever links lead its own folders."""

from pathlib import Path

from mome.base.copies import RECORD_FOLDERS
from mome.base.files import Json, real_path
from mome.base.layout import RESULTS
from mome.base.places import enclosing_study, is_study
from mome.engine import running
from mome.engine.shared_store import STORES_USED
from mome.service import ledger
from mome.service.kept_releases import is_kept
from mome.service.purge.reach import walk
from mome.service.purge.written import PRIVATE, JobFiles
from mome.study.provenance import read_mome_header
from mome.study.study import Study

BUILT = (RESULTS, "logs", *PRIVATE)
"""The study writes these folders."""

_NOT_DATA = (
    *(".git", ledger.FOLDER, ledger.MARKER, ".mome/replaced", running.GATE),
    *(STORES_USED, *RECORD_FOLDERS),
)
_DESCRIBED = (".csv", ".pack", ".safetensors")


class StudyFiles:
    """Each file keeps the path by which the study knows it, even if it lies behind a link.

    A link is followed only if it stands for one of the study's own folders, such as `results/`.
    DVC's caches are left out, since `dvc_cache` lists them.
    """

    def __init__(self, study: Study, caches: list[Path]) -> None:
        self.root, self._caches = study.root, caches
        self._jobs = JobFiles(study)
        self.regular: list[Path] = []  # including the outputs that are links to files
        self.links: list[Path] = []  # every other link that was not followed
        self.other_studies: list[Path] = []
        self.unreachable: dict[Path, str] = {}  # the study's folders that could not be listed
        self.outside: set[Path] = set()  # the files that really lie outside the study's folder
        self._followed: dict[Path, Path] = {}  # each link that was followed, and its target
        self._add(self.root)
        # A folder that is linked within the study has been listed twice.
        for link, target in self._followed.items():
            if target.is_relative_to(self.root) and not link.is_relative_to(target):
                self.regular = [file for file in self.regular if not file.is_relative_to(target)]
        self.headers: dict[Path, Json] = {
            file: header
            for file in (*self.regular, *self.links)
            if self.within(file, *BUILT) or file.suffix in _DESCRIBED
            if (header := read_mome_header(file))
        }
        self._jobs.read_records(self.headers)
        outputs = [link for link in self.links if link.is_file() and self.is_ours(link)]
        self.regular += outputs
        self.links = sorted(set(self.links) - set(outputs))
        for link in self.links:
            self.headers.pop(link, None)

    def _add(self, folder: Path) -> None:
        is_outside = not real_path(folder).is_relative_to(self.root)
        for path in walk(folder, self._is_skipped):
            if is_outside:
                self.outside.add(path)
            if not path.is_symlink():
                self.regular += [path] if path.is_file() else []
            elif path.is_file() or not self._jobs.is_own_folder(self.name(path)):
                self.links.append(path)
            elif not (target := real_path(path)).is_dir():
                self.unreachable[path] = f"leads to {target}, which is missing. Mount or unlink it"
            elif other := self.other_study_around(target):
                self.unreachable[path] = f"leads into the study {other}. Purge that, and unlink it"
            elif target != self.root and target not in self._followed.values():
                self._followed[path] = target
                self._add(path)

    def _is_skipped(self, path: Path) -> bool:
        if self.name(path) in _NOT_DATA:
            return True
        if not path.is_dir():
            return False
        if real_path(path) in self._caches or (path / "pyvenv.cfg").is_file():
            return True
        if is_nested := is_study(path) and not path.is_symlink():
            self.other_studies.append(path)
        return is_nested

    def other_study_around(self, path: Path) -> Path | None:
        """Return the study that a path is in, unless that is this one or holds this one."""
        study = enclosing_study(path)
        return study if study and not self.root.is_relative_to(study) else None

    def name(self, file: Path) -> str:
        return file.as_posix().removeprefix(f"{self.root.as_posix()}/")

    def within(self, file: Path, *folders: str) -> bool:
        return f"{self.name(file)}/".startswith(tuple(f"{folder}/" for folder in folders))

    def is_ours(self, file: Path) -> bool:
        """Return whether a job or an engine wrote this file, or it is part of a kept release."""
        name, has_header = self.name(file), file in self.headers
        return is_kept(name) or self._jobs.wrote(file, name, has_header, file in self.outside)
