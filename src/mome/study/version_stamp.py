"""Each study records the version of mome that wrote its stage scripts, and runs with no other."""

from pathlib import Path

from packaging.version import InvalidVersion, Version

from mome.base.errors import InputError
from mome.base.files import read_text
from mome.base.version import __version__

STAMP = "stages/VERSION"


def is_outdated(root: Path) -> bool:
    """Return whether an earlier version wrote the scripts. Those before 0.4.0 left no stamp."""
    if not (root / STAMP).is_file():
        return True
    try:
        stamped = Version(read_text(root / STAMP))
    except InvalidVersion:
        raise InputError(
            f"{root / STAMP} does not hold a version. Restore it from git.", "bad-stamp"
        ) from None
    if stamped > Version(__version__):
        raise InputError(
            f"mome {stamped} wrote this study's stage scripts, and this is mome {__version__}. "
            "Install the newer version.",
            "study-too-new",
        )
    return stamped < Version(__version__)


def require_current_version(root: Path) -> None:
    if is_outdated(root):
        raise InputError(
            f"an earlier version of mome wrote the stage scripts in {root}. Run `mome upgrade` "
            "there. It keeps your settings, results, ledger and edits.",
            "study-outdated",
        )
