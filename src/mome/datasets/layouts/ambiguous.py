"""A reading of the data that may be wrong, and the settings that settle it."""

import json

from mome.base.errors import InputError
from mome.base.files import Json
from mome.config.data import Data


class AmbiguousLayout(InputError):
    """Each answer is a change to the `data` section.

    `fix` is for a reading that is wrong; with none, other layouts are tried on the files.
    `otherwise` is for one that is right.
    """

    def __init__(self, why: str, fix: Json | None = None, otherwise: Json | None = None) -> None:
        super().__init__(why)
        self.fix, self.otherwise = fix, otherwise


def changed(data: Data, change: Json) -> Data:
    """Lists and mappings are added to. With a new format, what described the old one is dropped."""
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
    """A paragraph with the whole section, as it can be pasted whatever the names hold."""
    values = data.model_dump(exclude_defaults=True)
    lines = "".join(f"\n  {key}: {_yaml(value)}" for key, value in values.items())
    return f"{condition}, replace the data section of params.yaml with:\n\ndata:{lines}\n"


def _yaml(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return "".join(letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in text)
