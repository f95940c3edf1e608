"""Which study a folder belongs to."""

from pathlib import Path

from mome.base.files import real_path


def is_study(folder: Path) -> bool:
    return (folder / "params.yaml").is_file() and (folder / "dvc.yaml").is_file()


def enclosing_study(folder: Path) -> Path | None:
    """The study that a folder is in. Another DVC project is none."""
    around = (real_path(folder), *real_path(folder).parents)
    return next(
        (one for one in around if is_study(one) and (one / "stages/split.py").exists()), None
    )


def workspace_of(root: Path) -> Path:
    """The study whose data, ledger and store a folder uses: itself, unless it is an experiment.

    DVC runs a queued or temporary one in a copy of what git holds, inside the workspace.
    """
    copies = (folder for folder in root.parents if folder.parts[-3:] == (".dvc", "tmp", "exps"))
    return next((folder.parents[2] for folder in copies), root)
