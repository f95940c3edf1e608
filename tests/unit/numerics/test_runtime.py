"""Thread counts, and the convolutions that bf16 autocast keeps from a faulty kernel."""

import os

import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

from mome.numerics import threads
from mome.numerics.runtime import Runtime


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if "numpy" in pool["filepath"]}


def test_a_runtime_gives_its_thread_count_to_torch_and_to_numpy():
    with threadpool_limits(3, "blas"):
        with Runtime(threads=1).computing():
            assert torch.get_num_threads() == 1
            assert blas_threads() == {1}
        assert blas_threads() == {3}


def test_every_command_keeps_idle_blas_threads_from_spinning(cli, monkeypatch):
    monkeypatch.setenv("OPENBLAS_THREAD_TIMEOUT", "")  # so that it is put back afterwards
    monkeypatch.delenv("OPENBLAS_THREAD_TIMEOUT")
    cli("--version")
    assert os.environ["OPENBLAS_THREAD_TIMEOUT"] == "4"


@pytest.mark.parametrize(("value", "count"), [("", 1), ("3", 3), ("4,2", 4), ("0", 1), ("all", 1)])
def test_the_threads_that_the_user_asked_for(monkeypatch, value, count):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert threads.asked_threads() == count


class Convolutions(TorchDispatchMode):
    """Records the dtype in which each convolution's gradient is computed."""

    def __init__(self):
        super().__init__()
        self.dtypes = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is torch.ops.aten.convolution_backward.default:
            self.dtypes.append(args[0].dtype)
        return func(*args, **kwargs or {})


@pytest.mark.parametrize(
    ("size", "stride", "dtype"),
    [
        ((4, 1), 2, torch.float64),
        ((1, 4), (2, 2), torch.float64),
        ((4, 2), 2, torch.float64),
        ((4, 1), 1, torch.bfloat16),
        ((8, 4), 2, torch.bfloat16),
    ],
)
def test_a_strided_convolution_one_pixel_wide_never_reaches_the_bf16_kernel(size, stride, dtype):
    torch.manual_seed(0)
    x, weight = (torch.randn(shape, requires_grad=True) for shape in ((2, 8, *size), (8, 8, 3, 3)))
    with Runtime(precision="bf16").autocast():
        y = functional.conv2d(x.bfloat16(), weight=weight, stride=stride, padding=1)
    assert y.dtype == torch.bfloat16
    with Convolutions() as seen:
        gradients = torch.autograd.grad(y.sum(), (x, weight))
    assert seen.dtypes == [dtype]
    expected = torch.autograd.grad(functional.conv2d(x, weight, None, stride, 1).sum(), (x, weight))
    torch.testing.assert_close(gradients, expected, atol=0.2, rtol=0.02)
