"""Reads and writes model files, and computes the digests of their tensors."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from mome.base.files import Json, atomic_write, canonical_json
from mome.base.formats import Format, damaged_file_error, layout_of
from mome.config.validation import validate
from mome.models.network import ModelSpec, Network
from mome.models.user_module import UserNetwork, rebuild

MODEL = Format("model", 1)


def digest_tensors(tensors: Mapping[str, Tensor]) -> str:
    """Return the SHA-256 of each tensor's name, type, shape and bytes, in order of name."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        tensor = tensors[name].detach().cpu().contiguous()
        digest.update(canonical_json([name, str(tensor.dtype), list(tensor.shape)]).encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def digest_module(module: nn.Module) -> str:
    """Return the digest of a module's parameters and buffers."""
    return digest_tensors(module.state_dict())


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str]) -> None:
    plain = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
    with atomic_write(path) as temporary:
        try:
            save_file(plain, temporary, metadata)
        except SafetensorError as error:
            raise OSError(0, str(error), str(path)) from None


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise damaged_file_error(path, str(error)) from None


def load_into(module: nn.Module, path: Path) -> None:
    try:
        module.load_state_dict(read_tensors(path))
    except RuntimeError as error:
        raise damaged_file_error(path, " ".join(str(error).split())[:300]) from None


def save_network(path: Path, network: Network, header: Json) -> None:
    header = {**header, "blueprint": network.spec.model_dump()}
    write_tensors(path, network.state_dict(), MODEL.metadata(header))


def load_network(path: Path) -> Network:
    """Load a network on the CPU, in evaluation mode."""
    header = MODEL.read_header(path)
    spec = validate(ModelSpec, header.get("blueprint"), str(path))
    if described := header.get("module"):  # A user's method returned a module of its own.
        try:
            module = rebuild(described["layers"], read_tensors(path), spec, described["source"])
            return UserNetwork(spec, module, described["width"]).eval()
        except (LookupError, TypeError) as error:
            raise damaged_file_error(path, f"its module cannot be rebuilt: {error!r}") from None
    with torch.random.fork_rng(devices=[]):
        network = Network(spec)
    if entry := layout_of(path)[0].get("projection"):
        network.projection = torch.empty(entry["shape"])
    load_into(network, path)
    return network.eval()
