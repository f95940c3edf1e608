"""Finding the source files that show the forgotten people."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from mome.base.files import digest_file, real_path
from mome.datasets.boxes import cut_from
from mome.datasets.folders import identity_folders
from mome.datasets.market import parse_name
from mome.datasets.names import APART, normalise
from mome.datasets.tables import images_folder
from mome.datasets.walk import is_image
from mome.service.purge.reach import Reach, walk
from mome.service.purge.subjects import Subjects
from mome.study.study import Study

_NAMED_FILES = ("generated", "market", "veri")  # In these formats a file's name gives its identity.


@dataclass
class Sources:
    files: set[Path] = field(default_factory=set)
    folders: list[Path] = field(default_factory=list)  # the people's own folders
    unreached: set[Path] = field(default_factory=set)  # photos behind a link that leads out
    frames: set[Path] = field(default_factory=set)  # the frames that their crops were cut from


def sources_of(study: Study, subjects: Subjects, loose: Iterable[Path]) -> Sources:
    """Find their photos, the copies that others have, and all else in their own folders.

    `loose` are the image files in the study that no reader lists.
    """
    root, sources, data = study.image_root, Sources(), study.settings.data
    layout = data.format
    reach = Reach(study.root, root)
    theirs = [root / image.path for image in subjects.listed if subjects.covers(image)]
    unlisted = {*loose, *(root / i.path for i in subjects.earlier if subjects.covers(i))}
    if subjects.listed and layout == "folders":
        unlisted.update(file for file in root.iterdir() if is_image(file.name))
    if subjects.listed and layout == "pattern":
        listed = {root / image.path for image in subjects.listed}
        unlisted.update(f for f in walk(root) if is_image(f.name) and f not in listed)
    theirs += [
        file for file in unlisted if file.is_file() and subjects.has_digest(digest_file(file))
    ]
    # Folders such as Market-1501's gt_bbox are not read, but their files' names say whom they show.
    if subjects.listed and layout in _NAMED_FILES and data.shared_names != "different":
        named = ((file, parse_name(file.name)) for file in walk(root) if is_image(file.name))
        theirs += [file for file, name in named if name and subjects.has_identity(name[0])]
    for folder in _personal_folders(study, subjects):
        if reach.exit_on(root / folder.parent) is None:
            place = (root / folder.parent).resolve() / folder.name
            sources.files.update([place] if place.is_symlink() else walk(place))
            sources.folders.append(place)
    for file in filter(os.path.lexists, theirs):
        itself = file.parent.resolve() / file.name
        if (link := reach.exit_on(file)) is None:
            sources.files.update(filter(os.path.lexists, (itself, real_path(file))))
        else:
            sources.unreached.update([real_path(file)] if file.is_file() else [])
            sources.files.update([link] if link == itself else [])
    for file in (root / image.path for image in subjects.links):
        if real_path(file) in sources.files:  # the link would be left dangling
            steps = (step for step in (*file.parents[::-1], file) if root in step.parents)
            link = next(filter(Path.is_symlink, steps))
            sources.files.add(link.parent.resolve() / link.name)
    if layout == "manifest":
        cuts = (cut_from(image.path) for image in subjects.images if subjects.is_requested(image))
        frames = {images_folder(study.home, data) / cut[0] for cut in cuts if cut}
        sources.frames = {real_path(frame) for frame in frames if frame.is_file()}
        sources.files -= sources.frames
    return sources


def _personal_folders(study: Study, subjects: Subjects) -> list[Path]:
    """Return the folders that bear their names where the layout puts one, and hold nobody else."""
    data = study.settings.data
    if subjects.unlisted or data.format not in ("folders", "pattern", "msmt17"):
        return []
    personal, others = set(), set[Path]()
    for identity, parent in {(i.identity, i.path.rpartition("/")[0]) for i in subjects.listed}:
        folders = (Path(parent), *Path(parent).parents)
        if subjects.has_identity(identity):
            name = identity.removeprefix(APART)
            personal.update([folder for folder in folders if normalise(folder.name) == name][-1:])
        else:
            others.update(folders)
    if data.format == "folders" and data.shared_names != "different":  # even one with no image left
        named = identity_folders(study.image_root, data.roles)
        personal.update(folder for folder, _ in named if subjects.has_identity(folder.name))
    return sorted(personal - others)
