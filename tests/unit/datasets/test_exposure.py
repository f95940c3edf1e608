"""One function says whether something saw a forgotten image, and doubt counts as yes."""

import pytest

from mome.datasets.exposure import saw_forgotten
from toys import image

ANN, BO = image("ann", 0), image("bo", 0)


@pytest.mark.parametrize(
    ("lists", "answer"),
    [
        ([[BO], []], "no"),
        ([[BO], [ANN]], "yes"),
        ([None, [ANN]], "yes"),
        ([[BO], None], "unknown"),
        ([], "unknown"),
    ],
)
def test_only_a_certain_no_is_false(lists, answer):
    exposure = saw_forgotten(iter(lists), lambda record: record.identity == "ann")
    assert exposure.answer == answer
    assert bool(exposure) == (answer != "no")
    assert exposure.images == ({ANN} if answer == "yes" else set())
