"""Finding every file of a study that depends on forgotten data, or cannot be shown not to."""

from collections.abc import Collection
from pathlib import Path

from mome.base.copies import recorded_copies
from mome.base.files import Json, digest_file, real_path
from mome.base.layout import DIGESTS_FOLDER, RELEASE, RESULTS
from mome.datasets.exposure import Exposure
from mome.datasets.walk import is_image
from mome.service.forgetting import request_of
from mome.service.kept_releases import SHORT, WEIGHTS, identify_release, is_kept
from mome.service.ledger_file import LedgerEntry
from mome.service.purge import dvc
from mome.service.purge.dvc_cache import DvcCache, cache_folders, cache_holding
from mome.service.purge.files import BUILT, StudyFiles
from mome.service.purge.findings import NOT_OURS, Findings, Trace
from mome.service.purge.journal import SOURCES, Journal
from mome.service.purge.lineage import read_lists
from mome.service.purge.reach import walk
from mome.service.purge.shared import sort_leftovers, sort_shared_stores
from mome.service.purge.sources import sources_of
from mome.service.purge.subjects import Subjects
from mome.service.purge.user_files import RELEASE_PARTS, UserFiles
from mome.study.preview import SHEETS
from mome.study.study import Study

STORE, LISTS = ".mome/store", ".mome/lists"
COPIES = "copies"

_PUBLISHED = tuple(
    f"{RESULTS}/{name}" for name in ("tables", "figures", "plots", "report.html", "metrics.json")
)
_RECORDS = "the engines' records, and digests"
_BY_PLACE = {
    "logs": "logs",
    ".mome/checkpoints": "checkpoints",
    LISTS: "lists of images",
    SHEETS: "contact sheets",
}
_BY_FORMAT = {
    "mome-pack": "packs",
    "mome-list": "lists of images",
    "mome-payload": "payloads",
    "mome-scores": "scores",
    "mome-release": "releases",
    "mome-certificate": "releases",
}


class Inventory(Findings):
    """Sorts a study's files by what a purge does with them. Taking one changes nothing."""

    def __init__(self, study: Study, only: Collection[LedgerEntry] | None = None) -> None:
        """With `only`, it acts as if those entries of the ledger were the only requests."""
        self.study, root = study, study.root
        self.recorded = recorded_copies(root)
        folders = cache_folders(root, self.recorded)
        files = StudyFiles(study, folders)
        linked = (cache_holding(file) for file in files.regular if file.is_symlink())
        caches = [DvcCache(folder, root) for folder in sorted({*folders, *filter(None, linked)})]
        # What lies beside the study's files, behind a link, may be another study's.
        ours = {
            f: h for f, h in files.headers.items() if f not in files.outside or files.is_ours(f)
        }
        for cache in (cache for cache in caches if not cache.is_shared):
            ours |= cache.headers
        lists = read_lists(ours.items())
        subjects = Subjects(study, lists)
        super().__init__(files, lists, subjects if only is None else subjects.only(only))
        self.published: list[Path] = []  # the aggregates, which a purge keeps
        self.links: list[Path] = []  # the user's links out of the built folders
        self.withdraw: dict[str, Exposure] = {}  # by the release's digest
        self._find_releases(ours, only)

        inputs = {real_path(study.image_root / image.path) for image in subjects.listed}
        inputs |= set(map(real_path, self.files_naming_people))
        rest = [file for file in files.regular if self._real(file) not in inputs]
        strays = {file for file in rest if not files.is_ours(file)}
        user_files = UserFiles(self, self._release_digests, self._withdrawn)
        user_files.sort(self.recorded, strays - files.outside)
        rest = [f for f in rest if self._real(f) not in user_files.sorted and f not in self.built]
        self._find_sources([file for file in rest if file in strays and is_image(file.name)])
        # The store goes first, since other files are known to be clean as copies of its files.
        for file in sorted(rest, key=lambda file: not files.within(file, STORE)):
            if file in strays:
                self._sort_stray(file)
            elif files.within(file, STORE):
                self._sort_stored(file)
            else:
                self._sort_built(file)
        self._sort_caches(caches)
        self._sort_links()
        self.shared_entries = sort_shared_stores(self, study.home)
        self._sort_unfinished()
        sort_leftovers(self, self.recorded)
        for path, why in files.unreachable.items():
            self.leave(path, Trace.UNREACHABLE, why)
        if (name := study.settings.original.checkpoint) and study.path(name).exists():
            why = "is the Original that you imported, which trained on everyone. Delete it"
            self.leave(study.path(name), Trace.ORIGINAL, why)
        self.yours |= dict.fromkeys(files.other_studies, "is another study. Purge it from inside")

    def _real(self, file: Path) -> Path:
        return real_path(file.parent) / file.name if file in self.files.outside else file

    def name(self, file: Path) -> str:
        return self.files.name(file)

    @property
    def files_naming_people(self) -> list[Path]:
        """These are the user's own files that list the forgotten people."""
        study = self.study
        files = [request_of(study), study.path(study.settings.data.root)]
        files += [study.root / "params.yaml"] if study.settings.split.absent else []
        return [file for file in files if file and file.is_file()]

    @property
    def current_release(self) -> str | None:
        """This is the digest of `results/release`, if that release may stay."""
        release = identify_release(self.study.root / RELEASE)
        return release.digest if release and not self.lineage.of_lists(release.data) else None

    def _find_releases(
        self, headers: dict[Path, Json], only: Collection[LedgerEntry] | None
    ) -> None:
        recorded = self.subjects.ledger.content.releases
        self.releases = {record.digest: record.data for record in recorded if record.data}
        for file, header in headers.items():
            is_ours = self.files.is_ours(file) or self.lineage.of_file(header).images
            if header["format"] == "mome-release" and "described" in header and is_ours:
                self.releases[header["described"]["digest"]] = header["data"]
        for digest, data in sorted(self.releases.items()):
            if exposure := self.lineage.of_lists(data):
                self.withdraw[digest] = exposure
            else:
                self.needed_lists.update(data)
        purged = {record.digest for record in recorded if not record.data}
        self._release_digests = {*self.releases, *purged}
        if only is not None and all(entry.withdrew is not None for entry in only):
            purged &= {digest for entry in only for digest in entry.withdrew or ()}
        self._withdrawn = {*self.withdraw, *purged}

    def _find_sources(self, loose: list[Path]) -> None:
        """A random draw is not a request, so only requesters have source files to remove."""
        requesters = self.subjects.requesters()
        self.sources = sources = sources_of(self.study, requesters, loose)
        for copy in self.recorded:
            is_photo = copy.kind == "photo" and copy.path.is_file()
            if is_photo and requesters.has_digest(digest_file(copy.path)):
                sources.unreached.update({copy.path} - sources.files)
        for file in sorted(sources.unreached):
            self.leave(file, Trace.PHOTOS, "is their photo, behind a link. Delete it")
        for file in sorted(sources.frames):
            why = "is a frame that shows them. Delete it; the other crops do not need it"
            self.leave(file, Trace.PHOTOS, why)
        self.traces |= dict.fromkeys(sources.files, Trace.PHOTOS)

    def _group(self, file: Path, stage: str) -> str:
        kind = self.files.headers.get(file, {}).get("format", "")
        return f"models: {stage}" if kind == "mome-model" else _BY_FORMAT.get(kind, "other results")

    def _sort_stored(self, file: Path) -> None:
        """An entry's very name is a digest of its inputs, so its record decides for all of it."""
        store, headers = self.study.root / STORE, self.files.headers
        stage, entry, inside = (*file.relative_to(store).parts, "", "")[:3]
        if not self.lineage.of_file(record := headers.get(store / stage / entry / "record.json")):
            self.keep(file, headers.get(file))
        else:
            group = _RECORDS if inside in ("", "record.json") else self._group(file, stage)
            self.remove(file, group, self.trace_of(headers.get(file, record)))

    def _header(self, file: Path) -> Json | None:
        """A release's other files are as clean as its weights."""
        weights = self.files.headers.get(file.with_name(WEIGHTS), {})
        is_part = file.name in RELEASE_PARTS and "described" in weights
        return weights if is_part else self.files.headers.get(file)

    def _sort_built(self, file: Path) -> None:
        header, within = self._header(file), self.files.within
        if is_kept(self.name(file)):
            self._sort_kept(file, header)
        elif not within(file, RESULTS, LISTS) or within(file, DIGESTS_FOLDER):
            groups = (group for place, group in _BY_PLACE.items() if within(file, place))
            self.remove(file, next(groups, _RECORDS), self.trace_of(header))
        elif self.is_clean(file, header):
            self.keep(file, header)
        elif within(file, *_PUBLISHED) and not self.lineage.of_file(header).images:
            self._publish(file)
        else:
            self.remove(
                file, self._group(file, self.name(file).split("/")[1]), self.trace_of(header)
            )
            if file.is_symlink() and not cache_holding(file) and self.trace_of(header):
                self._sort_target(real_path(file), header)

    def _sort_kept(self, file: Path, header: Json | None) -> None:
        in_force = {digest[:SHORT] for digest in self.releases.keys() - self.withdraw.keys()}
        if not self.lineage.of_file(header):
            self.keep(file, header)
        elif file.parent.name not in in_force or file.name not in RELEASE_PARTS:
            group = "lists of images" if file.suffix == ".csv" else "releases"
            self.remove(file, group, self.trace_of(header))
        elif file.name == WEIGHTS:
            self.leave(file, Trace.BUILT, "is damaged, so it cannot be checked. Restore it")

    def _publish(self, file: Path) -> None:
        self.published.append(file)
        if file.is_symlink():  # Its object in DVC's cache must stay as well.
            self.keep(file, None)

    def _sort_target(self, target: Path, header: Json | None) -> None:
        """Sort an output that was moved out of the study and replaced by a link."""
        if other := self.files.other_study_around(target):
            self.leave(target, Trace.SHARED, f"belongs to {other}. Purge that study")
        elif target.is_relative_to(self.study.root):
            return  # It is sorted with the study's other files.
        elif self.lineage.of_file(header).images:
            self.remove(target, COPIES, Trace.BUILT)
        else:
            self.leave(
                target, Trace.SHARED, "may hold their data, as its lists are gone. Delete it"
            )

    def _sort_stray(self, file: Path) -> None:
        """Sort a file that no job wrote there. Only a copy of this study's own work is removed."""
        header, is_outside = self._header(file), file in self.files.outside
        exposure = self.lineage.of_file(header)
        is_withdrawn = (header or {}).get("described", {}).get("digest") in self._withdrawn
        if (exposure.images or is_withdrawn) and is_outside:
            why = "holds their data, but may be another study's. Purge that study, or delete it"
            self.leave(file, Trace.SHARED, why)
        elif exposure.images or is_withdrawn:
            self.remove(file, COPIES, Trace.BUILT)
        elif not exposure:
            self.keep(file, header)
        elif self.files.within(file, *_PUBLISHED):
            self._publish(file)
        elif self.trace_of(header) and not is_outside:
            why = "was made from images that this study has no list of. Delete it, or move it out"
            self.leave(file, Trace.BUILT, why)
        elif self.files.within(file, *BUILT) and file not in self.traces:
            self.yours.setdefault(file, NOT_OURS)

    def _sort_caches(self, caches: list[DvcCache]) -> None:
        left = {copy.path for copy in self.recorded if copy.kind == "output"}
        clean: set[str] = set()
        for cache in caches:
            if cache.is_shared and not cache.folder.parent.is_dir():
                self.leave(cache.folder, Trace.UNREACHABLE, "is a DVC cache on a missing disk")
            clean |= cache.sort_into(self, self.sources.files, left)
        lock = self.study.root / dvc.LOCK
        self.lock = dvc.cleaned_lock(lock, clean) if lock.is_file() else None

    def _sort_links(self) -> None:
        """Sort the links in the built folders that lead to no file of a job's."""
        for link in (link for link in self.files.links if self.files.within(link, *BUILT)):
            target, is_output = real_path(link), self.files.is_ours(link)
            cache = cache_holding(link)
            if (is_output or cache) and not (cache or target.parent).is_dir():
                why = f"leads to {target}, which is missing. Mount or unlink it"
                self.leave(link, Trace.UNREACHABLE, why)
            elif (is_output or cache) and (target in self.built or not target.exists()):
                self.remove(link, self.built.get(target, _RECORDS))
            elif not target.is_relative_to(self.study.root):
                self.links.append(link)
            elif not is_output and not cache:
                self.yours[link] = NOT_OURS

    def _sort_unfinished(self) -> None:
        """What an interrupted purge had yet to remove may no longer be recognisable."""
        self.unfinished = Journal.read(self.study.root)
        remaining = self.unfinished.remaining()
        for folder in (folder for folder in self.unfinished.folders if folder in self.outstanding):
            # A bundle that is half removed looks damaged, but the plan has the rest of it.
            if all(file in remaining or file in self.built for file in walk(folder)):
                del self.outstanding[folder]
        for file, group in remaining.items():
            if group != SOURCES:  # Those are found afresh, since someone may have left the ledger.
                self.yours.pop(file, None)
                self.outstanding.pop(file, None)
                self.remove(file, group, Trace.BUILT)

    @property
    def unreachable(self) -> list[str]:
        """These places are beyond any purge. The text names nobody, so a receipt may hold it."""
        written = (c for c in self.recorded if c.kind in ("gallery", "bundle", "export", "head"))
        moved = sum(not copy.path.exists() for copy in written)
        return [
            *(f"{self.name(link)}, a link out of the study" for link in self.links),
            *(["the source images, which could not be listed"] if self.subjects.unlisted else []),
            *([f"{moved} galleries, bundles, exports or heads that were moved"] if moved else []),
            *dvc.elsewhere(self.study.root),
            "git history, which holds every dvc.lock and metrics.json that was committed",
            "backups, snapshots, the trash, and the disk's free blocks",
            "copies that you made outside the study, or handed on",
        ]
