"""What DVC remembers: its cache, its lock file, and the places where it may have sent things."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from dvc.config import Config, ConfigError
from dvc.exceptions import DvcException
from dvc.utils.serialize import dumps_yaml, load_json, load_yaml, parse_yaml_for_update
from dvc_data.hashfile.tree import Tree

from mome.base.errors import InputError
from mome.base.layout import DIGESTS_FOLDER

CACHE, LOCK = ".dvc/cache", "dvc.lock"

_UNREADABLE = (AttributeError, DvcException, KeyError, OSError, TypeError, ValueError)


def configuration(root: Path) -> Config:
    """Read DVC's settings for a study, including the user's and the system's."""
    try:
        return Config(str(root / ".dvc"))
    except ConfigError as error:
        raise InputError(
            f"{root / '.dvc/config'}: {error}. Correct it.", "bad-dvc-config"
        ) from None


def md5_of(cached: Path) -> str:
    """Return the digest by which DVC knows an object, which its path in the cache spells out."""
    return cached.parent.name + cached.name


def members(listing: Path) -> set[str] | None:
    """Return the digests of the files in a cached folder, or None if its listing is damaged."""
    with suppress(*_UNREADABLE):
        return {str(digest.value) for _, _, digest in Tree.from_list(load_json(listing))}
    return None


def clean_objects(cached: Sequence[Path], is_clean: Callable[[Path], bool]) -> set[str]:
    """Return the digests of the clean objects. A folder's listing is clean if its files all are."""
    clean = {md5_of(file) for file in cached if file.suffix != ".dir" and is_clean(file)}
    listings = {md5_of(file): members(file) for file in cached if file.suffix == ".dir"}
    return clean | {md5 for md5, files in listings.items() if files is not None and files <= clean}


def outputs_among(cached: Sequence[Path], records: Sequence[Path]) -> set[str]:
    """Return the digests that lock files or run cache entries give as outputs, or parts of one."""
    outputs = set()
    for file in records:
        with suppress(*_UNREADABLE):
            record = load_yaml(file)
            for stage in record["stages"].values() if "stages" in record else [record]:
                outputs |= {output.get("md5") for output in stage.get("outs", [])}
    listings = (file for file in cached if file.suffix == ".dir" and md5_of(file) in outputs)
    return outputs.union(*(members(file) or () for file in listings))


def cleaned_lock(path: Path, clean: Collection[str]) -> str | None:
    """Return the lock file without the stages that hold other digests, or None if none does."""
    try:
        lock = parse_yaml_for_update(path.read_text(encoding="utf-8"), path)
        stale = [
            name
            for name, stage in lock["stages"].items()
            for file in (*stage.get("deps", []), *stage.get("outs", []))
            if file.get("md5") not in clean and not file["path"].startswith(f"{DIGESTS_FOLDER}/")
        ]
    except _UNREADABLE:
        return "schema: '2.0'\nstages: {}\n"
    for name in set(stale):
        del lock["stages"][name]
    return dumps_yaml(lock) if stale else None


def elsewhere(root: Path) -> list[str]:
    """Describe the places outside the study where DVC may keep its data."""
    remotes = ", ".join(sorted(configuration(root)["remote"])) or "none is configured in this study"
    return [
        f"DVC remotes: {remotes}. `dvc push` sends retained packs and models, which a later "
        "request makes sensitive",
        "DVC's site cache (see `dvc doctor`), which holds digests and paths",
    ]
