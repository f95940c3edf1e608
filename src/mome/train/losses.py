"""Defines the identity, triplet and distillation losses."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from mome.models.network import Output


def _distances(features: Tensor) -> Tensor:
    squares = features.square().sum(-1)
    gram = features @ features.mT
    return (squares[..., :, None] + squares[..., None, :] - 2 * gram).clamp(min=1e-12).sqrt()


def triplet_loss(features: Tensor, labels: Tensor, margin: float | None = None) -> Tensor:
    """Return the batch-hard triplet loss, with a hinge at `margin` or else a soft margin.

    `features` is batch x width, or a stack of those, which gives one loss each.
    """
    distances = _distances(features)
    same = labels[:, None] == labels[None, :]
    farthest = distances.masked_fill(~same, -torch.inf).amax(-1)
    nearest = distances.masked_fill(same, torch.inf).amin(-1)
    if margin is not None:
        return (farthest - nearest + margin).relu().mean(-1)
    return functional.softplus(farthest - nearest).mean(-1)


def weighted_triplet_loss(features: Tensor, labels: Tensor) -> Tensor:
    """Return AGW's triplet loss, which counts every pair and weights the harder ones more."""
    distances, same = _distances(features), labels[:, None] == labels[None, :]
    positive = distances.masked_fill(~same, -torch.inf).softmax(1)
    negative = (-distances).masked_fill(same, -torch.inf).softmax(1)
    return functional.softplus(((positive - negative) * distances).sum(1)).mean()


def weighted(loss: Tensor, weight: float) -> Tensor:
    """Skip a weight of 1, so that the default recipe runs the operations that were certified."""
    return loss if weight == 1 else weight * loss


def combine_branches(losses: Tensor) -> Tensor:
    """Give half the weight to the global branch, which is first, and half to any local ones."""
    return losses[0] if len(losses) == 1 else (losses[0] + losses[1:].mean(0)) / 2


def identity_losses(logits: Sequence[Tensor], labels: Tensor, smoothing: float) -> Tensor:
    """Return the cross-entropy of each branch on each image."""
    stacked, targets = torch.cat(list(logits)), labels.repeat(len(logits))
    losses = functional.cross_entropy(stacked, targets, label_smoothing=smoothing, reduction="none")
    return losses.view(len(logits), -1)


def identity_loss(logits: Sequence[Tensor], labels: Tensor, smoothing: float = 0.0) -> Tensor:
    return combine_branches(identity_losses(logits, labels, smoothing).mean(1))


def reid_loss(
    output: Output, labels: Tensor, smoothing: float, triplet_weight: float = 1
) -> Tensor:
    """Return the identity loss plus the triplet loss, over all branches."""
    identity = identity_losses(output.logits, labels, smoothing)
    return combine_branches(
        identity.mean(1)
        + weighted(triplet_loss(torch.stack(output.features), labels), triplet_weight)
    )


def cosine_distillation(student: Tensor, teachers: Tensor) -> Tensor:
    """`teachers` is teacher x batch x width. They must share pretrained weights to share axes."""
    return (1 - functional.cosine_similarity(student, teachers.mean(0))).mean()


def relational_distillation(student: Tensor, teachers: Tensor, temperature: float) -> Tensor:
    """Return the KL divergence between the teachers' and the student's in-batch similarities."""

    def cosines(features: Tensor) -> Tensor:
        unit = functional.normalize(features, dim=-1)
        return unit @ unit.mT

    def neighbours(matrix: Tensor) -> Tensor:
        n = len(matrix)
        off_diagonal = matrix.flatten()[1:].view(n - 1, n + 1)[:, :-1].reshape(n, n - 1)
        return (off_diagonal / temperature).log_softmax(1)

    target, predicted = neighbours(cosines(teachers).mean(0)), neighbours(cosines(student))
    return functional.kl_div(predicted, target, reduction="batchmean", log_target=True)
