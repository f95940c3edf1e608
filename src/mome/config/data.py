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
"""The function in `mome.datasets` that reads each format. It returns a list of images."""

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


def _require_quoted(names: Any) -> Any:
    if isinstance(names, list | dict) and any(not isinstance(name, str) for name in names):
        raise ValueError('put each name in quotes, as in "0042", or YAML drops its zeros')
    return names


class Generated(Section):
    """The pedestrians that the format `generated` draws."""

    seed: Natural = 0
    """The seed from which the people are drawn."""
    train_identities: Count = 120
    """The number of people in the training set."""
    test_identities: Count = 80
    """The number of people in the test set."""
    images: Annotated[int, Field(ge=4)] = 12
    """The number of images of each person."""
    cameras: Annotated[int, Field(ge=1, le=9)] = 4
    """The number of cameras."""
    version: Literal[1, 2, 3] = 1
    """From 2, any numpy draws the same people. In 3 they share outfits, so memorising pays."""


class PerClass(Section):
    """Limits on the size of a dataset for class deletion."""

    train: Count | None = None
    """The most training images to use of each class."""
    test: Count | None = None
    """The most test images to use of each class."""


class Data(Section):
    """Where the images are, and how to read them."""

    format: Literal[tuple(FORMATS)]  # type: ignore[valid-type]
    """The layout of the dataset."""
    root: Text
    """The dataset's folder, a manifest, or a CIFAR archive."""
    height: Annotated[int, Field(ge=8)]
    """The height that images are resized to."""
    width: Annotated[int, Field(ge=8)]
    """The width that images are resized to."""
    generated: Generated = Generated()
    viewpoints: Text | None = None
    """For `veri`, the folder of the keypoint files."""
    trial: Annotated[int, Field(ge=1, le=10)] = 1
    """For `regdb`, which of its ten official splits to use."""
    per_class: PerClass = PerClass()
    pattern: Text | list[Text] | None = None
    """A path with wildcards, such as `"{identity}/*"`, or a list of such paths."""
    images: Text | None = None
    """The folder that a manifest's paths start from, relative to the study or the manifest."""
    columns: dict[str, Text | Count | None] = Field(default_factory=dict)
    """The headings of a manifest's columns, such as `{path: Image, identity: Id}`."""
    roles: dict[str, Literal["train", "test", "query", "gallery", "excluded"]] = Field(
        default_factory=dict
    )
    """What the dataset calls its parts, such as `{val: train, test: gallery}`."""
    nobody: list[Text] | None = None
    """The labels that do not stand for a person, in quotes."""
    shared_names: Literal["same", "different"] | None = None
    """Whether a name in both the training and the test set means the same person."""
    confirmed: list[Literal["people", "labels", "cameras", "boxes"]] = Field(default_factory=list)
    """The signs of a misread layout that you have checked, and that should not stop a run."""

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
        return _require_quoted(
            ["-1" if label == -1 else label for label in labels] if listed else labels
        )

    @field_validator("pattern", mode="before")
    @classmethod
    def _a_pattern_is_text(cls, pattern: Any) -> Any:
        if any(isinstance(p, dict) for p in (pattern if type(pattern) is list else [pattern])):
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
    """Who is forgotten, and which images the others keep."""

    seeds: Seeds
    """Each seed makes one split, and seeds its Core and Retrain. The first split is released."""
    request: Text | None = None
    """A file that names the people or photos to forget. If null, people are drawn at random."""
    column: Text | None = None
    """The heading of the request file's column of identities."""
    fraction: Share = 0.5
    """The share of identities drawn. With no request, 0 says that nobody has asked yet."""
    keep: Count | Literal["all"] = 4
    """The number of images that each retained person keeps."""
    controls: Natural = 0
    """Identities held out of training for the audit: at least 5, or 0 to use the gallery's."""
    validation: Natural = 0
    """Identities held out of training, on which a sweep's best setting is chosen."""
    absent: list[Text] = Field(default_factory=list)
    """People in the request who have no images, in quotes."""
    test_fraction: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    """For data that has no test set, the share of identities held out to make one."""

    @field_validator("absent", mode="before")
    @classmethod
    def _names_are_text(cls, names: Any) -> Any:
        return _require_quoted(names)

    @model_validator(mode="after")
    def _enough_controls(self) -> Self:
        if 0 < self.controls < FEWEST_CONTROLS:
            raise ValueError(
                f"too few controls for the embedding audit; set split.controls to "
                f"{FEWEST_CONTROLS} or more, or to 0 to use the gallery's identities"
            )
        return self
