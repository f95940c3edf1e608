"""Comparing people's names. They match only as exact text; near matches give errors and hints."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from difflib import get_close_matches
from functools import cached_property, lru_cache

from mome.base.errors import suggest

APART = "test/"
"""This prefix marks a test identity, where the test set numbers its people afresh."""

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))
_WIDEST = 20  # digits that a number may have been padded to
_LONGEST = 6  # words in a name that is looked for inside other text
_UNSPACED = re.compile("[\\u0e00-\\u0e7f\\u3040-\\u9fff\\uac00-\\ud7af]")  # scripts that join words
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)


def visible(text: str) -> str:
    return text.translate(_INVISIBLE)


def normalise(name: str) -> str:
    """Remove the differences that a reader cannot see: in spaces, and in composed accents."""
    return unicodedata.normalize("NFC", " ".join(visible(name).split()))


def words(text: str) -> list[str]:
    """Split text into runs of letters and of digits, without case, accents or leading zeros."""
    if not text.isascii():
        parts = unicodedata.normalize("NFKD", text)
        text = "".join(part for part in parts if not unicodedata.combining(part))
    return [word.lstrip("0") or "0" for word in re.findall(r"\d+|[^\W\d_]+", text.casefold())]


def title_words(title: str) -> set[str]:
    """Split a heading or a folder's name into words. `isTrain` is two words."""
    return set(words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title)))


def folded(name: str) -> str:
    """Reduce a name so that case, accents, punctuation, leading zeros and word order are lost."""
    return " ".join(sorted(words(name)))


def names_within(text: str, is_name: Callable[[str], bool]) -> Iterator[str]:
    """Yield the folded names in a text. `alice smith` is taken whole, if that is a name."""
    rest = words(text)
    while rest:
        lengths = range(min(len(rest), _LONGEST), 0, -1)
        length = next((n for n in lengths if is_name(" ".join(sorted(rest[:n])))), 0)
        if length:
            yield " ".join(sorted(rest[:length]))
        rest = rest[length or 1 :]


def has_letters(text: str) -> bool:
    return any(map(str.isalpha, text))


@lru_cache(maxsize=2**16)
def as_number(text: str) -> str | None:
    """Return what a spreadsheet makes of a number: `3.10` is `3.1`, and `007` and `7e0` are `7`."""
    return f"{float(text.replace(',', '.')):.15g}" if _NUMBER.fullmatch(text) else None


def _numbers(key: str) -> tuple[str, ...]:
    return tuple(word for word in key.split() if word.isdecimal())


class Known:
    """The identities that a file may name: those with images, and any that are `excused`."""

    def __init__(
        self, names: Collection[str], excused: Callable[[str], bool] | None = None
    ) -> None:
        self.names, self.excused = {normalise(name) for name in names}, excused
        self._spellings = self._grouped(folded)

    def _grouped(self, key: Callable[[str], str | None]) -> dict[str, list[str]]:
        groups = defaultdict(list)
        for name in sorted(self.names):
            if group := key(name):
                groups[group].append(name)
        return dict(groups)

    @cached_property
    def _by_value(self) -> dict[str, list[str]]:
        return self._grouped(as_number)

    @cached_property
    def _by_numbers(self) -> dict[tuple[str, ...], list[str]]:
        groups = defaultdict(list)
        for key in self._spellings:
            groups[_numbers(key)].append(key)
        return dict(groups)

    def __contains__(self, name: str) -> bool:
        return name in self.names or bool(self.excused and self.excused(name))

    def alike(self, name: str) -> list[str]:
        """Return the known names that equal this one once folded, including the name itself."""
        padded = range(len(name), _WIDEST) if name.isdecimal() else ()
        guesses = (guess for guess in (name, *map(name.zfill, padded)) if guess in self)
        return sorted({*self._spellings.get(folded(name), []), *guesses})

    def equal_in_value(self, number: str) -> list[str]:
        """Return the known names that a spreadsheet would have turned into this number."""
        value = as_number(number)
        alike = (name for name in self.alike(number) if as_number(name) == value)
        return sorted({*alike, *self._by_value.get(value or "", [])})

    def near(self, text: str) -> list[str]:
        """Return the known names that this text could be a misspelling of. Digits must match."""
        key = folded(text)
        close = get_close_matches(key, self._by_numbers.get(_numbers(key), []), 3, 0.8)
        matches = (name for other in close for name in self._spellings[other])
        return sorted({*self.alike(normalise(text)), *matches})

    def within(self, text: str) -> list[str]:
        """Return the known names inside a longer text. A number must be a whole word there."""
        keys = filter(has_letters, names_within(text, self._spellings.__contains__))
        written = (word.strip(".:!?()[]#'\"") for word in text.split())
        names = [name for key in keys for name in self._spellings[key]]
        if not has_letters(text):
            names += (run for run in re.findall(r"\b0\d+", text) if run in self.names)
        elif _UNSPACED.search(text):
            names += (name for name in self.names if _UNSPACED.search(name) and name in text)
        return sorted({*names, *(w for w in written if w in self.names and not has_letters(w))})

    def hint(self, name: str) -> str:
        """Return a sentence that offers the nearest names, or an empty string."""
        alike = self.alike(name) or self.alike(APART + name)
        return f" Did you mean {' or '.join(alike)}?" if alike else suggest(name, self.names)
