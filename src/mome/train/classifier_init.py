"""Initialises the classifier when training continues from a release, which holds none."""

from collections import defaultdict

import torch
from torch import nn
from torch.nn import functional

from mome.datasets.pack import Pack
from mome.models.network import Network
from mome.numerics.runtime import Runtime
from mome.train.batches import run_inference

# Changing these three values would break the replay of existing certificates.
_IMAGES_EACH = 8
_LOGIT = 16.0  # A feature of typical length that points along a class's weights gets this logit.
_GAIN = 0.25  # Training leaves the root mean square of a BNNeck's gains near this value.


@torch.no_grad()
def init_classifier(network: Network, pack: Pack, runtime: Runtime) -> None:
    """Point each identity's class weights at the mean of its features.

    With random class weights, a short schedule would be spent pulling a good embedding apart.
    """
    rows = defaultdict(list)
    for row, image in enumerate(pack.images):
        rows[image.identity].append(row)
    groups = [_spread(rows[name]) for name in network.spec.identities]
    outputs = run_inference(network, pack, [row for group in groups for row in group], runtime)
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
        centres = torch.stack([part.mean(0) for part in features.split(list(map(len, groups)))])
        length = features.square().sum(1).mean().sqrt().clamp(min=1e-6)
        classifier = head.get_submodule("classifier")
        weight = classifier.get_parameter("weight")
        weight.copy_(functional.normalize(centres, dim=1) * _LOGIT / length)
        if classifier.bias is not None:
            classifier.get_parameter("bias").copy_(-(weight * mean).sum(1))
    network.train()


def _spread(rows: list[int]) -> list[int]:
    """Pick evenly spaced images, because neighbours are often frames from one camera."""
    count = min(len(rows), _IMAGES_EACH)
    return [rows[index * len(rows) // count] for index in range(count)]
