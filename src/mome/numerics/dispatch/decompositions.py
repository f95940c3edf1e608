"""QR, and the spectrum of a symmetric matrix, by Householder's reflections and by bisection."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mome.numerics.arithmetic import is_portable
from mome.numerics.dispatch.registry import NoKernel, portable_kernel
from mome.numerics.exact import total

Matrix = NDArray[np.float64]


def _matrix(x: Tensor) -> Matrix:
    if x.ndim != 2:
        raise NoKernel("of several matrices")
    if not x.isfinite().all():
        raise torch.linalg.LinAlgError("the matrix is not finite")
    return x.numpy(force=True).astype(np.float64, order="C")


def _householder(column: Matrix) -> Matrix:
    """Return the v for which I - v v' turns the column onto its first axis."""
    normal = column.copy()
    normal[0] += math.copysign(math.sqrt(total(column * column)), column[0] + 0.0)
    square = float(total(normal * normal))
    return normal * math.sqrt(2 / square) if square > 1e-300 else normal * 0


def _reflect(block: Matrix, normal: Matrix) -> None:
    block -= normal[:, None] * total(normal[:, None] * block, 0)


@portable_kernel("linalg_qr")
def qr(x: Tensor, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    if mode != "reduced":
        raise NoKernel(f"in mode {mode}")
    r, size, normals = _matrix(x), min(x.shape), []
    for at in range(size):
        normals.append(_householder(r[at:, at]))
        _reflect(r[at:, at:], normals[-1])
    q = np.eye(len(r), size)
    for at in reversed(range(size)):
        _reflect(q[at:, at:], normals[at])
    return torch.from_numpy(q).to(x), torch.from_numpy(np.triu(r[:size])).to(x)


def _eigenvalues(matrix: Matrix) -> Matrix:
    """Make the matrix tridiagonal, then bisect: its pivots count the eigenvalues below a point."""
    size = len(matrix)
    for at in range(1, size - 1):
        normal = _householder(matrix[at:, at - 1])
        _reflect(matrix[at:, at - 1 :], normal)
        _reflect(matrix[at - 1 :, at:].T, normal)
    diagonal, beside = matrix.diagonal(), np.append(0, matrix.diagonal(-1))
    reach = float(abs(diagonal).max() + 2 * abs(beside).max())
    points = np.zeros(size)
    for _ in range(56):
        below, pivots = np.zeros(size, np.int64), np.ones(size)
        for entry, coupling in zip(diagonal, beside * beside, strict=True):
            pivots = entry - points - np.full(size, coupling) / pivots
            pivots[pivots == 0] = 1e-300
            below += pivots < 0
        reach /= 2
        points += np.where(below > np.arange(size), -reach, reach)
    return points


# Under a dispatch mode torch computes the vectors as well, so callers use these two directly.


def eigenvalues(x: Tensor) -> Tensor:
    """Return the eigenvalues of a symmetric matrix, in ascending order."""
    if not is_portable():
        return torch.linalg.eigvalsh(x)
    return torch.from_numpy(_eigenvalues(_matrix(x))).to(x)


def squared_singular_values(x: Tensor) -> Tensor:
    """Return the squared singular values of a matrix, in descending order."""
    if not is_portable():
        return torch.linalg.svdvals(x).square()
    rows = _matrix(x if len(x) <= x.shape[1] else x.T)
    squares = _eigenvalues(np.stack([total(rows * row, 1) for row in rows]))
    return torch.from_numpy(squares[::-1].clip(0)).to(x)
