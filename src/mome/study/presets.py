"""The presets, each of which gives a complete `params.yaml`, and how a study differs from one."""

from collections.abc import Sequence
from pathlib import Path

from mome.base.errors import InputError, suggest
from mome.config.overlays import resolve_preset
from mome.config.params import parse_settings, with_overrides
from mome.config.schema import Settings
from mome.config.values import flattened, parse_yaml

# A study that changes only these can still be compared with the preset's published figures.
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
    "original.enabled",
    "consolidate.enabled",
    "references.matched",
)


def template() -> Path:
    """Return the folder that new studies are copied from: a wheel's own copy, or the checkout."""
    package = Path(__file__).parents[1]
    return package / "_study" if (package / "_study").is_dir() else package.parent.parent


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(template().glob("workflow/presets/*.yaml"))}


def preset_text(name: str, overrides: Sequence[str] = ()) -> str:
    """Return the text of a preset with `KEY=VALUE` overrides applied, after validating it."""
    known = presets()
    if name not in known:
        raise InputError(
            f"there is no preset {name!r}.{suggest(name, known)} "
            f"The presets are {', '.join(known)}.",
            "unknown-preset",
        )
    text = resolve_preset(known[name])
    if overrides:
        given = flattened(parse_yaml(with_overrides("{}", overrides), "--set"))
        if given.get("model.timm.stages", 1) is None:
            # The preset's stripes are cut from the feature map of the stage that it names.
            overrides = ["model.timm.stripes=1", *overrides]
        text = with_overrides(text, overrides)
    parse_settings(text, "--set" if overrides else f"preset {name}")
    return text


def changed_from(preset: str, settings: Settings) -> list[str]:
    """Return the keys of the settings that shape a result and differ from the preset's."""
    published = parse_settings(preset_text(preset), preset)
    before, after = flattened(published.model_dump()), flattened(settings.model_dump())
    # Adding or removing a baseline does not change the results of any other method.
    unshared = published.baselines.keys() ^ settings.baselines.keys()
    ignored = {"baselines", *(f"baselines.{name}" for name in unshared)}
    return [
        key
        for key in after | before
        if after.get(key) != before.get(key)
        and ".".join(key.split(".")[:2]) not in ignored
        and not key.startswith(_INCIDENTAL)
    ]
