"""Whether a model that was picked with `--set` can keep a preset's portable arithmetic."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mome.base.errors import InputError
from mome.base.files import expanded
from mome.base.progress import log
from mome.config.model import OWN_BACKBONES
from mome.config.params import overridden, parse_settings, with_overrides
from mome.config.schema import Settings
from mome.engine import custom
from mome.numerics.arithmetic import PORTABLE


def _obstacle(settings: Settings, root: Path) -> str | None:
    if (model := settings.model).is_custom:
        if not (file := root.resolve() / expanded(model.backbone.rpartition(":")[0])).is_file():
            return f"{file} is not there yet, so its operations could not be tried"
        model = overridden(model, {"source_digest": custom.trust(file)})

    from mome.certify.trial import try_portably
    from mome.numerics.gate import Unportable

    with suppress(InputError):  # any other fault is for `mome check` to report
        try:
            try_portably(model, (settings.data.height, settings.data.width))
        except Unportable as refusal:
            return f"{model.backbone} uses {refusal.operation}, which has no portable form"
    return None


def with_workable_precision(text: str, overrides: Sequence[str], root: Path) -> str:
    """The settings with `auto` for `portable`, if their model needs that and no one chose."""
    settings = parse_settings(text, "--set")
    chosen = any(one.partition("=")[0].strip() == "precision" for one in overrides)
    changed = any(one.lstrip().startswith("model") for one in overrides)
    tried = changed and not chosen and settings.model.backbone not in OWN_BACKBONES
    if not tried or settings.precision != PORTABLE or not (why := _obstacle(settings, root)):
        return text
    log.warning(
        f"precision is auto, not portable: {why}. Results will differ between machines, and the "
        "certificate will replay only on this kind of processor with these libraries. With "
        "`precision: portable` in params.yaml, `mome check` tries the model again."
    )
    return with_overrides(text, ["precision=auto"])
