"""The device, precision and threads of a run. Each changes its results, unless it is portable."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass
from typing import TypeVar

import torch
import torch.utils.deterministic
from torch import nn

from mome.base.errors import InputError
from mome.base.files import Json
from mome.engine.cluster.environment import CUBLAS_WORKSPACE
from mome.numerics.arithmetic import PORTABLE, VERSION, arithmetic, is_portable
from mome.numerics.dispatch import portable_dispatch
from mome.numerics.mixed_precision import autocast
from mome.numerics.threads import set_torch_threads, using_threads

M = TypeVar("M", bound=nn.Module)


@dataclass(frozen=True)
class Runtime:
    device: str = "cpu"
    precision: str = "fp32"
    threads: int = 1

    @property
    def portable(self) -> bool:
        return self.precision == PORTABLE

    def record(self) -> Json:
        """Return the settings that affect a result, to be stored in that result's file."""
        return {"precision": PORTABLE, "arithmetic": VERSION} if self.portable else asdict(self)

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Activate this runtime, and keep its arithmetic in force for the block."""
        dispatch = portable_dispatch() if self.portable else nullcontext()
        with arithmetic(self.precision), using_threads(self.threads), dispatch:
            self.activate()
            yield

    def activate(self) -> None:
        if self.portable and not is_portable():
            message = "portable arithmetic is in force only inside `with runtime.computing():`."
            raise InputError(message, "arithmetic-not-active")
        set_torch_threads(self.threads)
        if self.device != "cuda":
            return
        os.environ.setdefault(*CUBLAS_WORKSPACE)
        if not torch.cuda.is_available():
            raise InputError(
                "device: torch cannot use this machine's GPU. Install a build of torch that "
                "matches the driver, or set device to cpu.",
                "unusable-gpu",
            )
        torch.cuda.init()
        # With this flag, torch would dispatch other operations on a GPU than on a CPU.
        torch.use_deterministic_algorithms(not self.portable)
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
        torch.backends.cudnn.benchmark = False
        torch.backends.cudnn.allow_tf32 = False  # so that fp32 means fp32
        # Newer torch hands some operations, such as AGW's outer products, to kernels that it
        # compiles on first use. Those need a C compiler, and vary with what else is installed.
        if compiled := getattr(torch.backends, "python_native", None):
            compiled.disable_dispatch_keys("CUDA")

    def place(self, module: M) -> M:
        return module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @contextmanager
    def autocast(self) -> Iterator[None]:
        with autocast(self.device, enabled=self.precision == "bf16"):
            yield
