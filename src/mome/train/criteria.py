"""Chooses the loss that each backbone is trained with."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from mome.engine.checkpoints import carry
from mome.models.network import ModelSpec, Output
from mome.train.losses import (
    identity_loss,
    reid_loss,
    triplet_loss,
    weighted,
    weighted_triplet_loss,
)

Criterion = Callable[[Output, Tensor, float], Tensor]
"""A criterion takes a batch's output, its labels and the triplet loss's weight."""

_CENTRE_LR = 0.5
_CLIP_IDENTITY_WEIGHT = 0.25
_CLIP_MARGIN = 0.3


class CentreLoss:
    """Pulls features to their identity's centre, and moves the centres by a separate SGD.

    The centres describe people, so each train step has its own and no model file holds them.
    """

    def __init__(self, identities: int, seed: int) -> None:
        self._identities, self._seed = identities, seed
        self.centres: Tensor | None = None
        carry(lambda: {"centres": self.centres}, vars(self).update)

    def __call__(self, features: Tensor, labels: Tensor) -> Tensor:
        if self.centres is None:
            generator = torch.Generator().manual_seed(self._seed)
            self.centres = torch.randn(self._identities, features.shape[1], generator=generator)
        self.centres = self.centres.to(features.device)
        gaps = features - self.centres[labels]
        membership = torch.arange(self._identities, device=labels.device)[:, None] == labels
        step = _CENTRE_LR * 2 / len(labels) * (membership.float() @ gaps.detach())
        self.centres = self.centres + torch.where(step.isfinite().all(), step, 0)
        return gaps.square().sum(1).mean()


def make_criterion(spec: ModelSpec, smoothing: float, seed: int) -> Criterion:
    model, centres = spec.model, CentreLoss(len(spec.identities), seed)

    def classification(output: Output, labels: Tensor, triplet_weight: float) -> Tensor:
        return identity_loss(output.logits, labels, smoothing)

    def agw(output: Output, labels: Tensor, triplet_weight: float) -> Tensor:
        (pooled,) = output.extras
        loss = identity_loss(output.logits, labels, smoothing)
        loss = loss + weighted(weighted_triplet_loss(pooled, labels), triplet_weight)
        return loss + model.agw.centre_weight * centres(pooled, labels)

    def clipreid(output: Output, labels: Tensor, triplet_weight: float) -> Tensor:
        earlier, to_prompts = output.extras
        *heads, text = (
            functional.cross_entropy(logits, labels, label_smoothing=smoothing)
            for logits in (*output.logits, to_prompts)
        )
        triplets = (
            weighted(triplet_loss(features, labels, _CLIP_MARGIN), triplet_weight)
            for features in (earlier, *output.features)
        )
        return text + _CLIP_IDENTITY_WEIGHT * sum(heads) + sum(triplets)

    def bag_of_tricks(output: Output, labels: Tensor, triplet_weight: float) -> Tensor:
        return reid_loss(output, labels, smoothing, triplet_weight)

    if model.task == "classification":
        return classification
    return {"agw": agw, "clipreid": clipreid}.get(model.backbone, bag_of_tricks)
