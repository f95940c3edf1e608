"""Builds the light payload for co-training, and the dense payload for consolidation."""

import math
from collections.abc import Collection, Mapping

import torch
from torch import Tensor, nn

from mome.base.errors import InputError
from mome.switch.switch import Payload, Switch
from mome.switch.terms import Additive, LowRank, Statistic, Term, expand_rows

_NORMS = (nn.LayerNorm, nn.GroupNorm, nn.RMSNorm, nn.modules.batchnorm._NormBase)


def attach(
    module: nn.Module,
    *,
    rank: int = 8,
    scale: float = 16.0,
    affines: Collection[str] = ("weight", "bias"),
    rows: Mapping[str, Tensor] | None = None,
    own_statistics: bool = True,
    seed: int = 0,
    bypass: Collection[nn.Module] = (),
) -> Switch:
    """Give any module a payload that changes nothing yet. The module is neither copied nor edited.

    Args:
        rank: The rank of the term on each linear map, including those inside
            `nn.MultiheadAttention`. With 0, linear maps get no term.
        scale: The low-rank term is multiplied by `scale / rank`.
        affines: The parameters of each normalisation layer that get an additive term.
        rows: Tables that are taller in Full, such as a classifier, by parameter name: Core's row
            for each of Full's, or -1 for a new one. Each gets an additive term.
        own_statistics: Whether Full has its own buffers. Without them, training Full writes what
            it sees into Core's running statistics.
        seed: The seed that initialises the low-rank terms. torch's global generator is not used.
        bypass: Layers that get no term.
    """
    rows = rows or {}
    parameters = dict(module.named_parameters())
    if rank < 0:
        raise InputError(f"rank must be 0 or more, not {rank}.", "bad-rank")
    if unknown := sorted(set(affines) - {"weight", "bias"}):
        raise InputError(f"affines may hold 'weight' and 'bias', not {unknown[0]!r}.")
    if unknown := sorted(set(rows) - set(parameters)):
        raise InputError(f"rows names {unknown[0]!r}, which is not a parameter of the module.")

    generator = torch.Generator().manual_seed(seed)
    terms: list[Term] = []
    for name, parameter in parameters.items():
        path, _, leaf = name.rpartition(".")
        layer = module.get_submodule(path)
        if layer in bypass:
            continue
        if name in rows:
            mapping = rows[name].to(parameter.device)
            terms.append(Additive(name, torch.zeros_like(expand_rows(parameter, mapping)), mapping))
        elif isinstance(layer, _NORMS) and leaf in affines:
            terms.append(Additive(name, torch.zeros_like(parameter)))
        elif rank and _is_linear_map(layer, leaf):
            terms.append(low_rank(name, parameter, rank, scale, generator))
    if own_statistics:
        terms += copy_buffers(module)
    if not terms:
        raise InputError(
            f"{type(module).__name__} has no LayerNorm, BatchNorm or Linear layer to attach to.",
            "nothing-to-attach",
        )
    return Switch(module, Payload(terms))


def attach_difference(core: nn.Module, full: nn.Module, rows: Mapping[str, Tensor]) -> Switch:
    """Give Core a term for every parameter, so that Full initially equals the module `full`."""
    terms: list[Term] = []
    for name, parameter in core.named_parameters():
        mapping = rows[name].to(parameter.device) if name in rows else None
        delta = full.get_parameter(name).detach() - expand_rows(parameter.detach(), mapping)
        terms.append(Additive(name, delta, mapping))
    return Switch(core, Payload(terms + copy_buffers(full)))


def _is_linear_map(layer: nn.Module, leaf: str) -> bool:
    # torch's attention, and open_clip's, keep these as bare parameters.
    bare = leaf in ("in_proj_weight", "q_proj_weight", "k_proj_weight", "v_proj_weight")
    return bare or (isinstance(layer, nn.Linear) and leaf == "weight")


def low_rank(
    name: str, weight: Tensor, rank: int, scale: float, generator: torch.Generator
) -> LowRank:
    outputs, inputs = len(weight), weight[0].numel()
    bound = 1 / math.sqrt(inputs)
    down = torch.empty(rank, inputs).uniform_(-bound, bound, generator=generator).to(weight)
    return LowRank(name, down, weight.new_zeros(outputs, rank), weight.new_tensor(scale / rank))


def copy_buffers(module: nn.Module) -> list[Term]:
    return [Statistic(name, buffer.clone()) for name, buffer in module.named_buffers()]
