"""Finds out whether a model that was picked with `--set` can use portable arithmetic."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mome.base.errors import InputError
from mome.base.files import expand_home
from mome.base.progress import warn
from mome.config.model import OWN_BACKBONES
from mome.config.params import parse_settings, with_overrides
from mome.config.schema import Settings
from mome.config.values import overridden
from mome.engine import custom
from mome.numerics.arithmetic import PORTABLE


def _why_not_portable(settings: Settings, root: Path) -> str | None:
    if (model := settings.model).is_custom:
        if not (file := root.resolve() / expand_home(model.backbone.rpartition(":")[0])).is_file():
            return f"{file} does not exist yet, so its operations could not be tried"
        model = overridden(model, {"source_digest": custom.trust(file)})

    from mome.certify.trial import try_portably
    from mome.numerics.dispatch import Unportable

    with suppress(InputError):  # `mome check` reports any other fault.
        try:
            try_portably(model, (settings.data.height, settings.data.width))
        except Unportable as refusal:
            return f"{model.backbone} uses {refusal.operation}, which has no portable kernel"
    return None


def with_workable_precision(text: str, overrides: Sequence[str], root: Path) -> str:
    """Change `portable` to `auto` if the model needs that and the user did not choose."""
    settings = parse_settings(text, "--set")
    keys = [override.partition("=")[0].strip() for override in overrides]
    other_model = settings.model.backbone not in OWN_BACKBONES and any(
        key.startswith("model") for key in keys
    )
    if "precision" in keys or settings.precision != PORTABLE or not other_model:
        return text
    if not (reason := _why_not_portable(settings, root)):
        return text
    warn(
        f"precision is auto, not portable: {reason}. Results will differ between machines, and the "
        "certificate will replay only on this kind of processor with these libraries. To "
        "try again, set precision to portable in params.yaml, and run `mome check`.",
        "precision-not-portable",
    )
    return with_overrides(text, ["precision=auto"])
