"""The errors that end a command with a message instead of a traceback."""

import errno
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

TRY_AGAIN = 75
"""The exit status after a transient I/O error. A launcher then submits the job again."""

_TRANSIENT = (errno.EAGAIN, errno.EBUSY, errno.EIO, errno.ENOLCK, errno.ESTALE, errno.ETIMEDOUT)


def is_transient(error: BaseException) -> bool:
    """Return whether the error is of the kind that a shared disk gives for a moment."""
    return isinstance(error, OSError) and error.errno in _TRANSIENT


class MomeError(Exception):
    """An error with a message for people and, optionally, a code that programs can rely on."""

    status = 1

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.codes = [code] if code else []


class CheckFailed(MomeError, RuntimeError):
    """The input was fine, but something that the build must prove is not true."""


class InputError(MomeError, ValueError):
    """The input is bad. The message names the file, row or key, and gives a remedy."""

    status = 2

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message, code)
        self.problems: list[str] = [Problem(message, code)]


class Problem(str):
    """A message about bad input, which keeps its error code while it waits in a list."""

    code: str | None

    def __new__(cls, message: str, code: str | None = None) -> "Problem":
        problem = super().__new__(cls, message)
        problem.code = code
        return problem


class Problems(InputError):
    """Several bad inputs were found in one pass."""

    SHOWN = 20

    def __init__(self, problems: Iterable[str]) -> None:
        distinct = list(dict.fromkeys(problems))
        rest = len(distinct) - self.SHOWN
        more = [f"... and {rest} more; `mome check` lists them all."] if rest > 0 else []
        super().__init__("\n  ".join([*distinct[: self.SHOWN], *more]))
        self.problems = distinct
        self.codes = sorted({p.code for p in distinct if isinstance(p, Problem) and p.code})


@contextmanager
def collect_errors(problems: list[str]) -> Iterator[None]:
    """Add any bad input that the block reports to a list, instead of stopping."""
    try:
        yield
    except InputError as error:
        problems += error.problems


@contextmanager
def exit_on_bad_input() -> Iterator[None]:
    """End the program with one message: status 2 for bad input, and 1 for a failed check."""
    try:
        yield
    except MomeError as error:
        codes = "".join(f"[{code}] " for code in error.codes)
        print(f"error: {codes}{error}", file=sys.stderr)
        raise SystemExit(error.status) from None
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        print(f"error: {where}{error.strerror or error}. Fix that and run again.", file=sys.stderr)
        raise SystemExit(TRY_AGAIN if is_transient(error) else 2) from None


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known names, if any are near."""
    near = get_close_matches(name, sorted(known), n=3)
    return f" Did you mean {' or '.join(near)}?" if near else ""


def format_list(names: Iterable[str], limit: int = 5, between: str = ", ") -> str:
    """Join the first few names, and say how many more there are."""
    listed = list(names)
    rest = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return between.join(listed[:limit]) + rest
