"""The re-identification objective, and the two distillation losses."""

import torch
from torch import Tensor
from torch.nn import functional

from mome.models.network import Output


def triplet_loss(features: Tensor, labels: Tensor) -> Tensor:
    """Soft-margin loss on each anchor's farthest positive and nearest negative.

    `features` is batch x width, or a stack of those, which gives one loss each.
    """
    squares = features.square().sum(-1)
    gram = features @ features.mT
    distances = (squares[..., :, None] + squares[..., None, :] - 2 * gram).clamp(min=1e-12).sqrt()
    same = labels[:, None] == labels[None, :]
    farthest = distances.masked_fill(~same, -torch.inf).amax(-1)
    nearest = distances.masked_fill(same, torch.inf).amin(-1)
    return functional.softplus(farthest - nearest).mean(-1)


def reid_loss(output: Output, labels: Tensor, smoothing: float) -> Tensor:
    """Identity loss plus triplet: half from the global branch, half from the local ones if any."""
    branches = len(output.logits)
    identity = functional.cross_entropy(
        torch.cat(output.logits),
        labels.repeat(branches),
        label_smoothing=smoothing,
        reduction="none",
    )
    losses = identity.view(branches, -1).mean(1) + triplet_loss(
        torch.stack(output.features), labels
    )
    return losses[0] if branches == 1 else (losses[0] + losses[1:].mean()) / 2


def cosine_distillation(student: Tensor, teachers: Tensor) -> Tensor:
    """`teachers` is teacher x batch x width. They must share a start, or their bases differ."""
    return (1 - functional.cosine_similarity(student, teachers.mean(0))).mean()


def relational_distillation(student: Tensor, teachers: Tensor, temperature: float) -> Tensor:
    """KL from the teachers' view of who resembles whom in the batch to the student's."""

    def cosines(features: Tensor) -> Tensor:
        unit = functional.normalize(features, dim=-1)
        return unit @ unit.mT

    def neighbours(matrix: Tensor) -> Tensor:
        n = len(matrix)
        off_diagonal = matrix.flatten()[1:].view(n - 1, n + 1)[:, :-1].reshape(n, n - 1)
        return (off_diagonal / temperature).log_softmax(1)

    target = neighbours(cosines(teachers).mean(0))
    return functional.kl_div(
        neighbours(cosines(student)), target, reduction="batchmean", log_target=True
    )
