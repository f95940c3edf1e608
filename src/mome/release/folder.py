"""A release on disk: Core's trunk, what is needed to run it, and its certificate."""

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
    """`model.json`. Unlike a blueprint, it lists no identities."""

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
        return ModelSpec(
            model=self.model,
            height=self.height,
            width=self.width,
            identities=[],
            cameras=self.cameras,
        )


def write_model(
    folder: Path,
    core: Network,
    data: Collection[str],
    uncertified: str | None = None,
    *,
    resize: str | None = None,
) -> Description:
    """The trunk gives the embedding, so the heads stay behind.

    The weights' header repeats the description, so that an edit to either shows. It holds only the
    settings that the model was saved with, so a replay of an earlier release gives the same file.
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
        """Refuses weights that are not the ones described."""
        for name in (DESCRIPTION, WEIGHTS):
            if not (folder / name).is_file():
                raise InputError(
                    f"{folder} is not a release: it has no {name}. Name the folder that "
                    "`snakemake results/release/` writes."
                )
        path = folder / DESCRIPTION
        content = RELEASE.read_json(path)
        description = validate_stored(Description, content, path)
        described = RELEASE.read_header(folder / WEIGHTS).get("described")
        if digest_file(folder / WEIGHTS) != description.sha256:
            raise damaged_file_error(
                folder / WEIGHTS, f"edited: its digest is not the one in {DESCRIPTION}"
            )
        for key in [
            key for key in Description.model_fields if key not in ("sha256", "uncertified")
        ]:
            if not isinstance(described, dict) or described.get(key) != content.get(key):
                raise damaged_file_error(
                    folder, f"edited: {DESCRIPTION} and {WEIGHTS} disagree on `{key}`"
                )
        return cls(folder, description)

    def trunk(self) -> nn.Module:
        trunk = build_trunk(self.description.spec)
        load_into(trunk, self.folder / WEIGHTS)
        return trunk.eval()
