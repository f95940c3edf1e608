"""Stops a run that has diverged, so that no later stage can use its model."""

import copy

from mome.base.errors import InputError
from mome.datasets.pack import Pack
from mome.models.network import Network
from mome.numerics.runtime import Runtime
from mome.train.batches import run_inference

_IMAGES_TRIED = 8


class Diverged(InputError):
    def __init__(self, symptom: str, remedy: str) -> None:
        super().__init__(f"training diverged: {symptom}. {remedy}", "training-diverged")


def require_finite_network(network: Network, pack: Pack, runtime: Runtime, remedy: str) -> None:
    """Check a trained network's tensors, and its outputs on a few images.

    Finite weights are not enough, because the last update can leave them so large that the
    outputs overflow.
    """
    with runtime.computing():
        for name, tensor in network.state_dict().items():
            if not tensor.isfinite().all():
                raise Diverged(f"{name} holds NaN or infinity", remedy)
        rows = range(min(_IMAGES_TRIED, len(pack.images)))
        outputs = run_inference(copy.deepcopy(network), pack, rows, runtime)
        if not all(output.is_finite() for output in outputs):
            raise Diverged("the model's outputs are NaN or infinite", remedy)
