"""Finds the study that a folder belongs to."""

from pathlib import Path

from mome.base.files import real_path


def is_study(folder: Path) -> bool:
    return (folder / "params.yaml").is_file() and (folder / "dvc.yaml").is_file()


def enclosing_study(folder: Path) -> Path | None:
    """Return the study that contains a folder. Another kind of DVC project does not count."""
    parents = (real_path(folder), *real_path(folder).parents)
    return next((p for p in parents if is_study(p) and (p / "stages/split.py").exists()), None)


def workspace_of(root: Path) -> Path:
    """Return the study whose data, ledger and store a folder uses, which is usually itself.

    DVC runs a queued or temporary experiment in a copy of the study, inside the workspace.
    """
    copies = (folder for folder in root.parents if folder.parts[-3:] == (".dvc", "tmp", "exps"))
    return next((folder.parents[2] for folder in copies), root)
