"""Fetches the initial weights that all the models of a study share, and loads them into a trunk.

Their origin decides what can be certified. It is `scratch`, `hub` (a public repository), `file`
(which nobody vouches for), `release` (whose certificates are carried on as the chain), or `mome`
(any other model that mome made, which may know forgotten people).
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

from torch import Tensor, nn

from mome.base.errors import InputError
from mome.base.files import Json, digest_file
from mome.base.formats import Format, damaged_file_error, header_of, parse_json
from mome.config.model import OWN_BACKBONES, Model
from mome.models.hub import download
from mome.models.network import ModelSpec, build_trunk, index_names
from mome.models.public_weights import load_public_weights, pretrained_state_dict
from mome.models.state_dicts import is_safetensors, read_state_dict, require_finite
from mome.models.weights import digest_tensors, read_tensors, write_tensors

PRETRAINED = Format("pretrained", 1)
SCRATCH: Json = {"origin": "scratch", "source": None, "digest": digest_tensors({}), "data": []}

_PUBLIC = ("hub", "file")  # Weights of these origins have another program's tensor names.


def write_pretrained(path: Path, model: Model, size: tuple[int, int], local: Path | None) -> None:
    """Copy the initial weights to `path`, and build the backbone once to show that they fit.

    `local` is the file or release that `model.pretrained` names, if it is not a repository on the
    Hugging Face hub. A model trained from scratch gets a file with no tensors.
    """
    tensors: dict[str, Tensor] = {}
    header = SCRATCH
    if local is not None:
        tensors, header = _from_release(local) if local.is_dir() else _from_file(local)
    elif model.pretrained is not None:
        file, source = download(model.pretrained, backbone=model.backbone)
        tensors, header = read_state_dict(file), {"origin": "hub", "source": source, "data": []}
    if "base.cls_token" in tensors and not model.is_custom:
        raise InputError(
            "model.pretrained is a trained TransReID checkpoint, which may know the people to be "
            "forgotten. Name ImageNet weights instead; the checkpoint can serve as "
            "original.checkpoint. To continue from it with no certificate, convert it with "
            "`mome import`, and name the core.safetensors that this writes.",
            "pretrained-is-reid-model",
        )
    write_initial_weights(path, tensors, header)
    if _is_loaded_by_timm(model, header):
        from mome.models.timm_trunk import require_fit

        require_fit(model, size, path)
    else:
        init_trunk(ModelSpec.of(model, size, []), path)
    if model.backbone == "clipreid":
        init_prompt_encoder(model, path)


def try_pretrained(
    model: Model,
    size: tuple[int, int],
    local: Path | None,
    then: Callable[[Model, tuple[int, int], Path], None] | None = None,
) -> None:
    """Build the backbone, from the local file if there is one. Nothing is downloaded."""
    offline = model if local else model.model_copy(update={"pretrained": None})
    with tempfile.TemporaryDirectory() as folder:
        write_pretrained(weights := Path(folder) / "weights.safetensors", offline, size, local)
        if then:
            then(model, size, weights)


def write_initial_weights(path: Path, tensors: dict[str, Tensor], header: Json) -> None:
    write_tensors(path, tensors, PRETRAINED.metadata({**header, "digest": digest_tensors(tensors)}))


def _from_file(path: Path) -> tuple[dict[str, Tensor], Json]:
    tensors, stored = read_state_dict(path), header_of(path) if is_safetensors(path) else None
    if not stored or stored.get("origin") in ("scratch", *_PUBLIC):
        return tensors, {"origin": "file", "source": None, "data": []}
    trunk = {
        name.removeprefix("trunk."): tensor
        for name, tensor in tensors.items()
        if not name.startswith(("heads.", "prompts", "projection"))
    }
    return trunk, {"origin": "mome", "source": None, "data": stored.get("data", [])}


def read_release_weights(weights: Path) -> tuple[dict[str, Tensor], Json]:
    """Read a certified release's `core.safetensors` as initial weights and their header."""
    stored = header_of(weights) or {}
    header = {"data": stored["data"], "cameras": stored["described"]["cameras"]}
    return read_tensors(weights), {"origin": "release", "source": None, **header}


def _from_release(folder: Path) -> tuple[dict[str, Tensor], Json]:
    last = parse_json(folder / "certificate.json")
    if last["released"]["sha256"] != digest_file(folder / "core.safetensors"):
        raise damaged_file_error(folder, "its weights are not the certified ones")
    earlier = last.pop("chain", [])
    del last["format"], last["version"]
    tensors, header = read_release_weights(folder / "core.safetensors")
    require_finite(tensors, folder / "core.safetensors")
    return tensors, {**header, "chain": [*earlier, last]}


def _is_loaded_by_timm(model: Model, header: Json) -> bool:
    is_timm = model.backbone not in OWN_BACKBONES and not model.is_custom
    return is_timm and header["origin"] in _PUBLIC


def init_trunk(spec: ModelSpec, weights: Path | None) -> nn.Module:
    """Build a trunk with the initial weights, which `write_pretrained` has shown to fit."""
    header = PRETRAINED.read_header(weights) if weights else SCRATCH
    if weights is None or header["origin"] == "scratch":
        return build_trunk(spec)
    if _is_loaded_by_timm(spec.model, header):
        return build_trunk(spec, weights)
    trunk, tensors = build_trunk(spec), read_tensors(weights)
    if header["origin"] in _PUBLIC:
        load_public_weights(trunk, tensors, spec.model)
        return trunk
    learnt = tensors.pop("camera_embed", None)  # It was learnt for another list of cameras.
    fresh = {name: table for name, table in trunk.state_dict().items() if name == "camera_embed"}
    try:
        if fresh and learnt is not None:
            for row, old_row in enumerate(index_names(spec.cameras, header.get("cameras", []))):
                if old_row >= 0:
                    fresh["camera_embed"][row] = learnt[old_row]
        trunk.load_state_dict(tensors | fresh)
    except RuntimeError as error:
        raise InputError(
            "model.pretrained does not fit this backbone "
            f"({' '.join(str(error).split())[:300]}). Use the model settings it was trained with.",
            "weights-mismatch",
        ) from None
    return trunk


def init_prompt_encoder(model: Model, weights: Path | None) -> nn.Module:
    """Build CLIP's frozen text encoder, which is random only if the image encoder is."""
    from mome.models.clipreid import PromptEncoder

    encoder = PromptEncoder(model.clipreid)
    if weights is not None and PRETRAINED.read_header(weights)["origin"] != "scratch":
        pretrained_state_dict(read_tensors(weights), model).fill(encoder.text, "")
    return encoder.requires_grad_(False).eval()
