"""The errors that end a command with a message instead of a traceback."""

import errno
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

TRY_AGAIN = 75
"""The status after an I/O error that may pass, on which a launcher submits the job again."""

_PASSING = (errno.EAGAIN, errno.EBUSY, errno.EIO, errno.ENOLCK, errno.ESTALE, errno.ETIMEDOUT)


def is_passing(error: BaseException) -> bool:
    """Whether it is how a shared disk fails for a moment."""
    return isinstance(error, OSError) and error.errno in _PASSING


class InputError(ValueError):
    """Bad input. The message names the file, row or key, and the remedy."""

    def __init__(self, *arguments: object) -> None:
        super().__init__(*arguments)
        self.problems = [str(self)]


class Problems(InputError):
    """Several bad inputs, found in one pass."""

    SHOWN = 20

    def __init__(self, problems: Iterable[str]) -> None:
        distinct = list(dict.fromkeys(problems))
        rest = len(distinct) - self.SHOWN
        more = [f"... and {rest} more; `mome check` lists them all."] if rest > 0 else []
        super().__init__("\n  ".join([*distinct[: self.SHOWN], *more]))
        self.problems = distinct


@contextmanager
def noting(problems: list[str]) -> Iterator[None]:
    """Add the block's bad input to a list, and go on."""
    try:
        yield
    except InputError as error:
        problems += error.problems


class CheckFailed(RuntimeError):
    """The input was fine, but something that the build must prove is not so."""


@contextmanager
def exit_on_bad_input() -> Iterator[None]:
    """End the program with one message: status 2 for bad input, 1 for a failed check."""
    try:
        yield
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    except CheckFailed as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(1) from None
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        print(f"error: {where}{error.strerror or error}. Fix that and run again.", file=sys.stderr)
        raise SystemExit(TRY_AGAIN if is_passing(error) else 2) from None


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence offering the nearest known names, or nothing."""
    near = get_close_matches(name, sorted(known), n=3)
    return f" Did you mean {' or '.join(near)}?" if near else ""


def some(names: Iterable[str], limit: int = 5, between: str = ", ") -> str:
    """The first few names, and how many are left unsaid."""
    listed = list(names)
    rest = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return between.join(listed[:limit]) + rest
