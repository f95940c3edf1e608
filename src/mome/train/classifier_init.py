"""A classifier for a trunk that is already trained. A release holds none to go on from."""

from collections import defaultdict

import torch
from torch import nn
from torch.nn import functional

from mome.datasets.pack import Pack
from mome.models.network import Network
from mome.numerics.runtime import Runtime
from mome.train.batches import run_inference

# Certificates replay through these three, so other values would be another kind of start.
_IMAGES_EACH = 8
_LOGIT = 16.0  # of a feature of the usual length that points along a row
_GAIN = 0.25  # a neck's, in root mean square, about where training leaves it


@torch.no_grad()
def init_classifier(network: Network, pack: Pack, runtime: Runtime) -> None:
    """Point each row at the mean of its identity's features, as the classifier will see them.

    Random rows would spend a short schedule on pulling a good embedding apart.
    """
    rows = defaultdict(list)
    for row, image in enumerate(pack.images):
        rows[image.identity].append(row)
    groups = [_spread(rows[name]) for name in network.spec.identities]
    outputs = run_inference(network, pack, [row for own in groups for row in own], runtime)
    branches = zip(*(output.features for output in outputs), strict=True)
    for head, parts in zip(network.heads, branches, strict=True):
        features = torch.cat(parts)
        features = features - (mean := features.mean(0))
        if isinstance(head.neck, nn.BatchNorm1d):
            # At a gain of 1, channels that hardly vary would drown the others in noise.
            variance = features.square().mean(0) + head.neck.eps
            scale = _GAIN * variance.mean().rsqrt()
            head.neck.weight.copy_(variance.sqrt() * scale)
            features = features * scale
        centres = torch.stack([own.mean(0) for own in features.split(list(map(len, groups)))])
        length = features.square().sum(1).mean().sqrt().clamp(min=1e-6)
        classifier = head.get_submodule("classifier")
        weight = classifier.get_parameter("weight")
        weight.copy_(functional.normalize(centres, dim=1) * _LOGIT / length)
        if classifier.bias is not None:
            classifier.get_parameter("bias").copy_(-(weight * mean).sum(1))
    network.train()


def _spread(rows: list[int]) -> list[int]:
    """Evenly, since neighbours in a list are often frames of one camera."""
    count = min(len(rows), _IMAGES_EACH)
    return [rows[at * len(rows) // count] for at in range(count)]
