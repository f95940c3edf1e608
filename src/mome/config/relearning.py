"""The `relearning` section."""

from typing import Annotated

from pydantic import Field

from mome.config.section import Natural, Positive, Section


class Relearning(Section):
    """The test of how quickly a model relearns the forgotten people."""

    steps: Natural = 20
    """The number of AdamW steps. 0 leaves the test out."""
    lr: Positive = 3e-4
    """The learning rate of those steps."""
    identities: Annotated[int, Field(ge=5)] = 100
    """The most people to teach, to retrieve, and to use as controls."""
    images: Annotated[int, Field(ge=2)] = 10
    """The most images to use of each person."""
