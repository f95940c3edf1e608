"""The `data` and `split` sections: which images there are, and who is forgotten."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from mome.config.section import (
    Count,
    Natural,
    Section,
    Seeds,
    Share,
    Text,
)

FEWEST_CONTROLS = 5


FORMATS = {
    "generated": "market.read_generated",
    "folders": "folders.read",
    "pattern": "patterns.read",
    "manifest": "tables.read",
    "market": "market.read",
    "msmt17": "msmt17.read",
    "veri": "veri.read",
    "regdb": "regdb.read",
    "cifar10": "classes.read",
    "cifar100": "classes.read",
    "tinyimagenet": "classes.read",
}
"""Each format's reader, in `mome.datasets`: a function from a `Source` to a list of images."""

OWN_FORMATS = ("folders", "pattern", "manifest")
CLASS_FORMATS = ("cifar10", "cifar100", "tinyimagenet")

_COLUMNS = ("path", "identity", "camera", "role", "bbox", "corners", "x", "y", "w", "h", "x2", "y2")
_ONLY_FOR = {
    "viewpoints": ("veri",),
    "per_class": CLASS_FORMATS,
    "pattern": OWN_FORMATS,
    "roles": OWN_FORMATS,
    "columns": ("manifest",),
    "images": ("manifest",),
    "nobody": tuple(name for name in FORMATS if name not in CLASS_FORMATS),
    "shared_names": (*OWN_FORMATS, "market", "veri"),
}


def _quoted(names: Any) -> Any:
    if isinstance(names, list | dict) and any(not isinstance(name, str) for name in names):
        raise ValueError('put each name in quotes, as in "0042", or YAML drops its zeros')
    return names


class Generated(Section):
    seed: Natural = 0
    train_identities: Count = 120
    test_identities: Count = 80
    images: Annotated[int, Field(ge=4)] = 12
    cameras: Annotated[int, Field(ge=1, le=9)] = 4
    version: Literal[1, 2, 3] = 1  # from 2, the same under every version of numpy; 3 is harder


class PerClass(Section):
    train: Count | None = None
    test: Count | None = None


class Data(Section):
    format: Literal[tuple(FORMATS)]  # type: ignore[valid-type]
    root: Text
    height: Annotated[int, Field(ge=8)]
    width: Annotated[int, Field(ge=8)]
    generated: Generated = Generated()
    viewpoints: Text | None = None
    trial: Annotated[int, Field(ge=1, le=10)] = 1
    per_class: PerClass = PerClass()
    pattern: Text | list[Text] | None = None
    images: Text | None = None
    columns: dict[str, Text | Count | None] = Field(default_factory=dict)
    roles: dict[str, Literal["train", "test", "query", "gallery", "excluded"]] = Field(
        default_factory=dict
    )
    nobody: list[Text] | None = None
    shared_names: Literal["same", "different"] | None = None
    confirmed: list[Literal["people", "labels", "cameras", "boxes"]] = Field(default_factory=list)

    @property
    def patterns(self) -> list[str]:
        return [self.pattern] if isinstance(self.pattern, str) else self.pattern or []

    @property
    def asks_of_shared_names(self) -> bool:
        """Whether a name in both the training and the test set could be two people."""
        return self.shared_names is None and self.format in _ONLY_FOR["shared_names"]

    @field_validator("nobody", "roles", mode="before")
    @classmethod
    def _labels_are_text(cls, labels: Any) -> Any:
        listed = isinstance(labels, list)
        return _quoted(["-1" if label == -1 else label for label in labels] if listed else labels)

    @field_validator("pattern", mode="before")
    @classmethod
    def _a_pattern_is_text(cls, pattern: Any) -> Any:
        if any(isinstance(one, dict) for one in (pattern if type(pattern) is list else [pattern])):
            raise ValueError('put it in quotes, as in "{identity}/*", or YAML reads its braces')
        return pattern

    @field_validator("columns")
    @classmethod
    def _columns_are_known(cls, columns: dict[str, Any]) -> dict[str, Any]:
        columns = {"role" if name == "split" else name: title for name, title in columns.items()}
        if unknown := [name for name in columns if name not in _COLUMNS]:
            raise ValueError(f"{unknown[0]} is none of {', '.join(_COLUMNS)}; correct it")
        return columns

    @model_validator(mode="after")
    def _options_fit_the_format(self) -> Self:
        for key in self.model_dump(exclude_defaults=True):
            if self.format not in _ONLY_FOR.get(key, FORMATS):
                raise ValueError(
                    f"{key} is for the format {' or '.join(_ONLY_FOR[key])}; remove it"
                )
        if self.format != "pattern" and any("{identity" in text for text in self.patterns):
            raise ValueError("pattern has {identity}, so set format to pattern")
        return self


class Split(Section):
    seeds: Seeds
    request: Text | None = None
    column: Text | None = None
    fraction: Share = 0.5
    keep: Count | Literal["all"] = 4
    controls: Natural = 0
    validation: Natural = 0
    absent: list[Text] = Field(default_factory=list)
    test_fraction: Annotated[float, Field(ge=0, le=0.5)] = 0.1

    @field_validator("absent", mode="before")
    @classmethod
    def _names_are_text(cls, names: Any) -> Any:
        return _quoted(names)

    @model_validator(mode="after")
    def _enough_controls(self) -> Self:
        if 0 < self.controls < FEWEST_CONTROLS:
            raise ValueError(
                f"too few controls for the embedding audit; set split.controls to "
                f"{FEWEST_CONTROLS} or more, or to 0 to use the gallery's identities"
            )
        return self
