"""LOFT (Fang et al., 2026) projects the feature onto a subspace that keeps the retain set's
variance and loses the forget set's. No weight changes."""

import torch
from torch import Tensor

from mome.baselines.task import Unlearning
from mome.config.section import Count, OpenUnit, Positive
from mome.numerics.dispatch.decompositions import eigenvalues
from mome.numerics.functions import whole_power

_BETAS = (0.9, 0.999)


def cost(basis: Tensor, retain: Tensor, forget: Tensor) -> Tensor:
    """Add the squared shares of the forget variance that is kept and the retain variance lost."""
    kept, leaked = ((basis * (cov @ basis)).sum() / cov.trace() for cov in (retain, forget))
    return leaked**2 + (1 - kept) ** 2


def _orthonormal(matrix: Tensor) -> Tensor:
    q, r = torch.linalg.qr(matrix)
    return q * torch.where(r.diagonal() < 0, -1, 1)


def _tangent(basis: Tensor, direction: Tensor) -> Tensor:
    overlap = basis.T @ direction
    return direction - basis @ (overlap + overlap.T) / 2


def fit_subspace(retain: Tensor, forget: Tensor, size: int, steps: int, lr: float) -> Tensor:
    """Minimise `cost` with Adam on the Stiefel manifold, starting from a random basis."""
    basis = _orthonormal(torch.randn(len(retain), size).to(retain))
    momentum, scale = torch.zeros_like(basis), basis.new_zeros(())
    for step in range(1, steps + 1):
        (gradient,) = torch.autograd.grad(cost(basis.requires_grad_(), retain, forget), basis)
        basis = basis.detach()
        gradient = _tangent(basis, gradient)
        momentum = momentum.lerp(gradient, 1 - _BETAS[0])
        scale = scale.lerp(gradient.square().sum(), 1 - _BETAS[1])
        first, second = (1 - whole_power(beta, step) for beta in _BETAS)
        basis = _orthonormal(basis - lr * momentum / first / ((scale / second).sqrt() + 1e-8))
        momentum = _tangent(basis, momentum)
    return basis


def unlearn(
    task: Unlearning, *, energy: OpenUnit = 0.95, steps: Count = 100, lr: Positive = 1.0
) -> None:
    with torch.no_grad():
        passes = (task.passing_over(loader) for loader in (task.retain, task.forget))
        retain, forget = (torch.cat([out.embedding for _, out in run]).T.cov() for run in passes)
    if not (retain.isfinite().all() and forget.isfinite().all()):
        raise FloatingPointError
    cumulative = eigenvalues(retain.cpu().double()).flip(0).cumsum(0)
    size = min(1 + int((cumulative < energy * cumulative[-1]).sum()), len(retain) - 1)
    task.network.projection = fit_subspace(retain, forget, size, steps, lr)
    task.updates += steps
    task.notes["dimensions kept"] = size
