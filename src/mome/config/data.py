"""The `data` and `split` sections: which images there are, and who is forgotten."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from mome.config.section import (
    Count,
    Natural,
    OpenUnit,
    Section,
    Seeds,
    Text,
)

FEWEST_CONTROLS = 5


CLASS_FORMATS = ("cifar10", "cifar100", "tinyimagenet")


class Generated(Section):
    seed: Natural = 0
    train_identities: Count = 120
    test_identities: Count = 80
    images: Annotated[int, Field(ge=4)] = 12
    cameras: Annotated[int, Field(ge=1, le=9)] = 4
    version: Literal[1, 2] = 1  # 2 draws the same people under every version of numpy


class PerClass(Section):
    train: Count | None = None
    test: Count | None = None


class Data(Section):
    format: Literal[
        "generated",
        "folders",
        "manifest",
        "market",
        "veri",
        "regdb",
        "cifar10",
        "cifar100",
        "tinyimagenet",
    ]
    root: Text
    height: Annotated[int, Field(ge=8)]
    width: Annotated[int, Field(ge=8)]
    generated: Generated = Generated()
    viewpoints: Text | None = None
    trial: Annotated[int, Field(ge=1, le=10)] = 1
    per_class: PerClass = PerClass()

    @model_validator(mode="after")
    def _options_fit_the_format(self) -> Self:
        if self.viewpoints and self.format != "veri":
            raise ValueError("viewpoints are for the veri format; set it to null")
        if self.per_class != PerClass() and self.format not in CLASS_FORMATS:
            raise ValueError(f"per_class is for {', '.join(CLASS_FORMATS)}; remove it")
        return self


class Split(Section):
    seeds: Seeds
    request: Text | None = None
    column: Text | None = None
    fraction: OpenUnit = 0.5
    keep: Count | Literal["all"] = 4
    controls: Natural = 0
    validation: Natural = 0
    absent: list[Text] = Field(default_factory=list)
    test_fraction: Annotated[float, Field(ge=0, le=0.5)] = 0.1

    @field_validator("absent", mode="before")
    @classmethod
    def _names_are_text(cls, names: Any) -> Any:
        if isinstance(names, list) and any(not isinstance(name, str) for name in names):
            raise ValueError('put each identity in quotes, as in ["0042"], or YAML drops its zeros')
        return names

    @model_validator(mode="after")
    def _enough_controls(self) -> Self:
        if 0 < self.controls < FEWEST_CONTROLS:
            raise ValueError(
                f"too few controls for the embedding audit; set split.controls to "
                f"{FEWEST_CONTROLS} or more, or to 0 to use the gallery's identities"
            )
        return self
