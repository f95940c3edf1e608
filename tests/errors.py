"""Asserting on an error's code, so that a test does not depend on the wording of its message."""

import re
from contextlib import contextmanager

import pytest

from mome.base.errors import InputError


def codes_in(output):
    """Return the codes of the errors and warnings that a command printed."""
    return set(re.findall(r"\[([a-z0-9]+(?:-[a-z0-9]+)+)\] ", output))


@contextmanager
def raises_code(code, *named, kind=InputError):
    """Expect an error with this code, whose message names each of these files, keys or values."""
    with pytest.raises(kind) as caught:
        yield caught
    assert code in caught.value.codes, caught.value
    for name in named:
        assert str(name) in str(caught.value)


def assert_said(result, status, code, *named):
    """Check a command's status, one of its codes, and the names in its message, and return that."""
    actual, _, message = result
    assert actual == status, message
    assert code in codes_in(message), message
    for name in named:
        assert str(name) in message
    return message
