"""The dispatch mode that intercepts every torch operation while the arithmetic is portable.

It passes on the operations that are exact, replaces those that have a portable kernel, and refuses
any other by name. Models stay ordinary modules, and no unportable operation can run unnoticed.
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
from mome.numerics.dispatch import (  # noqa: F401  each registers its kernels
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
from mome.numerics.dispatch.registry import EXACT, KERNELS, Kernel, NoKernel, temporarily_set

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
# These exact operations are most of a step. They include all that their own kernels call.
_BYPASSING = """_local_scalar_dense _reshape_alias _to_copy _unsafe_view abs abs.out alias amax amin
as_strided as_strided_ bitwise_and.Tensor bitwise_not cat cat.out clamp clone constant_pad_nd copy_
detach empty.memory_format empty_like empty_strided eq.Scalar eq.Tensor expand fill_.Scalar gather
ge.Scalar gt.Scalar index.Tensor index_select lift_fresh masked_fill.Scalar masked_fill_.Scalar
mul.Scalar mul.Tensor mul_.Tensor ne.Scalar neg new_empty new_empty_strided new_zeros ones_like
permute relu relu_ repeat resize_ scalar_tensor select.int select_backward slice.Tensor
slice_backward squeeze.dim stack t threshold_backward transpose.int unbind.int unfold unsqueeze view
where.self where.self_out zero_ zeros
expand_as flatten.using_ints narrow reshape to.dtype"""


class Unportable(InputError):
    def __init__(self, operation: str) -> None:
        super().__init__(
            f"precision is portable, but the operation {operation} has no portable kernel. Do "
            "without it, or set precision to auto: results then differ between kinds of machine.",
            "unportable-operation",
        )
        self.operation = operation


def _holds_floats(values: object) -> bool:
    tensors = (leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor))
    return any(leaf.is_floating_point() or leaf.is_complex() for leaf in tensors)


def _in_place(kernel: Kernel, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return x.copy_(kernel(x, *args, **kwargs))


def _into_out(kernel: Kernel, names: list[str], *args: Any, **kwargs: Any) -> Any:
    outs = [kwargs.pop(name) for name in names]
    for out, result in zip(outs, tree_leaves(kernel(*args, **kwargs)), strict=True):
        out.resize_(result.shape).copy_(result)
    return outs[0] if len(outs) == 1 else tuple(outs)


def _for_each(kernel: Kernel, in_place: bool, *args: Any, **kwargs: Any) -> list[Tensor] | None:
    """Run one of torch's `_foreach_` operations, which take lists of tensors."""
    columns = [arg if isinstance(arg, list | tuple) else [arg] * len(args[0]) for arg in args]
    results = [kernel(*row, **kwargs) for row in zip(*columns, strict=True)]
    return None if in_place else results


def _on_integers(func: Any, *args: Any, **kwargs: Any) -> Any:
    """Run an operation that has no kernel. That is exact if no floats go in or come out."""
    if torch.Tag.nondeterministic_seeded in func.tags or _holds_floats((args, kwargs)):
        raise NoKernel
    if _holds_floats(result := func(*args, **kwargs)):
        raise NoKernel
    return result


def _decomposed(func: Any, *args: Any, **kwargs: Any) -> Any:
    """Split a composite operation, as autograd does unless `inference_mode` turns it off."""
    with PortableDispatch():
        return func._op_dk(_COMPOSITE, *args, **kwargs)


def _kernel_named(name: str) -> Kernel | None:
    plain = name.removesuffix("_")
    if name in KERNELS:
        return KERNELS[name]
    if plain in EXACT:
        return getattr(torch.ops.aten, name)
    if plain in KERNELS:
        return partial(_in_place, KERNELS[plain])
    if name.startswith("_foreach_") and (kernel := _kernel_named(name.removeprefix("_foreach_"))):
        return partial(_for_each, kernel, name != plain)
    return None


def _kernel_of(func: Any) -> Kernel:
    name = func.overloadpacket.__name__
    if name == "detach":  # torch always sends it here, and this binding is the quickest way back.
        return Tensor.detach
    if func.namespace == "profiler" or name.removesuffix("_") in EXACT:
        return func
    has_kernel = partial(torch._C._dispatch_has_kernel_for_dispatch_key, func.name())
    if has_kernel(_COMPOSITE) and not has_kernel(torch._C.DispatchKey.CPU):
        return partial(_decomposed, func)
    if func.namespace != "aten" or (kernel := _kernel_named(name)) is None:
        return partial(_on_integers, func)
    outs = [argument.name for argument in func._schema.arguments if argument.is_out]
    return partial(_into_out, kernel, outs) if outs else kernel


class PortableDispatch(TorchDispatchMode):
    # The keys are ids, because torch hashes an operation in Python. `_seen` keeps the ids valid.
    _kernels: dict[int, Callable] = {}  # noqa: RUF012
    _seen: list[Any] = []  # noqa: RUF012

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would import it, and that takes seconds

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if (kernel := self._kernels.get(id(func))) is None:
            kernel = self._kernels[id(func)] = _kernel_of(func)
            self._seen.append(func)
        try:
            return kernel(*args, **kwargs) if kwargs else kernel(*args)
        except (NoKernel, AttributeError, TypeError) as error:
            case = error if isinstance(error, NoKernel) else f"with these arguments ({error})"
            name = str(func.overloadpacket).removesuffix("_")
            raise Unportable(f"{name} {case}".strip()) from None


@contextmanager
def _bypassing_python() -> Iterator[None]:
    """Let common exact operations skip the mode, since a call to Python costs more than they do."""
    with torch.library._scoped_library("aten", "IMPL") as library:
        for name in _BYPASSING.split():
            for key in ("Python", "PythonTLSSnapshot"):
                library.impl(name, torch.library.fallthrough_kernel, key)
        yield


@contextmanager
def portable_dispatch() -> Iterator[None]:
    """Enter the mode, and keep torch from choosing operations by the device or its version."""
    if any(isinstance(mode, PortableDispatch) for mode in _get_current_dispatch_mode_stack()):
        yield
        return
    with ExitStack() as stack:
        for context in (
            temporarily_set(torch.backends.cudnn, "enabled", False),
            temporarily_set(
                torch.backends.cuda.matmul, "allow_bf16_reduced_precision_reduction", False
            ),
            temporarily_set(torch.backends.mha, "_is_fastpath_enabled", False),
            temporarily_set(torch.nn.init, "_no_grad_trunc_normal_", random.truncated_normal),
            temporarily_set(torch, "rms_norm", normalisation.rms_norm),
            torch.backends.nnpack.flags(enabled=False),
            sdpa_kernel(SDPBackend.MATH),
            np.errstate(all="ignore"),
            _bypassing_python(),
            PortableDispatch(),
        ):
            stack.enter_context(context)
        yield
