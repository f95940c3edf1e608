"""The `relearning` section."""

from typing import Annotated

from pydantic import Field

from mome.config.section import Natural, Positive, Section


class Relearning(Section):
    steps: Natural = 20  # 0 leaves the test out
    lr: Positive = 3e-4
    identities: Annotated[int, Field(ge=5)] = 100  # at most, of the taught, the others and controls
    images: Annotated[int, Field(ge=2)] = 10  # at most, of each
