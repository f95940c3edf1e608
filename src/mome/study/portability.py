"""Whether a study's stages, and a model picked with `--set`, can keep portable arithmetic."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mome.base.errors import InputError
from mome.base.files import expand_home, read_text
from mome.base.progress import log
from mome.config.model import OWN_BACKBONES
from mome.config.params import parse_settings, with_overrides
from mome.config.schema import Settings
from mome.config.values import overridden, parse_yaml
from mome.engine import custom
from mome.numerics.arithmetic import PORTABLE


def predates_portability(root: Path) -> bool:
    """Whether its `prepare` would resize with Pillow, whatever the precision."""
    if not (graph := root / "dvc.yaml").is_file():
        return False
    prepare = parse_yaml(read_text(graph), graph.name).get("stages", {}).get("prepare", {})
    return "precision" not in prepare.get("params", ["precision"])


def _obstacle(settings: Settings, root: Path) -> str | None:
    if (model := settings.model).is_custom:
        if not (file := root.resolve() / expand_home(model.backbone.rpartition(":")[0])).is_file():
            return f"{file} is not there yet, so its operations could not be tried"
        model = overridden(model, {"source_digest": custom.trust(file)})

    from mome.certify.trial import try_portably
    from mome.numerics.dispatch import Unportable

    with suppress(InputError):  # any other fault is for `mome check` to report
        try:
            try_portably(model, (settings.data.height, settings.data.width))
        except Unportable as refusal:
            return f"{model.backbone} uses {refusal.operation}, which has no portable form"
    return None


def with_workable_precision(text: str, overrides: Sequence[str], root: Path) -> str:
    """The settings with `auto` for `portable`, if the study needs that and no one chose."""
    settings = parse_settings(text, "--set")
    chosen = any(one.partition("=")[0].strip() == "precision" for one in overrides)
    changed = any(one.lstrip().startswith("model") for one in overrides)
    if chosen or settings.precision != PORTABLE:
        return text
    why = "this study's stages need `mome upgrade`" if predates_portability(root) else None
    if not why and changed and settings.model.backbone not in OWN_BACKBONES:
        why = _obstacle(settings, root)
    if not why:
        return text
    log.warning(
        f"precision is auto, not portable: {why}. Results will differ between machines, and the "
        "certificate will replay only on this kind of processor with these libraries. To "
        "try again, set precision to portable in params.yaml, and run `mome check`."
    )
    return with_overrides(text, ["precision=auto"])
