"""The gate that every operation of torch meets while the arithmetic is portable.

It passes the operations that are exact, replaces those that have a portable form, and refuses any
other by name. Models therefore stay ordinary modules, and nothing unportable gets in unseen.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack
from torch.utils._pytree import tree_leaves

from mome.base.errors import InputError
from mome.numerics.dispatch import (  # noqa: F401  each adds its forms
    activations,
    decompositions,
    elementwise,
    indexing,
    normalisation,
    optimisers,
    pooling,
    products,
    random,
    reductions,
    resampling,
)
from mome.numerics.dispatch.registry import EXACT, FORMS, Form, NoForm, setting

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_VIEWS = """_unsafe_view alias as_strided detach expand permute select.int slice.Tensor squeeze.dim
t transpose.int unbind.int unsqueeze view"""


class Unportable(InputError):
    def __init__(self, operation: str) -> None:
        super().__init__(
            f"precision is portable, but the operation {operation} has no portable form. Do "
            "without it, or set precision to auto: results then repeat only on one kind of machine."
        )
        self.operation = operation


def _holds_floats(values: object) -> bool:
    tensors = (one for one in tree_leaves(values) if isinstance(one, Tensor))
    return any(one.is_floating_point() or one.is_complex() for one in tensors)


def _in_place(form: Form, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return x.copy_(form(x, *args, **kwargs))


def _into(form: Form, names: list[str], *args: Any, **kwargs: Any) -> Any:
    outs = [kwargs.pop(name) for name in names]
    for out, found in zip(outs, tree_leaves(form(*args, **kwargs)), strict=True):
        out.resize_(found.shape).copy_(found)
    return outs[0] if len(outs) == 1 else tuple(outs)


def _each(form: Form, in_place: bool, *args: Any, **kwargs: Any) -> list[Tensor] | None:
    """One of torch's operations on lists of tensors."""
    columns = [one if isinstance(one, list | tuple) else [one] * len(args[0]) for one in args]
    found = [form(*row, **kwargs) for row in zip(*columns, strict=True)]
    return None if in_place else found


def _on_whole_numbers(func: Any, *args: Any, **kwargs: Any) -> Any:
    """Without floats, every operation is exact."""
    if torch.Tag.nondeterministic_seeded in func.tags or _holds_floats((args, kwargs)):
        raise NoForm
    if _holds_floats(found := func(*args, **kwargs)):
        raise NoForm
    return found


def _taken_apart(func: Any, *args: Any, **kwargs: Any) -> Any:
    """Autograd does this before the gate, unless it is off, as under `inference_mode`."""
    with PortableDispatch():
        return func._op_dk(_COMPOSITE, *args, **kwargs)


def _by_name(name: str) -> Form | None:
    plain = name.removesuffix("_")
    if name in FORMS:
        return FORMS[name]
    if plain in EXACT:
        return getattr(torch.ops.aten, name)
    if plain in FORMS:
        return partial(_in_place, FORMS[plain])
    if name.startswith("_foreach_") and (form := _by_name(name.removeprefix("_foreach_"))):
        return partial(_each, form, name != plain)
    return None


def _form_of(func: Any) -> Form:
    name = func.overloadpacket.__name__
    if func.namespace == "profiler" or name.removesuffix("_") in EXACT:
        return func
    has_kernel = partial(torch._C._dispatch_has_kernel_for_dispatch_key, func.name())
    if has_kernel(_COMPOSITE) and not has_kernel(torch._C.DispatchKey.CPU):
        return partial(_taken_apart, func)
    if func.namespace != "aten" or (form := _by_name(name)) is None:
        return partial(_on_whole_numbers, func)
    outs = [argument.name for argument in func._schema.arguments if argument.is_out]
    return partial(_into, form, outs) if outs else form


class PortableDispatch(TorchDispatchMode):
    _forms: dict[Any, Callable] = {}  # noqa: RUF012

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would import it, and that takes seconds

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if (form := self._forms.get(func)) is None:
            form = self._forms[func] = _form_of(func)
        try:
            return form(*args, **kwargs) if kwargs else form(*args)
        except (NoForm, AttributeError, TypeError) as error:
            case = error if isinstance(error, NoForm) else f"with these arguments ({error})"
            name = str(func.overloadpacket).removesuffix("_")
            raise Unportable(f"{name} {case}".strip()) from None


@contextmanager
def _passing_views() -> Iterator[None]:
    """Half of a step's operations are views, which cost far less than a call to Python does."""
    with torch.library._scoped_library("aten", "IMPL") as library:
        for name in _VIEWS.split():
            library.impl(name, torch.library.fallthrough_kernel, "Python")
        yield


@contextmanager
def portable_dispatch() -> Iterator[None]:
    """Also keeps torch from choosing, above the gate, by the device or by its own version."""
    if any(isinstance(mode, PortableDispatch) for mode in _get_current_dispatch_mode_stack()):
        yield
        return
    with ExitStack() as stack:
        for context in (
            setting(torch.backends.cudnn, "enabled", False),
            setting(torch.backends.cuda.matmul, "allow_bf16_reduced_precision_reduction", False),
            setting(torch.backends.mha, "_is_fastpath_enabled", False),
            setting(torch.nn.init, "_no_grad_trunc_normal_", random.truncated_normal),
            setting(torch, "rms_norm", normalisation.rms_norm),
            torch.backends.nnpack.flags(enabled=False),
            sdpa_kernel(SDPBackend.MATH),
            np.errstate(all="ignore"),
            _passing_views(),
            PortableDispatch(),
        ):
            stack.enter_context(context)
        yield
