"""Measures a model that is still in training, to show whether it is learning."""

from collections.abc import Sequence

import numpy as np
import torch

from mome.audit.utility import retrievals
from mome.base.files import Json
from mome.datasets.manifest import ImageRecord
from mome.datasets.pack import Pack
from mome.models.network import Network
from mome.numerics.runtime import Runtime
from mome.train.batches import run_inference


def measure_checkpoint(network: Network, pack: Pack, images: Sequence[ImageRecord]) -> Json:
    """Return the mAP and rank-1, or a classifier's accuracy, on validation or test images.

    It uses one thread of the CPU, so that it takes no GPU memory from the job.
    """
    runtime = Runtime("cpu", "fp32", 1)
    embeddings, predicted = [], []
    with runtime.computing():
        for output in run_inference(runtime.place(network), pack, pack.rows_of(images), runtime):
            embeddings.append(output.embedding)
            predicted.append(output.logits[0].argmax(1))
    if not (embedding := torch.cat(embeddings)).isfinite().all():
        return {"unavailable": "its outputs are not finite, so its training has diverged"}
    if network.spec.model.task == "classification":
        labels = np.array(network.spec.identities)[torch.cat(predicted).numpy()]
        return {"accuracy": 100 * float(np.mean(labels == [image.identity for image in images]))}
    results = retrievals(embedding.numpy(), images)
    if not (result := results["validation"] or results["test"]):
        return {"unavailable": "no image has a match from another camera"}
    return {"map": result["map"], "rank1": result["rank1"]}
