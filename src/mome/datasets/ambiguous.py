"""The error for data that can be read in more than one way, and the settings that resolve it."""

import json

from mome.base.errors import InputError
from mome.base.files import Json
from mome.config.data import Data


class AmbiguousLayout(InputError):
    """The data may have been misread. Each possible answer is a change to the `data` section.

    `fix` is the change to make if it was misread; without one, other layouts are tried on the
    files. `confirm` is the change that says that it was read correctly.
    """

    def __init__(
        self, message: str, code: str, fix: Json | None = None, confirm: Json | None = None
    ) -> None:
        super().__init__(message, code)
        self.fix, self.confirm = fix, confirm


def changed(data: Data, change: Json) -> Data:
    """Apply a change. It extends lists and mappings, and a new format drops the old options."""
    values = data.model_dump(exclude_defaults=True)
    if "format" in change:
        values.pop("pattern", None)
    if change.get("format", data.format) != data.format:
        kept = ("root", "height", "width", "nobody")
        values = {key: value for key, value in values.items() if key in kept}
    for key, new in change.items():
        if isinstance(old := values.get(key), dict):
            new = old | new
        elif isinstance(new, list) and old:
            new = list(dict.fromkeys([*([old] if isinstance(old, str) else old), *new]))
        values[key] = new
    return Data.model_validate(values)


def answer(condition: str, data: Data) -> str:
    """Return a paragraph with the whole `data` section, quoted so that it is safe to paste."""
    values = data.model_dump(exclude_defaults=True)
    lines = "".join(f"\n  {key}: {_yaml(value)}" for key, value in values.items())
    return f"{condition}, replace the data section of params.yaml with:\n\ndata:{lines}\n"


def _yaml(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return "".join(letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in text)
