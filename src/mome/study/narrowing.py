"""Switches `dvc.yaml` between the whole graph and the stages that lead to a release.

No setting can remove a stage from DVC's graph. So with `research: false`, `dvc.yaml` holds only the
release's stages, and the whole graph waits in `workflow/research.yaml`.
"""

import io
import itertools
from pathlib import Path

from ruamel.yaml import YAML

from mome.base.errors import InputError
from mome.base.files import read_text, write_text
from mome.config.values import parse_yaml

WHOLE, NARROWING = "workflow/research.yaml", "workflow/release.yaml"

_HEADING = f"""\
# The stages that lead to a release, written from {WHOLE} and {NARROWING}.
# `mome research` puts the whole graph back.
"""


def is_narrow(root: Path) -> bool:
    return (root / WHOLE).is_file()


def whole_graph(root: Path) -> Path:
    return root / (WHOLE if is_narrow(root) else "dvc.yaml")


def definition(root: Path, research: bool) -> str:
    """Return the text that `dvc.yaml` has, or would have after `arrange`."""
    if is_narrow(root) != research:
        return read_text(root / "dvc.yaml")
    return read_text(root / WHOLE) if research else _narrowed(root)


def _narrowed(root: Path) -> str:
    if not (root / NARROWING).is_file():
        raise InputError(
            f"research is false, which needs {NARROWING}. Run `mome upgrade`.", "bad-graph"
        )
    whole = parse_yaml(read_text(whole_graph(root)), "dvc.yaml")["stages"]
    narrowing = parse_yaml(read_text(root / NARROWING), NARROWING)
    stages = {name: body for name, body in whole.items() if name in narrowing["keep"]}
    yaml, text = YAML(), io.StringIO()
    yaml.width, yaml.representer.ignore_aliases = 200, lambda _: True
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump({"stages": stages | narrowing["stages"]}, text)
    return _HEADING + text.getvalue()


def place_for_replaced(root: Path) -> Path:
    """Return a new folder in which to keep the user's files before they are replaced."""
    folders = (root / ".mome" / "replaced" / str(number) for number in itertools.count(1))
    return next(folder for folder in folders if not folder.exists())


def arrange(root: Path, research: bool) -> None:
    """Make `dvc.yaml` the graph that the setting asks for. An edited file is kept aside."""
    graph = root / "dvc.yaml"
    if is_narrow(root) != research:
        return
    if research:
        if read_text(graph) != _narrowed(root):
            write_text(place_for_replaced(root) / "dvc.yaml", read_text(graph))
        (root / WHOLE).replace(graph)
    else:
        narrow = _narrowed(root)
        write_text(root / WHOLE, read_text(graph))
        write_text(graph, narrow)
