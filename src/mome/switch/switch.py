"""A switch runs one module in two modes: Core as it is, or Full with the payload applied."""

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
        raise InputError(f"mode is 'core' or 'full', not {mode!r}.", "bad-mode")
    return mode


class Payload(nn.Module):
    """Holds what Full knows and Core does not, as at most one term for each of Core's tensors."""

    def __init__(self, terms: Iterable[Term]) -> None:
        super().__init__()
        self.terms = nn.ModuleList(terms)

    def __iter__(self) -> Iterator[Term]:
        return (term for term in self.terms if isinstance(term, Term))

    def put(self, term: Term) -> None:
        """Add a term, replacing any other term for the same tensor."""
        self.terms = nn.ModuleList([*(old for old in self if old.target != term.target), term])

    def tensors(self) -> dict[str, Tensor]:
        """Return all of the payload's tensors, named `TARGET/KIND/PART`."""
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
        return cls(_KINDS[kind](target, **term) for (target, kind), term in sorted(parts.items()))


class Switch(nn.Module):
    """Wraps a module and its payload. Set `mode` to choose between Core and Full.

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
        """Return a copy of the module with the payload merged in, which runs at Core's cost."""
        merged = copy.deepcopy(self.core)
        targets = dict(merged.named_parameters()) | dict(merged.named_buffers())
        with torch.no_grad():
            for name, tensor in self._full_tensors().items():
                targets[name].data = tensor.clone()
        return merged

    def _full_tensors(self) -> dict[str, Tensor]:
        parameters = dict(self.core.named_parameters())
        tensors = {name: parameter.detach() for name, parameter in parameters.items()}
        for term in self.payload:
            base = tensors.get(term.target)
            tensors[term.target] = term(self.core.get_buffer(term.target) if base is None else base)
        if not torch.is_grad_enabled():
            # torch picks some kernels by this flag, and a fresh Full should equal Core to the bit.
            for name, parameter in parameters.items():
                tensors[name].requires_grad_(parameter.requires_grad)
        return tensors
