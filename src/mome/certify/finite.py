"""A model whose tensors or embeddings are not finite is neither released nor verified."""

import torch

from mome.base.errors import CheckFailed
from mome.datasets.pack import Pack
from mome.models.network import Network
from mome.numerics.runtime import Runtime
from mome.train.batches import run_inference

_MOST_IMAGES = 128


@torch.no_grad()
def require_finite_model(network: Network, retain: Pack) -> None:
    """Check every tensor that ships, and the embeddings of an even sample of the retained images.

    The sample runs in fp32 on the CPU, as `mome.load` would run it. An embedding's length must be
    finite too, because a cosine divides by it.
    """
    for name, tensor in network.trunk.state_dict().items():
        if not tensor.isfinite().all():
            raise _broken(f"its tensor {name} holds NaN or infinity")
    count = len(retain.images)
    for output in run_inference(
        network, retain, range(0, count, -(-count // _MOST_IMAGES)), Runtime()
    ):
        if not output.embedding.square().sum(dim=1).isfinite().all():
            raise _broken("its embeddings of retained images are NaN or overflow")


def _broken(why: str) -> CheckFailed:
    remedy = "Lower core.recipe.lr or check the initial weights, and build it again"
    return CheckFailed(f"this Core cannot be released, because {why}. {remedy}", "not-finite")
