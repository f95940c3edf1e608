"""`mome upgrade`, which moves a study from an earlier version's scripts to this version's.

`workflow/released/` holds the study files of each earlier version. Comparing a study with those
tells the user's edits from ours.
"""

import shutil
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

from mome.base.errors import InputError
from mome.base.files import Json, read_text, write_text
from mome.base.progress import warn
from mome.config.values import parse_yaml
from mome.study.merging import is_same_code, merge_text, merge_values, with_values
from mome.study.narrowing import NARROWING, WHOLE, arrange, is_narrow, place_for_replaced
from mome.study.presets import template
from mome.study.scaffold import require_study, study_files
from mome.study.study import Study
from mome.study.version_stamp import STAMP, is_outdated

Texts = dict[str, str]
"""The texts of a study's files, by path. `dvc.yaml` stands for the whole graph."""

_PATTERN_FILES = (".dvcignore", ".gitattributes", ".gitignore")


class Upgrade(NamedTuple):
    backup: Path | None
    """The folder that holds a copy of each file that was changed or removed."""
    conflicts: list[str]
    """The edits that the user has to look at, because this version changed the same place."""


def upgrade(root: Path) -> Upgrade:
    """Give a study this version's files, with the user's edits merged into them."""
    require_study(root)
    outdated, narrow = is_outdated(root), is_narrow(root)
    new = {name: read_text(file) for name, file in study_files().items()}
    releases = _released_files() if outdated else [new]
    paths = {name: root / name for files in (new, *releases) for name in files}
    paths |= {"dvc.yaml": root / WHOLE} if narrow else {}
    edited = {name: read_text(path) for name, path in paths.items() if path.is_file()}
    conflicts: list[str] = []
    base = _base_of(edited, releases, conflicts) if outdated else new
    merged = {
        name: _merge(name, base.get(name), edited.get(name), new.get(name), conflicts)
        for name in paths
        if name != STAMP
    }
    narrow_graph = read_text(root / "dvc.yaml") if narrow and outdated else None
    narrow_edits = narrow_graph and parse_yaml(narrow_graph, "dvc.yaml")

    backup = place_for_replaced(root)
    changed = {paths[name]: text for name, text in merged.items() if text != edited.get(name)}
    for path in filter(Path.is_file, [*changed, *([root / "dvc.yaml"] if narrow_graph else [])]):
        (copy := backup / path.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    for path, text in changed.items():
        if text is None:
            path.unlink()
        else:
            write_text(path, text)
    if narrow_edits:
        _narrow_again(root, _narrow_stages(base | edited), narrow_edits, conflicts)
    if outdated:
        write_text(root / STAMP, new[STAMP])
        _record_request(root)
    return Upgrade(backup if backup.exists() else None, conflicts)


def _released_files() -> list[Texts]:
    releases = []
    for file in sorted(template().glob("workflow/released/*.zip")):
        with ZipFile(file) as archive:
            members = (member for member in archive.infolist() if not member.is_dir())
            releases.append({member.filename: archive.read(member).decode() for member in members})
    return releases


def _base_of(edited: Texts, releases: list[Texts], conflicts: list[str]) -> Texts:
    """Return the files of the version that made the study, which is the one most like it."""
    base = max(releases, key=lambda files: len(files.items() & edited.items()))
    if 2 * len(base.items() & edited.items()) > len(base):
        return base
    conflicts.append("These scripts match no released version, so none of their edits was kept.")
    graph, known = parse_yaml(edited["dvc.yaml"], "dvc.yaml"), parse_yaml(base["dvc.yaml"], "base")
    ours = {name: body for name, body in graph["stages"].items() if name in known["stages"]}
    scripts = {name: text for name, text in edited.items() if not name.startswith(("prof", "."))}
    return base | scripts | {"dvc.yaml": with_values("", known | {"stages": ours})}


def _merge(
    name: str, base: str | None, edited: str | None, new: str | None, conflicts: list[str]
) -> str | None:
    """Return a file's text after the upgrade, or `None` if the file goes."""
    if edited is None or edited in (base, new):
        return new
    if new is None:
        conflicts.append(f"{name} has your edits, but this version's stages no longer use it.")
        return edited
    if new == base or (base is None and not name.startswith(("stages/", *_PATTERN_FILES))):
        return edited
    if name.endswith(".yaml"):
        old, yours, ours = (parse_yaml(text or "", name) or {} for text in (base, edited, new))
        if name.startswith("profiles/"):  # A profile describes the user's cluster, so theirs wins.
            return with_values(edited, merge_values(old, yours, ours, []))
        return with_values(new, _merge_graph(name, old, yours, ours, conflicts))
    text, marked = merge_text(base or "", edited, new, union=name in _PATTERN_FILES)
    if marked and is_same_code(base or "", edited):
        return new
    if marked:
        conflicts.append(f"{name} cannot run until you resolve the conflict marked with <<<<<<<.")
    return text


def _merge_graph(name: str, base: Any, edited: Any, new: Any, conflicts: list[str]) -> Json:
    keys: list[str] = []
    merged = merge_values(base, edited, new, keys)
    conflicts += [
        f"{name}: you changed {key}, and this version changes or drops it." for key in keys
    ]
    return merged


def _narrow_stages(files: Texts) -> Json:
    """Return the graph that a study with `research: false` had before the user edited it."""
    whole, narrowing = (parse_yaml(files[name], name) for name in ("dvc.yaml", NARROWING))
    kept = {name: body for name, body in whole["stages"].items() if name in narrowing["keep"]}
    return {"stages": kept | narrowing["stages"]}


def _narrow_again(root: Path, base: Json, edited: Json, conflicts: list[str]) -> None:
    (root / WHOLE).replace(graph := root / "dvc.yaml")
    arrange(root, research=False)
    if edited != base:
        new = parse_yaml(text := read_text(graph), graph.name)
        merged = _merge_graph(graph.name, base, edited, new, conflicts)
        write_text(graph, with_values(text, merged))


def _record_request(root: Path) -> None:
    """Put the request that the present release honours in the ledger, before the user edits it."""

    try:
        Study(root).policy.record()
    except InputError as error:
        warn(
            f"Keep the request as it is until a build has put it in the ledger: {error}",
            "request-not-recorded",
        )
