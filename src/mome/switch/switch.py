"""One module, two modes."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import torch
from torch import Tensor, nn

from mome.base.errors import InputError
from mome.switch.terms import Additive, LowRank, Statistic, Term

Mode = Literal["core", "full"]

_KINDS: dict[str, type[Term]] = {"additive": Additive, "low_rank": LowRank, "statistic": Statistic}


def checked_mode(mode: Mode) -> Mode:
    if mode not in ("core", "full"):
        raise InputError(f"mode is 'core' or 'full', not {mode!r}.")
    return mode


class Payload(nn.Module):
    """All that Full knows and Core does not: at most one term for each of Core's tensors."""

    def __init__(self, terms: Iterable[Term]) -> None:
        super().__init__()
        self.terms = nn.ModuleList(terms)

    def __iter__(self) -> Iterator[Term]:
        return (term for term in self.terms if isinstance(term, Term))

    def put(self, term: Term) -> None:
        """Add a term, in place of any that its tensor has."""
        self.terms = nn.ModuleList([*(own for own in self if own.target != term.target), term])

    def tensors(self) -> dict[str, Tensor]:
        """Everything in the payload, named `TARGET/KIND/PART`."""
        kinds = {cls: kind for kind, cls in _KINDS.items()}
        return {
            f"{term.target}/{kinds[type(term)]}/{part}": tensor
            for term in self
            for part, tensor in term.state_dict().items()
        }

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> "Payload":
        parts: dict[tuple[str, str], dict[str, Tensor]] = {}
        for name, tensor in tensors.items():
            target, kind, part = name.rsplit("/", 2)
            parts.setdefault((target, kind), {})[part] = tensor.clone()
        return cls(_KINDS[kind](target, **own) for (target, kind), own in sorted(parts.items()))


class Switch(nn.Module):
    """A module and a payload. Set `mode` to choose which of them answers.

    In Core mode this calls the module as it is. In Full mode it calls the module with the payload's
    tensors in place of its own, which are detached: no gradient of Full reaches Core. That swap
    lasts for the call, so two threads must not share a switch; give one of them `merge()`.
    """

    def __init__(self, core: nn.Module, payload: Payload) -> None:
        super().__init__()
        self.core, self.payload = core, payload
        self.training = core.training
        self._mode: Mode = "core"

    @property
    def mode(self) -> Mode:
        return self._mode

    @mode.setter
    def mode(self, mode: Mode) -> None:
        self._mode = checked_mode(mode)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if self._mode == "core":
            return self.core(*args, **kwargs)
        return torch.func.functional_call(self.core, self._full_tensors(), args, kwargs)

    def merge(self) -> nn.Module:
        """Full as a plain module: a copy, with no payload left to pay for."""
        merged = copy.deepcopy(self.core)
        own = dict(merged.named_parameters()) | dict(merged.named_buffers())
        with torch.no_grad():
            for name, tensor in self._full_tensors().items():
                own[name].data = tensor.clone()
        return merged

    def _full_tensors(self) -> dict[str, Tensor]:
        parameters = dict(self.core.named_parameters())
        tensors = {name: parameter.detach() for name, parameter in parameters.items()}
        for term in self.payload:
            own = tensors.get(term.target)
            tensors[term.target] = term(self.core.get_buffer(term.target) if own is None else own)
        if not torch.is_grad_enabled():
            # torch picks some kernels by this flag, and a fresh Full should equal Core to the bit.
            for name, parameter in parameters.items():
                tensors[name].requires_grad_(parameter.requires_grad)
        return tensors
