"""Lists the ways in which forgotten data could reach Core: the paper's eleven, and one more."""

from typing import NamedTuple

PERTURBATIONS = {
    "pixels": "other pixels",
    "labels": "other labels",
    "size": "more identities and cameras",
    "batches": "more Step 2 batches",
    "nan": "NaN images",
    "huge": "huge gradients",
}


class Channel(NamedTuple):
    title: str
    closed_by: str
    perturbation: str  # the change to the forgotten data that would travel through it
    part: str | None = None  # the kind of layer without which a model has no such channel


CHANNELS = {
    "layernorm": Channel("LayerNorm statistics", "None are kept", "pixels", "layernorm"),
    "batchnorm": Channel("BatchNorm statistics", "The payload has its own", "pixels"),
    "momentum": Channel("Optimiser momentum", "Each step has its own optimiser", "labels"),
    "clipping": Channel("Gradient clipping", "Each step has its own norm", "huge"),
    "scaler": Channel("Loss scaler", "There is none", "nan"),
    "decision": Channel("Skipping an update", "Each step decides for itself", "nan"),
    "dropout": Channel("Dropout randomness", "Keyed by role and step", "batches", "dropout"),
    "sampling": Channel("Sampling and augmentation", "Keyed by role and step", "size"),
    "activations": Channel("Activation cache", "There is none", "pixels"),
    "head": Channel("Classification head", "Retained classes only; detached in Step 2", "size"),
    "embeddings": Channel(
        "Position and camera embeddings",
        "Retained cameras only; detached in Step 2",
        "size",
        "embeddings",
    ),
    "schedule": Channel("Schedule length", "Counted on the retain set", "size"),
}
