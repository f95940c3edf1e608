"""Finding every file of a study that depends on forgotten data, or cannot be shown not to."""

import filecmp
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from mome.base.files import Json, digest_file, real_path
from mome.base.layout import DIGESTS_FOLDER, RELEASE, RESULTS, retain_list
from mome.base.places import is_study
from mome.certify.evidence import Evidence
from mome.datasets.exposure import Exposure
from mome.datasets.walk import is_image
from mome.engine import running
from mome.service import ledger
from mome.service.forgetting import ledger_of, request_of
from mome.service.kept_releases import is_kept
from mome.service.purge import dvc
from mome.service.purge.journal import SOURCES, Journal
from mome.service.purge.lineage import Lineage, cited_by, read_lists
from mome.service.purge.reach import walk
from mome.service.purge.sources import sources_of
from mome.service.purge.subjects import Subjects
from mome.service.purge.user_files import embeddings_problem, head_problem, is_export_of
from mome.service.purge.written import PRIVATE, JobFiles
from mome.study.preview import SHEETS
from mome.study.provenance import own_header
from mome.study.study import Study

STORE, LISTS = ".mome/store", ".mome/lists"
BUILT = (RESULTS, "logs", *PRIVATE)
"""The study writes these folders."""

_PUBLISHED = tuple(
    f"{RESULTS}/{n}" for n in ("tables", "figures", "plots", "report.html", "metrics.json")
)
_NOT_DATA = (".git", ledger.FOLDER, ledger.MARKER, ".mome/replaced", running.GATE)
_DESCRIBED = (".csv", ".pack", ".safetensors")
_GROUPS = {
    "logs": "logs",
    dvc.RUNS: "DVC's run cache",
    dvc.CACHE: "DVC's cache",
    ".mome/checkpoints": "checkpoints",
    LISTS: "lists of images",
    SHEETS: "contact sheets",
}
_BESIDE_WEIGHTS = ("model.json", "certificate.json", "signature.json")
_BUNDLE_PARTS = (
    *("bundle.json", "retain.csv", "README.md", "requirements.txt", "start.safetensors"),
    "core.safetensors",  # an earlier link's
    *(f"release/{name}" for name in ("core.safetensors", *_BESIDE_WEIGHTS)),
)
_NOT_OURS = "is among the study's files, but no stage wrote it"
_FRAME = "is a frame that shows them; delete it, since the others' crops no longer need it"
_RECORDS = "the engines' records, and digests"
_BY_FORMAT = {
    "mome-pack": "packs",
    "mome-list": "lists of images",
    "mome-payload": "payloads",
    "mome-scores": "scores",
    "mome-release": "releases",
    "mome-certificate": "releases",
}


def _is_copy(file: Path, by_size: Mapping[int, list[Path]]) -> bool:
    alike = by_size.get(file.stat().st_size, [])
    return any(filecmp.cmp(file, other, shallow=False) for other in alike)


class Inventory:
    """Sorts a study's files by what a purge does with them. Taking one changes nothing."""

    def __init__(self, study: Study) -> None:
        self.study, self._root = study, study.root
        self.built: dict[Path, str] = {}  # what a purge removes, and the group of each
        self.published: list[Path] = []  # aggregates, which it keeps
        self.yours: dict[Path, str] = {}  # what it leaves for the user, and why
        self.links: list[Path] = []  # out of the study, from its built folders
        self.withdraw: dict[str, Exposure] = {}  # by the release's digest
        self.needed_lists: set[str] = set()  # behind what stays
        self._clean: dict[int, list[Path]] = defaultdict(list)  # by size

        paths = list(walk(self._root, self._is_apart))
        files = [file for file in paths if not file.is_symlink() and file.is_file()]
        described = [f for f in files if self._within(f, *BUILT) or f.suffix in _DESCRIBED]
        described += self._root.glob(retain_list("*"))  # even behind a link
        self._headers = {file: header for file in described if (header := own_header(file))}
        self._written = JobFiles(study, self._headers)
        self.lists = read_lists(self._headers.items())
        self.subjects = Subjects(study, self.lists)
        self.lineage = Lineage(self.lists, self.subjects.covers)

        inputs = {real_path(study.image_root / image.path) for image in self.subjects.listed}
        inputs |= {real_path(path) for path in self.files_naming_people}
        files = [file for file in files if file not in inputs]
        self.loose = [f for f in files if is_image(f.name) and f not in self._written]
        self.sources = sources_of(study, self.subjects, self.loose)
        self.yours |= dict.fromkeys(sorted(self.sources.frames), _FRAME)
        if name := study.settings.original.checkpoint:
            self.yours[study.path(name)] = "is the Original that you imported, and knows everyone"
        self._find_releases()
        self._find_bundles()
        files = [file for file in files if file not in self.built]
        self._take_store([file for file in files if self._within(file, STORE)])
        self._take_rest([file for file in files if not self._within(file, STORE, dvc.CACHE)])
        self._take_dvc([file for file in files if self._within(file, dvc.CACHE)])
        self._take_links(link for link in paths if link.is_symlink() and self._within(link, *BUILT))
        self._take_unfinished()

    def _within(self, file: Path, *folders: str) -> bool:
        name = self.name(file)
        return any(name == folder or name.startswith(f"{folder}/") for folder in folders)

    def name(self, file: Path) -> str:
        return file.as_posix().removeprefix(f"{self._root.as_posix()}/")

    def _is_apart(self, path: Path) -> bool:
        if self.name(path) in _NOT_DATA or (path / "pyvenv.cfg").is_file():
            return True
        if nested := is_study(path):
            self.yours[path] = "is another study; purge it from inside"
        return nested

    @property
    def files_naming_people(self) -> list[Path]:
        """These are the user's own files that list the forgotten people."""
        study, data = self.study, self.study.settings.data
        files = [request_of(study), study.path(data.root)]
        files += [self._root / "params.yaml"] if study.settings.split.absent else []
        return [file for file in files if file and file.is_file()]

    @property
    def current_release(self) -> str | None:
        """This is the digest of `results/release`, if that release may stay."""
        header = own_header(self._root / RELEASE / "core.safetensors")
        clean = not self.lineage.of_file(header)
        return header["described"]["digest"] if header and clean else None

    def _find_releases(self) -> None:
        recorded = ledger_of(self.study).content.releases
        self.releases = lists = {record.digest: record.data for record in recorded if record.data}
        for file, header in self._headers.items():
            ours = self._within(file, *BUILT) or self.lineage.of_file(header).answer == "yes"
            if header["format"] == "mome-release" and "described" in header and ours:
                lists[header["described"]["digest"]] = header["data"]
        for digest, data in sorted(lists.items()):
            if not (exposure := self.lineage.of_lists(data)):
                self.needed_lists.update(data)
            else:
                self.withdraw[digest] = exposure
        self._withdrawn = {*self.withdraw, *(r.digest for r in recorded if not r.data)}

    def _keep(self, file: Path) -> None:
        self._clean[file.stat().st_size].append(file)
        if header := self._headers.get(file):
            self.needed_lists |= cited_by(header)

    def _is_clean(self, file: Path) -> bool:
        """Judge a file by its header or, failing that, by whether it is a copy of a clean one."""
        exposure = self.lineage.of_file(self._headers.get(file))
        return _is_copy(file, self._clean) if exposure.answer == "unknown" else not exposure

    def _group(self, file: Path, stage: str) -> str:
        header: Json = self._headers.get(file, {})
        if header.get("format") == "mome-model":
            return f"models: {stage}"
        return _BY_FORMAT.get(header.get("format", ""), "other results")

    def _take_store(self, files: list[Path]) -> None:
        for file in files:
            stage, entry, *inside = (*file.relative_to(self._root / STORE).parts, "")[:3]
            record = self._headers.get(self._root / STORE / stage / entry / "record.json")
            if not self.lineage.of_file(record):
                self._keep(file)
            else:
                is_output = inside not in ([], [""], ["record.json"])
                self.built[file] = self._group(file, stage) if is_output else _RECORDS

    def _take_rest(self, files: list[Path]) -> None:
        for file in files:
            weights = self._headers.get(file.with_name("core.safetensors"), {})
            # A release's other files are as clean as its weights.
            described = file.name in _BESIDE_WEIGHTS and "described" in weights
            exposure = self.lineage.of_file(weights if described else self._headers.get(file))
            published = self._within(file, *_PUBLISHED) and exposure.answer == "unknown"
            if is_kept(self.name(file)):
                self._take_kept(file, exposure)
            elif file not in self._written and not published:
                self._take_stray(file, exposure)
            elif not self._within(file, RESULTS, LISTS) or self._within(file, DIGESTS_FOLDER):
                groups = (group for place, group in _GROUPS.items() if self._within(file, place))
                self.built[file] = next(groups, _RECORDS)
            elif not exposure or self._is_clean(file):
                self._keep(file)
            elif published:
                self.published.append(file)
            else:
                self.built[file] = self._group(file, self.name(file).split("/")[1])

    def _take_kept(self, file: Path, exposure: Exposure) -> None:
        if not exposure:
            self._keep(file)
        else:
            self.built[file] = "lists of images" if file.suffix == ".csv" else "releases"

    def _take_stray(self, file: Path, exposure: Exposure) -> None:
        """Sort a file that no job wrote there. Only a copy of this study's own work is removed."""
        kind = self._headers.get(file, {}).get("format")
        if exposure.answer == "yes":
            self.built[file] = "copies"
        elif not exposure:
            self._keep(file)
        elif kind == "mome-head-state":
            if problem := head_problem(file, self.subjects, self._withdrawn):
                self.yours[file.parent.parent] = problem
        elif kind and kind != "mome-head":
            self.yours[file] = "was made by mome, from images that this study has no list of"
        elif file.suffix == ".onnx" and is_export_of(file, self._withdrawn):
            self.built[file] = "releases"
        elif file.suffix == ".npz" and (
            problem := embeddings_problem(file, self.subjects, self._withdrawn)
        ):
            self.yours[file] = problem
        elif self._within(file, *BUILT, *self._bundles) and file not in self.sources.files:
            self.yours[file] = _NOT_OURS

    def _find_bundles(self) -> None:
        """A bundle is judged by its release too, since its lists may have pseudonyms."""
        self._bundles: list[str] = []
        marks = ("bundle.json", "release/core.safetensors")
        folders = {file.parent for file in self._headers if file.name == "retain.csv"}
        for folder in sorted(f for f in folders if any((f / mark).is_file() for mark in marks)):
            places = [folder, *folder.glob("links/*")]
            lists = [self._headers.get(place / "retain.csv") for place in places]
            headers = [*lists, self._headers.get(folder / marks[1])]
            if all(self.lineage.of_file(header).answer != "yes" for header in headers):
                continue
            parts = {place / part for place in places for part in _BUNDLE_PARTS}
            for place, header in zip(places, lists, strict=True):
                listed = self.lists.get(header["data"][0], []) if header else []
                parts.update(map(Evidence.in_bundle(place).file, listed))
            self.built |= {part: "bundles" for part in walk(folder) if part in parts}
            self._bundles.append(self.name(folder))

    def _take_dvc(self, files: list[Path]) -> None:
        """Sort DVC's cache. Of what `dvc add` put there, only the forgotten photos are removed."""
        runs = [file for file in files if self._within(file, dvc.RUNS)]
        objects, lock = sorted(set(files) - set(runs)), self._root / dvc.LOCK
        outputs = dvc.outputs_among(objects, [*runs, lock])
        others = {i.sha256 for i in self.subjects.listed if not self.subjects.covers(i)}
        doomed = defaultdict(list)
        for file in self.built:
            doomed[file.stat().st_size].append(file)

        def may_stay(file: Path) -> bool:
            if self._is_clean(file):
                return True
            if file in self._headers or self.subjects.has_digest(digest := digest_file(file)):
                return False
            if digest in others:
                return True
            if dvc.md5_of(file) in outputs or _is_copy(file, doomed):
                return False
            self.yours[file] = _NOT_OURS
            return True

        staying = dvc.clean_objects(objects, may_stay)
        self.built |= dict.fromkeys(runs, _GROUPS[dvc.RUNS])
        for file in objects:
            if dvc.md5_of(file) in staying:
                self._keep(file)
            else:
                self.built[file] = _GROUPS[dvc.CACHE]
        self.lock = dvc.cleaned_lock(lock, staying) if lock.is_file() else None

    def _take_links(self, links: Iterable[Path]) -> None:
        """Sort the links in the built folders. DVC may link an output to its cache."""
        for link in links:
            if not (target := real_path(link)).is_relative_to(self._root):
                self.links.append(link)
            elif link not in self._written and not self._within(target, dvc.CACHE):
                self.yours[link] = _NOT_OURS
            elif target in self.built or not target.exists():
                self.built[link] = self.built.get(target, _RECORDS)

    def _take_unfinished(self) -> None:
        """What an interrupted purge had yet to remove may no longer be recognisable."""
        self.unfinished = Journal.read(self._root)
        for file, group in self.unfinished.remaining().items():
            if group != SOURCES:  # those are found afresh, since someone may have left the ledger
                self.yours.pop(file, None)
                self.built[file] = group

    @property
    def unreachable(self) -> list[str]:
        """These places are beyond a purge. The text names nobody, so a receipt may hold it."""
        out = len(self.sources.beyond)
        return [
            *(f"{self.name(link)}, a link out of the study" for link in self.links),
            *([f"source images behind {out} links out of the study"] if out else []),
            *(["the source images, which could not be listed"] if self.subjects.unlisted else []),
            *dvc.elsewhere(self._root),
            "git history, which holds every dvc.lock and metrics.json that was committed",
            "backups, snapshots, the trash, and the disk's free blocks",
            "releases, bundles, exports and embeddings that are kept outside the study",
        ]
