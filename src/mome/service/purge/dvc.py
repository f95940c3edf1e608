"""What DVC remembers: its cache, its lock file, and where it may have sent things."""

import io
import json
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from ruamel.yaml import YAML, YAMLError

from mome.base.files import read_text
from mome.engine.graph import DIGESTS

CACHE, RUNS, LOCK = ".dvc/cache", ".dvc/cache/runs", "dvc.lock"

_OUTS = re.compile(r"^( *)outs:\n((?:\1[ -].*\n)*)", re.MULTILINE)
_MD5 = re.compile(r"\b[0-9a-f]{32}(?:\.dir)?")


def md5_of(cached: Path) -> str:
    return cached.parent.name + cached.name


def clean_objects(cached: Sequence[Path], is_clean: Callable[[Path], bool]) -> set[str]:
    """A folder's listing holds its files' digests, so it is clean only if they all are."""
    clean = {md5_of(file) for file in cached if file.suffix != ".dir" and is_clean(file)}
    for listing in (file for file in cached if file.suffix == ".dir"):
        try:
            if {member["md5"] for member in json.loads(listing.read_bytes())} <= clean:
                clean.add(md5_of(listing))
        except (KeyError, OSError, TypeError, ValueError):
            continue
    return clean


def outputs_among(cached: Sequence[Path], records: Sequence[Path]) -> set[str]:
    """The objects that a lock file or the run cache gives as an output, or as part of one."""
    texts = (file.read_text(errors="replace") for file in records if file.is_file())
    blocks = (block for text in texts for block in re.findall(_OUTS, text))
    found = {md5 for _, block in blocks for md5 in re.findall(_MD5, block)}
    listings = (file for file in cached if file.suffix == ".dir" and md5_of(file) in found)
    return found.union(*(re.findall(_MD5, file.read_text(errors="replace")) for file in listings))


def cleaned_lock(path: Path, clean: Collection[str]) -> str | None:
    """The lock file less the stages that hold any other digest, or `None` if none does."""
    yaml, text = YAML(), io.StringIO()
    try:
        lock = yaml.load(read_text(path))
        stages = lock["stages"]
        stale = [
            name
            for name, stage in stages.items()
            if any(
                file.get("md5") not in clean
                for file in (*stage.get("deps", []), *stage.get("outs", []))
                if not file["path"].startswith(f"results/{DIGESTS}/")
            )
        ]
    except (AttributeError, KeyError, TypeError, YAMLError):
        return "schema: '2.0'\nstages: {}\n"
    for name in stale:
        del stages[name]
    yaml.dump(lock, text)
    return text.getvalue() if stale else None


def elsewhere(root: Path) -> list[str]:
    files = (root / ".dvc" / name for name in ("config", "config.local"))
    config = "\n".join(read_text(file) for file in files if file.is_file())
    remotes = sorted(set(re.findall(r'remote "([^"]+)"', config)))
    return [
        "DVC remotes: "
        + (", ".join(remotes) or "none is configured in this study")
        + ". `dvc push` sends retained packs and models, which a later request makes sensitive",
        *(f"DVC's shared cache: {one}" for one in re.findall(r"^\s*dir\s*=\s*(.+)$", config, re.M)),
        "DVC's site cache (see `dvc doctor`), which holds digests and paths",
    ]
