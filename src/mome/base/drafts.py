"""Galleries, bundles and exports are drafted where a purge can find them, and kept out of git."""

import re
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mome.base.copies import temporary_folder
from mome.base.errors import InputError
from mome.base.files import real_path, write_text


@contextmanager
def drafting(target: Path, studies: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a name for a file or folder, which becomes `target` only if the block finishes."""
    target = real_path(target)
    with temporary_folder(studies, target.parent) as folder:
        write_text(folder / ".gitignore", "*\n")
        (draft := folder / "draft" / target.name).parent.mkdir()
        yield draft
        draft.replace(target)


def is_beside_study(path: Path, studies: Iterable[Path]) -> bool:
    """Return whether `git add -A` in one of these studies would reach a path, now or later."""
    for study in map(real_path, studies):
        repository = next((p for p in (study, *study.parents) if (p / ".git").exists()), study)
        if real_path(path).is_relative_to(repository):
            return True
    return False


def refuse_tracked(path: Path) -> None:
    """Refuse a path that git already tracks, because git would commit it even if it is ignored."""
    path = real_path(path)
    with suppress(OSError):  # there may be no git, or no such folder yet
        query = ["git", "--literal-pathspecs", "ls-files", "--", path.name]
        if subprocess.run(query, cwd=path.parent, capture_output=True, check=False).stdout:
            raise InputError(
                f"git tracks {path}, which would hold personal data. Stop that with `git rm -r "
                "--cached`, or name another output.",
                "tracked-by-git",
            )


def ignore_in_git(path: Path) -> None:
    """Add a file or folder, and its lock file, to the `.gitignore` beside it."""
    path = real_path(path)
    name = re.sub(r"[][*?\\ ]", r"\\\g<0>", path.name).replace("\n", "?")
    rules = f"/{name}\n/.{name}.lock\n".encode(errors="surrogateescape")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(".gitignore").open("a+b") as file:
        file.seek(0)
        if b"\n" + rules not in b"\n" + (earlier := file.read()):
            file.write(b"\n" * (earlier[-1:] not in (b"", b"\n")) + rules)
