"""Comparing people's names. Two are equal only as text; the rest is for warnings and hints."""

import re
import unicodedata
from collections.abc import Callable, Collection
from difflib import get_close_matches

from mome.errors import suggest

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))
_WIDEST = 20  # digits that a number may have been padded to


def normalise(name: str) -> str:
    """Without what a reader cannot see: how accents are composed, and which spaces are used."""
    visible = name.translate(_INVISIBLE)
    return unicodedata.normalize("NFC", " ".join(visible.split()))


def folded(name: str) -> str:
    """Without case, accents, punctuation, leading zeros or the order of words."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    words = re.findall(r"\d+|[^\W\d_]+", plain.casefold())
    return " ".join(sorted(word.lstrip("0") or "0" for word in words))


class Known:
    """The identities that a file may name: these, and any that are `excused` from having images."""

    def __init__(
        self, names: Collection[str], excused: Callable[[str], bool] | None = None
    ) -> None:
        self.names, self.excused = {normalise(name) for name in names}, excused
        self._spellings: dict[str, list[str]] = {}
        for name in sorted(self.names):
            self._spellings.setdefault(folded(name), []).append(name)

    def __contains__(self, name: str) -> bool:
        return name in self.names or bool(self.excused and self.excused(name))

    def alike(self, name: str) -> list[str]:
        """Those that are the same once folded, the name itself among them if it is known."""
        padded = range(len(name), _WIDEST) if name.isdecimal() else ()
        guesses = (guess for guess in (name, *map(name.zfill, padded)) if guess in self)
        return sorted({*self._spellings.get(folded(name), []), *guesses})

    def resemble(self, text: str) -> bool:
        """Whether it could be one of them, misspelt."""
        name = normalise(text)
        near = folded(name) and get_close_matches(folded(name), self._spellings, 1, 0.8)
        return bool(name and (near or self.alike(name)))

    def hint(self, name: str) -> str:
        """A sentence offering the nearest names, or nothing."""
        alike = self.alike(name)
        return f" Did you mean {' or '.join(alike)}?" if alike else suggest(name, self.names)
