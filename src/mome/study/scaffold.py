"""Makes a study folder, and changes the preset or the mode of an existing study."""

import json
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mome.base.errors import InputError
from mome.base.files import read_text, write_text
from mome.config.params import own_sections, parse_settings, with_overrides
from mome.config.values import parse_yaml
from mome.study.narrowing import NARROWING, arrange, whole_graph
from mome.study.portability import with_workable_precision
from mome.study.presets import preset_text, template
from mome.study.version_stamp import STAMP, require_current_version

_STUDY_FILES = (
    ".dvc/.gitignore",
    ".dvc/config",
    ".dvcignore",
    ".gitattributes",
    ".gitignore",
    "data/README.md",
    "profiles/*/config.yaml",
    "Snakefile",
    "dvc.yaml",
    "stages/*.py",
    "workflow/*.rst",
    "workflow/*.smk",
    "workflow/params.schema.json",
    NARROWING,
    STAMP,
)


def study_files() -> dict[str, Path]:
    """Return the files that every study gets, by their paths in the study."""
    source = template()
    paths = (path for pattern in _STUDY_FILES for path in sorted(source.glob(pattern)))
    files = {path.relative_to(source).as_posix(): path for path in paths}
    return files | {"dvc.yaml": whole_graph(source)}


def require_study(root: Path) -> None:
    if not (root / "dvc.yaml").is_file():
        raise InputError(
            f"{root} is not a study. Run this in one, or make one with `mome init DIR`.",
            "not-a-study",
        )


def set_research(root: Path, research: bool) -> None:
    """Turn the research stages on or off, in the settings and in the graph."""
    require_study(root)
    require_current_version(root)
    parse_yaml(text := read_text(root / "params.yaml"), "params.yaml")
    parse_settings(text := with_overrides(text, [f"research={research}"]), "params.yaml", root)
    arrange(root, research)
    write_text(root / "params.yaml", text)


def use(root: Path, preset: str, overrides: Sequence[str] = ()) -> Path | None:
    """Write a preset as `params.yaml`. Return the backup of the old file, if it was different."""
    require_study(root)
    require_current_version(root)
    text = with_workable_precision(preset_text(preset, overrides), overrides, root)
    params = root / "params.yaml"
    arrange(root, parse_settings(text, preset).research)
    with suppress(InputError, OSError):  # The old file may be broken or missing.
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
    """Make `root` a study. The folder may exist and hold data, but no file is overwritten."""
    text, files = preset_text(preset, overrides), study_files()
    files[".github/workflows/mome-diff.yml"] = template() / "workflow/github/mome-diff.yml"
    attributes = read_text(files.pop(".gitattributes"))
    if root.exists() and not root.is_dir():
        raise InputError(f"{root} is a file. Name a new folder.", "not-a-folder")
    for name in ["params.yaml", *files]:
        if (root / name).exists():
            raise InputError(
                f"{root / name} already exists. Name a new folder. To change a study's preset, "
                "run `mome use` inside it.",
                "file-exists",
            )
    text = with_workable_precision(text, overrides, root)
    for name, source in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, root / name)
    if (existing := root / ".gitattributes").exists():  # Its lines come last, and so still win.
        attributes += read_text(existing)
    write_text(existing, attributes)
    arrange(root, parse_settings(text, preset).research)
    write_text(root / "params.yaml", text)
    _put_under_git(root)


def _put_under_git(root: Path) -> None:
    """Give DVC a git repository that does not ignore the study, or tell it that there is none."""

    def git(*arguments: str) -> int:
        return subprocess.run(["git", *arguments], cwd=root, capture_output=True).returncode

    trackable = (
        1  # `git check-ignore` gives this inside a repository that does not ignore the file.
    )
    if not shutil.which("git") or (git("check-ignore", "dvc.yaml") != trackable and git("init")):
        from dvc.config import Config

        with Config(str(root / ".dvc")).edit() as config:
            config["core"]["no_scm"] = True
