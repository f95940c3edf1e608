"""A release is a folder that holds Core's trunk, its description and its certificate."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from torch import nn

from mome.base.errors import InputError
from mome.base.files import digest_file, write_json
from mome.base.formats import Format, damaged_file_error
from mome.config.model import Model
from mome.config.section import Section
from mome.config.validation import validate_stored
from mome.models.network import ModelSpec, Network, build_trunk
from mome.models.weights import digest_module, load_into, write_tensors

WEIGHTS, DESCRIPTION, CERTIFICATE = "core.safetensors", "model.json", "certificate.json"
RELEASE = Format("release", 1)


class Description(Section):
    """This is the content of `model.json`. Unlike a `ModelSpec`, it lists no identities."""

    model: Model
    height: int
    width: int
    cameras: list[str]
    embedding_width: int
    digest: str  # of the tensors
    sha256: str  # of their file
    uncertified: str | None = None  # why there is no certificate
    resize: Literal["bicubic", "bilinear", "portable"] = "bicubic"

    @property
    def spec(self) -> ModelSpec:
        size = {"height": self.height, "width": self.width}
        return ModelSpec(model=self.model, identities=[], cameras=self.cameras, **size)


def write_model(
    folder: Path,
    core: Network,
    data: Collection[str],
    uncertified: str | None = None,
    *,
    resize: str | None = None,
) -> Description:
    """Write the trunk and its description. The embedding does not need the classifier heads.

    The header of the weights repeats the description, so that an edit to either can be detected. It
    holds only the settings that the model was saved with, so that a replay of a release from an
    earlier version gives the same file.
    """
    described = {
        **core.spec.model_dump(exclude={"identities"}, exclude_unset=True),
        **({"resize": resize} if resize else {}),
        "embedding_width": sum(core.trunk.widths),  # type: ignore[arg-type]
        "digest": digest_module(core.trunk),
    }
    header = RELEASE.metadata({"data": sorted(data), "described": described})
    write_tensors(folder / WEIGHTS, core.trunk.state_dict(), header)
    content = {**described, "sha256": digest_file(folder / WEIGHTS), "uncertified": uncertified}
    write_json(folder / DESCRIPTION, RELEASE.stamp(content))
    return Description.model_validate(content)


@dataclass(frozen=True)
class Release:
    folder: Path
    description: Description

    @classmethod
    def open(cls, folder: Path) -> "Release":
        """Open a release, and refuse it if its weights and description disagree."""
        for name in (DESCRIPTION, WEIGHTS):
            if not (folder / name).is_file():
                raise InputError(
                    f"{folder} is not a release: it has no {name}. Name the folder that "
                    "`snakemake results/release/` writes.",
                    "not-a-release",
                )
        path = folder / DESCRIPTION
        content = RELEASE.read_json(path)
        description = validate_stored(Description, content, path)
        described = RELEASE.read_header(folder / WEIGHTS).get("described")
        if digest_file(folder / WEIGHTS) != description.sha256:
            raise damaged_file_error(folder / WEIGHTS, f"{DESCRIPTION} gives another digest")
        for key in sorted(Description.model_fields.keys() - {"sha256", "uncertified"}):
            if not isinstance(described, dict) or described.get(key) != content.get(key):
                raise damaged_file_error(path, f"it and {WEIGHTS} disagree on `{key}`")
        return cls(folder, description)

    def trunk(self) -> nn.Module:
        trunk = build_trunk(self.description.spec)
        load_into(trunk, self.folder / WEIGHTS)
        for name, tensor in trunk.state_dict().items():
            if tensor.isnan().any():  # versions up to 0.3.0 could release such a model
                raise InputError(
                    f"{self.folder / WEIGHTS}: {name} holds NaN. Build the release again.",
                    "not-finite",
                )
        return trunk.eval()
