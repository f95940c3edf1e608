"""Walking folders safely. A purge never follows a link out of the study and its images."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from mome.base.files import real_path


class Reach:
    """The folders in which a purge may delete source photos."""

    def __init__(self, study: Path, images: Path) -> None:
        self._zones = [study.resolve()]
        if self.exit_on(images) is None:  # The user named this folder, wherever it is.
            self._zones.append(images.resolve())

    def holds(self, target: Path) -> bool:
        return any(target.is_relative_to(zone) for zone in self._zones)

    def exit_on(self, path: Path) -> Path | None:
        """Return the link by which a path leaves those folders, if there is one."""
        here = Path(path.absolute().anchor)
        for part in path.absolute().parts[1:]:
            step = here.parent if part == ".." else here / part
            target = real_path(step) if step.is_symlink() else step
            if target != step and self.holds(here) and not self.holds(target):
                return step
            here = target
        return None


def walk(folder: Path, skip: Callable[[Path], bool] | None = None) -> Iterator[Path]:
    """Yield every file and every link beneath a folder, in order. No link is followed."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if skip and skip(Path(entry)):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from walk(Path(entry), skip)
        else:
            yield Path(entry)


def remove_empty_folders(folder: Path) -> None:
    """Remove the folders that hold nothing, since their names can be digests, or people's."""
    if folder.is_dir() and not folder.is_symlink():
        for parent, _, _ in os.walk(folder, topdown=False):
            if not any(Path(parent).iterdir()):
                Path(parent).rmdir()
