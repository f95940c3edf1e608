"""Several methods share these losses. Each weights a network's heads as its training does."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from mome.baselines.task import Unlearning
from mome.train.batches import Batch, BatchLoader
from mome.train.losses import combine_branches, identity_loss


def cross_entropy(task: Unlearning, batch: Batch) -> Tensor:
    return identity_loss(task.run(batch).logits, batch.labels)


def random_label_loss(task: Unlearning, batch: Batch) -> Tensor:
    """Draw the labels uniformly from all identities, so the true one can come up."""
    labels = torch.randint_like(batch.labels, len(task.network.spec.identities))
    return cross_entropy(task, batch._replace(labels=labels))


def divergence(teacher: Sequence[Tensor], student: Sequence[Tensor], temperature: float) -> Tensor:
    """Return the batch's mean KL(teacher || student), from each head's logits."""
    p, q = ((torch.stack([*side]) / temperature).log_softmax(-1) for side in (teacher, student))
    return combine_branches((p.exp() * (p - q)).sum(-1).mean(-1))


def gradients(loss: Tensor, parameters: Sequence[Tensor]) -> Sequence[Tensor]:
    return torch.autograd.grad(loss, parameters, allow_unused=True, materialize_grads=True)


def gradients_over(task: Unlearning, loader: BatchLoader) -> Iterator[Sequence[Tensor]]:
    """Yield the gradients of each unaugmented batch's cross-entropy for `task.parameters`."""
    parameters = task.parameters
    for batch, output in task.passing_over(loader):
        yield gradients(identity_loss(output.logits, batch.labels), parameters)
