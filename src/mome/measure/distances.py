"""Measures the distances between models' weights, and the light payload's scales."""

import fnmatch
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor

from mome.base.files import Json
from mome.base.formats import header_of
from mome.models.network import ModelSpec, Network, index_names
from mome.models.weights import digest_module, load_network
from mome.numerics.dispatch.decompositions import squared_singular_values
from mome.switch.storage import load_full, load_payload
from mome.switch.switch import Payload
from mome.switch.terms import Additive, expand_rows

Weights = Mapping[str, Tensor]


def aligned(network: Network, wider: ModelSpec, *, buffers: bool) -> Weights:
    """Return the floating-point tensors, with zeros for the classes that only `wider` has."""
    rows = network.row_mapping(wider)
    rows["prompts"] = index_names(wider.identities, network.spec.identities)
    tensors = network.state_dict() if buffers else dict(network.named_parameters())
    return {
        name: expand_rows(tensor.detach(), rows.get(name))
        for name, tensor in tensors.items()
        if tensor.is_floating_point()
    }


def _gaps(first: Weights, second: Weights | None) -> Iterator[Tensor]:
    return (t.double() - (second[name] if second else 0) for name, t in first.items())


def _norm(first: Weights, second: Weights | None = None) -> float:
    return math.sqrt(math.fsum(float(gap.square().sum()) for gap in _gaps(first, second)))


def relative_distance(model: Weights, reference: Weights) -> float:
    return _norm(model, reference) / _norm(reference)


def orthogonal_share(core: Weights, full: Weights, original: Weights) -> float | None:
    """Return the share of Full minus Core that is at right angles to Original minus Core."""
    pairs = zip(_gaps(full, core), _gaps(original, core), strict=True)
    along = math.fsum(float((a * b).sum()) for a, b in pairs)
    lengths = _norm(full, core) * _norm(original, core)
    return math.sqrt(max(0.0, 1 - along * along / (lengths * lengths))) if lengths else None


def scale_spectrum(payload: Payload, order: Sequence[str]) -> Json | None:
    """Return the spectrum of the paper's gamma_m, stacked over the normalisation layers."""
    scales = {
        term.target: term.delta.detach().double()
        for term in payload
        if isinstance(term, Additive) and term.delta.ndim == 1 and term.target.endswith("weight")
    }
    sites = [name for name in order if name in scales]
    if not any(scales[name].any() for name in sites):
        return None
    matrix = torch.nn.utils.rnn.pad_sequence([scales[name] for name in sites], batch_first=True)
    total = matrix.square().sum()
    return {
        "sites": [name.removesuffix(".weight").removeprefix("trunk.") for name in sites],
        "energy": (matrix.square().sum(1) / total).round(decimals=8).tolist(),
        "spectrum": (squared_singular_values(matrix) / total).round(decimals=8).tolist(),
    }


def measure_distances(models: Mapping[str, Sequence[Path]]) -> Json:
    """Compare the models that the study has. Each is one file, or a Core and a payload."""
    summary: Json = {"data": [], "payload": {}, "scales": None, "ablation": {}}
    files: list[Path] = []
    if full := models.get("methods/full"):
        files += [*full, *models["methods/original"]]
        summary["payload"] = _payload_distances(*files)
    if cotrained := models.get("methods/full_cotrained"):
        ablations = [models[name] for name in fnmatch.filter(models, "experiments/ablation/*/full")]
        files += itertools.chain(cotrained, *ablations)
        default = load_network(cotrained[0])
        light, everyone = load_payload(cotrained[1], "network", digest_module(default))
        summary["scales"] = scale_spectrum(light, list(default.state_dict()))
        reference = aligned(default, everyone, buffers=True)
        cores = {core.parent.name: core for core, _ in ablations}
        for name, path in ({"default": cotrained[0], **cores} if cores else {}).items():
            weights = aligned(load_network(path), everyone, buffers=True)
            summary["ablation"][name] = relative_distance(weights, reference)
    summary["data"] = sorted(
        {digest for path in files for digest in (header_of(path) or {})["data"]}
    )
    return summary


def _payload_distances(core_path: Path, dense: Path, original_path: Path) -> Json:
    networks = load_network(core_path), load_full(core_path, dense), load_network(original_path)
    distances: Json = {}
    for scope, buffers in (("all", True), ("parameters", False)):
        core, full, original = (aligned(n, networks[2].spec, buffers=buffers) for n in networks)
        distances[scope] = {
            "core_original": relative_distance(core, original),
            "full_original": relative_distance(full, original),
            "full_core": _norm(full, core) / _norm(original),
            "orthogonal": orthogonal_share(core, full, original),
        }
    return distances
