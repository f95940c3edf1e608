"""Making a study folder, and giving one a preset."""

import io
import json
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ruamel.yaml import YAML

import mome
from mome.base.errors import InputError, suggest
from mome.base.files import Json, read_text, write_text
from mome.base.progress import log
from mome.config.params import own_sections, parse_settings, with_overrides
from mome.config.schema import Settings
from mome.config.values import flattened, parse_yaml
from mome.service import ledger
from mome.study.narrowing import NARROWING, arrange, is_narrow, place_for_replaced, whole_graph
from mome.study.portability import with_workable_precision

_PIPELINE = ("Snakefile", "dvc.yaml", "stages/*.py", "workflow/*.smk", NARROWING)
_PROFILES = "profiles/*/config.yaml"
_PARTS = (
    ".dvc/.gitignore",
    ".dvc/config",
    ".dvcignore",
    ".gitignore",
    "data/README.md",
    _PROFILES,
    *_PIPELINE,
)
_IGNORED_SINCE = ("!/results/plots/", "/dvc_plots/")  # an older study's .gitignore lacks these
_STAGES = "model.timm.stages"
_INCIDENTAL = (
    "data.root",
    "data.viewpoints",
    "original.checkpoint",
    "device",
    "threads",
    "tables.",
    "audit.",
    "certified_removal.",
    "cluster.",
    "experiments.",
    "violations.",
)


def template() -> Path:
    """A wheel carries its own copy of the study files; a checkout is a study itself."""
    package = Path(mome.__file__).parent
    return package / "_study" if (package / "_study").is_dir() else package.parent.parent


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(template().glob("workflow/presets/*.yaml"))}


def preset_text(name: str, overrides: Sequence[str] = ()) -> str:
    """The preset with `KEY=VALUE` overrides applied, and validated."""
    known = presets()
    if name not in known:
        raise InputError(
            f"there is no preset {name!r}.{suggest(name, known)} "
            f"The presets are {', '.join(known)}."
        )
    text = known[name].read_text(encoding="utf-8")
    if overrides:
        if flattened(parse_yaml(with_overrides("{}", overrides), "--set")).get(_STAGES, 1) is None:
            overrides = ["model.timm.stripes=1", *overrides]  # a preset's are cut from its stage
        text = with_overrides(text, overrides)
    parse_settings(text, "--set" if overrides else f"preset {name}")
    return text


def changed_from(preset: str, settings: Settings) -> list[str]:
    """The keys that shape a result and are not the preset's."""
    published = parse_settings(preset_text(preset), preset)
    theirs, ours = (flattened(one.model_dump()) for one in (published, settings))
    # A baseline that only one of them runs changes no other row.
    alone = {f"baselines.{name}" for name in published.baselines.keys() ^ settings.baselines.keys()}
    changed = [
        key
        for key in ours | theirs
        if ours.get(key) != theirs.get(key)
        and key != "baselines"
        and ".".join(key.split(".")[:2]) not in alone
    ]
    return [key for key in changed if not key.startswith(_INCIDENTAL)]


def _require_study(root: Path) -> None:
    if not (root / "dvc.yaml").is_file():
        raise InputError(
            f"{root} is not a study. Run this in one, or make one with `mome init DIR`."
        )


def _study_files(parts: Sequence[str]) -> list[Path]:
    source = template()
    return [path.relative_to(source) for part in parts for path in sorted(source.glob(part))]


def _master(file: Path) -> Path:
    return whole_graph(template()) if file.name == "dvc.yaml" else template() / file


def set_research(root: Path, research: bool) -> None:
    """Turn the research stages on or off, in the settings and in the graph."""
    _require_study(root)
    parse_yaml(text := read_text(root / "params.yaml"), "params.yaml")
    parse_settings(text := with_overrides(text, [f"research={research}"]), "params.yaml", root)
    arrange(root, research)
    write_text(root / "params.yaml", text)


def upgrade(root: Path) -> Path | None:
    """Give a study this version's graph and scripts. Returns where those replaced were kept."""
    _require_study(root)
    narrow, kept = is_narrow(root), place_for_replaced(root)
    had_a_ledger = "ledger: true" in read_text(root / "dvc.yaml")
    own = _own_stages(root)
    arrange(root, research=True)
    profiles = _study_files([_PROFILES])  # a user's own, once they exist
    for file in [*_study_files(_PIPELINE), *profiles]:
        new, old = _master(file), root / file
        if file not in profiles and old.is_file() and old.read_bytes() != new.read_bytes():
            (kept / file).parent.mkdir(parents=True, exist_ok=True)
            old.rename(kept / file)
        if not old.exists():
            old.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(new, old)
    default = Path(_PROFILES.replace("*", "default"))
    keys, new_keys = (parse_yaml(read_text(f / default), str(default)) for f in (root, template()))
    if added := [f"{key}: {value}\n" for key, value in new_keys.items() if key not in (keys or {})]:
        write_text(root / default, read_text(root / default).rstrip() + "\n" + "".join(added))
    _extend_gitignore(root)
    arrange(root, research=not narrow)
    _add_stages(root / "dvc.yaml", own)
    if (root / ledger.FOLDER).is_dir():
        ledger.hide_from_git(root)
    if not had_a_ledger:
        _start_the_ledger(root)
    return kept if kept.exists() else None


def _own_stages(root: Path) -> Json:
    """The user's part of `dvc.yaml`: its `vars`, and the stages that run none of our scripts."""
    ours = {file.as_posix() for file in _study_files(["stages/*.py"])}
    graph = parse_yaml(read_text(root / "dvc.yaml"), "dvc.yaml")
    bodies = graph.get("stages", {}).items() if isinstance(graph, dict) else ()
    stages = {name: own for name, own in bodies if ours.isdisjoint(str(own.get("cmd")).split())}
    return {"stages": stages, "vars": graph.get("vars")} if stages else {}


def _add_stages(file: Path, own: Json) -> None:
    if own:
        yaml, text = YAML(), io.StringIO()
        yaml.width, yaml.preserve_quotes = 200, True
        yaml.indent(mapping=2, sequence=4, offset=2)
        graph = yaml.load(read_text(file))
        graph["stages"].update(own["stages"])
        graph.update({"vars": own["vars"]} if own["vars"] else {})
        yaml.dump(graph, text)
        write_text(file, text.getvalue())


def _start_the_ledger(root: Path) -> None:
    """Enter those whom the present release forgot, before the user replaces their request."""
    from mome.service.recording import record_release
    from mome.study.study import Study

    try:
        record_release(Study(root))
    except InputError as error:
        log.warning(f"Keep the request as it is until a build has put it in the ledger: {error}")


def _extend_gitignore(root: Path) -> None:
    if (file := root / ".gitignore").is_file():
        own = read_text(file).splitlines()
        if added := [line for line in _IGNORED_SINCE if line not in own]:
            write_text(file, "".join(f"{line}\n" for line in (*own, *added)))


def use(root: Path, preset: str, overrides: Sequence[str] = ()) -> Path | None:
    """Write `params.yaml`. Returns where the one that it replaced was kept, if they differ."""
    _require_study(root)
    text = with_workable_precision(preset_text(preset, overrides), overrides, root)
    params = root / "params.yaml"
    arrange(root, parse_settings(text, preset).research)
    with suppress(InputError, OSError):  # the file that it replaces may be broken, or gone
        old = parse_yaml(read_text(params), params.name)
        text += "".join(
            f"\n{key}: {json.dumps(old[key])}\n" for key in sorted(own_sections(old, root))
        )
    backup = None
    if params.is_file() and params.read_bytes() != text.encode():
        backup = shutil.copyfile(params, root / "params.yaml.bak")
    write_text(params, text)
    return backup


def init(root: Path, preset: str = "quick", overrides: Sequence[str] = ()) -> None:
    """Make `root` a study. It may exist and hold data, but no file of its own is overwritten."""
    text = preset_text(preset, overrides)
    if root.exists() and not root.is_dir():
        raise InputError(f"{root} is a file. Name a new folder.")
    files = _study_files(_PARTS)
    for file in [Path("params.yaml"), *files]:
        if (root / file).exists():
            raise InputError(
                f"{root / file} already exists. Name a new folder; to change a study's preset, "
                "run `mome use` inside it."
            )
    text = with_workable_precision(text, overrides, root)
    for file in files:
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(_master(file), root / file)
    arrange(root, parse_settings(text, preset).research)
    write_text(root / "params.yaml", text)
    _put_under_git(root)


def _put_under_git(root: Path) -> None:
    """DVC needs a repository that does not ignore the study, or to be told that there is none."""

    def git(*arguments: str) -> int:
        return subprocess.run(["git", *arguments], cwd=root, capture_output=True).returncode

    trackable = 1  # what check-ignore answers inside a repository, for a file it does not ignore
    if not shutil.which("git") or (git("check-ignore", "dvc.yaml") != trackable and git("init")):
        with (root / ".dvc" / "config").open("a") as config:
            config.write("    no_scm = true\n")
