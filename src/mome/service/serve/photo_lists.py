"""This module decides who is who among the photos given to `mome embed`, as a build would.

A row under the wrong name could not be pruned when its person asks, so any doubt stops the command.
"""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mome.base.digest_cache import DigestCache
from mome.base.errors import InputError, Problems
from mome.base.files import real_path
from mome.config.data import OWN_FORMATS, Data
from mome.datasets.layouts import shapes
from mome.datasets.layouts.reading import try_read
from mome.datasets.links import links_to_others
from mome.datasets.listing import image_files
from mome.datasets.manifest import ImageRecord
from mome.datasets.market import parse_name
from mome.datasets.patterns import Pattern
from mome.datasets.readers import read_dataset
from mome.datasets.source import Source
from mome.datasets.tables import manifest_rows
from mome.service.forgetting import ledger_of
from mome.study.study import Study

_FOLDERS = Data(format="folders", root=".", height=8, width=8)  # nothing is decoded at this size
_EVERY_SIGN = ["people", "labels", "cameras"]
_NAME_AND_COUNTER = re.compile(r"(.*[^\W\d_].*?)[ _-]+\(?\d+\)?")


class PhotoList(NamedTuple):
    root: Path  # the folder that the paths are relative to
    images: list[ImageRecord]  # with blank digests
    by_file_name: bool = False  # whether the identities come from the files' names

    def names_of(self, image: ImageRecord) -> list[str]:
        """Return every name that an image may be filed under."""
        if not self.by_file_name:
            return [image.identity]
        folders = Path(image.path).parts[:-1] or [self.root.resolve().name]
        return [image.identity, *folders, *_without_counters([image.identity])]


def list_photos(
    source: Path, studies: Sequence[Study], *, by_folder: bool = False, pattern: str | None = None
) -> PhotoList:
    """List a manifest or a folder. A study's own data is read with that study's settings."""
    if source.is_file():
        if pattern:
            raise InputError(f"--pattern is for a folder, and {source} is a file.", "bad-options")
        return _read_manifest(source, studies)
    paths = [path.as_posix() for path in image_files(source)]
    if pattern:
        if by_folder:
            raise InputError("give --by-folder or --pattern, and not both.", "bad-options")
        change = {"format": "pattern", "pattern": pattern, "confirmed": _EVERY_SIGN}
        return _read_folder(source, _FOLDERS.model_copy(update=change), paths)
    # One name that looks like Market-1501's among many that do not is a coincidence.
    market = not by_folder and 2 * sum(bool(parse_name(Path(p).name)) for p in paths) > len(paths)
    for study in studies:
        format = study.settings.data.format
        applies = format == "folders" if by_folder else format in OWN_FORMATS or not market
        if applies and format != "manifest" and (images := _part_of_study(source, study)):
            return PhotoList(source, images)
    own_settings = (study.settings.data for study in studies)
    data = next((data for data in own_settings if _fits(data, paths, by_folder)), _FOLDERS)
    if data.format == "pattern" or by_folder:
        return _read_folder(source, data, paths)
    if market or not any("/" in path for path in paths):
        return _by_file_name(source, paths, market)
    if loose := [path for path in paths if "/" not in path]:
        raise _ambiguous(source, f"{loose[0]} is in nobody's folder.", paths, "--by-folder")
    return _read_folder(source, data, paths)


def _fits(data: Data, paths: Sequence[str], by_folder: bool) -> bool:
    """Return whether a study's settings can read a folder of new photos."""
    if data.format != "pattern" or by_folder:
        return data.format == "folders"
    patterns = [pattern for pattern in map(Pattern, data.patterns) if "identity" in pattern.names]
    return all(any(pattern.read(path) for pattern in patterns) for path in paths)


def _read_study(study: Study) -> list[ImageRecord]:
    problems: list[str] = []
    data, cache, spare = (
        study.settings.data,
        study.digest_cache("images"),
        ledger_of(study).crops_not_to_cut,
    )
    images = read_dataset(study.image_root, data, cache, study.home, problems, spare=spare)
    if problems:
        raise Problems(problems)
    return [image for image in images if image.role != "excluded"]


def _part_of_study(folder: Path, study: Study) -> list[ImageRecord]:
    """Return those of a study's images that are in this folder, with paths relative to it."""
    if study.lacks_data or not real_path(folder).is_relative_to(
        root := real_path(study.image_root)
    ):
        return []
    prefix = "".join(f"{part}/" for part in real_path(folder).relative_to(root).parts)
    inside = (image for image in _read_study(study) if image.path.startswith(prefix))
    return [image._replace(path=image.path.removeprefix(prefix)) for image in inside]


def _read_manifest(file: Path, studies: Sequence[Study]) -> PhotoList:
    for study in studies:
        data = study.settings.data
        if data.format == "manifest" and real_path(study.path(data.root)) == real_path(file):
            return PhotoList(study.image_root, _read_study(study))
    problems: list[str] = []
    images = [image for _, image in manifest_rows(file, problems)]
    if problems:
        raise Problems(problems)
    return PhotoList(file.parent, images)


def _read_folder(folder: Path, data: Data, paths: Sequence[str]) -> PhotoList:
    if data.format == "folders" and _is_small_enrolment(paths):
        data = data.model_copy(update={"confirmed": [*data.confirmed, "people"]})
    cache = DigestCache(folder / ".unused", read_only=True)
    source = Source(folder, data.model_copy(update={"root": "."}), cache, folder)
    images, ambiguities = try_read(source)
    if ambiguities:
        why = str(ambiguities[0]).removeprefix("data.root: ").replace("data.pattern", "the pattern")
        raise _ambiguous(folder, why, paths, "--pattern '{identity}/**'", ambiguities[0].codes[0])
    if source.problems:
        raise Problems(source.problems)
    links = links_to_others(folder, images)
    return PhotoList(folder, [i for i in images if i not in links and i.role != "excluded"])


def _is_small_enrolment(paths: Sequence[str]) -> bool:
    """One person, or one photo of each, would be a sign of misread training data, but not here."""
    files = [
        (folder, name) for folder, _, name in (path.rpartition("/") for path in paths) if folder
    ]
    people = {folder for folder, _ in files}
    if any("/" in name for name in people) or shapes.kind_of(people):
        return False
    if len(people) == 1:
        stems = [Path(name).stem for _, name in files]
        return len(_without_counters(stems)) < 2 and not shapes.names_in_files(files)
    return len(people) == len(files)


def _by_file_name(folder: Path, paths: Sequence[str], market: bool) -> PhotoList:
    """Read names like Market-1501's, or else take each file for a person of that name."""
    images = []
    for path in map(Path, paths):
        parsed = parse_name(path.name) if market else None
        identity, camera = parsed or (path.parts[0] if path.parent.name else path.stem, "")
        images.append(ImageRecord(path.as_posix(), "", identity, camera))
    filed = {(image.path.split("/")[0], image.identity) for image in images if "/" in image.path}
    if len(filed) == len(dict(filed)) > 1 and any(name != person for name, person in filed):
        why = "each folder holds one person, but its files have another name."
        raise _ambiguous(folder, why, paths, "--by-folder")
    people = _without_counters([image.identity for image in images])
    if not market and (len(people) > 1 or shapes.suggested_patterns(paths)):
        why = "each file would be a person, but the names seem to end in a photo's number."
        raise _ambiguous(folder, why, paths, "--pattern '{identity,.+}.*'")
    return PhotoList(folder, images, by_file_name=True)


def _without_counters(stems: Sequence[str]) -> set[str]:
    """Return the names in stems such as `alice_1` and `alice (2)`."""
    return {match[1] for match in map(_NAME_AND_COUNTER.fullmatch, stems) if match}


def _ambiguous(
    folder: Path, why: str, paths: Sequence[str], confirm: str, code: str = "ambiguous-people"
) -> InputError:
    suggested = [text for text in shapes.suggested_patterns(paths) if "{identity" in text]
    example = shlex.quote(suggested[0] if suggested else "{identity}_*")
    return InputError(
        f"{folder}: {why} Say where the person's name is, as in --pattern {example}, or give a "
        f"manifest. If the reading is right, give {confirm}.",
        code,
    )
