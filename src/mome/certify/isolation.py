"""Short co-trainings that differ only in their forget data must all give the same Core."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from mome.audit.channels import CHANNELS, PERTURBATIONS
from mome.base.errors import CheckFailed
from mome.base.files import Json
from mome.base.progress import quietly
from mome.config.training import Core, Cotrain
from mome.config.values import overridden
from mome.datasets.manifest import ImageRecord, identities_of
from mome.datasets.pack import Pack
from mome.models.network import Network
from mome.models.weights import digest_module
from mome.train.cotrain import Cotraining
from mome.train.run import Setup

_POSITIONS = ("pos_embed", "positional_embedding")


class TrialResult(NamedTuple):
    core: str  # the digest of Core
    payload: str  # the digest of the payload
    steps: int
    parts: set[str]  # the optional parts of the network, such as dropout


class Isolation:
    """This runs trials of the study's model and settings on a few batches of its data."""

    def __init__(
        self,
        retain: Pack,
        full: Pack,
        setup: Setup,
        core: Core,
        cotrain: Cotrain,
        teachers: Sequence[Path],
        seed: int,
    ) -> None:
        count, each = 2 * setup.train.batch_identities, setup.train.batch_images
        retained = set(identities_of(retain.images))
        forget = [image for image in full.images if image.identity not in retained]
        self._retain = retain.subset(first_images(retain.images, count, each))
        self._forget = full.subset(first_images(forget, count, each))
        self._data = sorted({retain.digest, full.digest})
        # The length is in epochs, so that a trial shows whether it depends on the forget data.
        recipe = core.recipe.model_copy(update={"steps": None, "epochs": 2})
        self._core = core.model_copy(update={"recipe": recipe})
        prompts = {"clipreid.prompts.recipe.steps": None, "clipreid.prompts.recipe.epochs": 2}
        setup = replace(setup, model=overridden(setup.model, prompts))
        self._setup, self._cotrain, self._teachers, self._seed = setup, cotrain, teachers, seed

    def trial(self, change: str) -> TrialResult:
        """Co-train once. `change` names a perturbation, or is `none`, or `off` to skip Step 2."""
        retain, forget = self._retain, _perturbed(self._forget, change)
        full = Pack([*retain.images, *forget.images], np.vstack([retain.pixels, forget.pixels]))
        batches = {"off": 0, "batches": 2}.get(change, 1)
        cotrain = self._cotrain.model_copy(update={"batches": batches})
        run = Cotraining(retain, full, self._setup, self._core, cotrain, self._teachers, self._seed)
        batch, objective = run.loader.batch, run.train_step.objective
        run.train_step.remedy = None  # Some perturbations make Step 2 diverge on purpose.
        if change == "nan":
            run.loader.batch = lambda n: (b := batch(n))._replace(images=b.images * torch.nan)  # type: ignore[method-assign, assignment]
        if change == "huge":
            run.train_step.objective = lambda number: 1e12 * objective(number)
        with quietly():
            run.train()
        digests = digest_module(run.core_run.network), digest_module(run.switch.payload)
        with self._setup.runtime.computing():
            return TrialResult(*digests, run.core_run.steps, _parts(run.core_run.network))

    def check(self) -> Json:
        """Report, for each channel, whether its perturbation changed Core and the payload.

        A perturbation that does not change the payload has tested nothing.
        """
        trials = {change: self.trial(change) for change in ("off", "none", *PERTURBATIONS)}
        off, plain = trials["off"], trials["none"]
        channels = {
            name: {
                "present": channel.part is None or channel.part in plain.parts,
                "payload_changed": trials[channel.perturbation].payload != plain.payload,
                "core_unchanged": trials[channel.perturbation].core == plain.core == off.core,
            }
            for name, channel in CHANNELS.items()
        }
        return {"data": self._data, "steps": off.steps, "channels": channels}


def require_closed(summary: Json) -> None:
    """Fail the build if any perturbation of the forget data changed Core."""
    changed = [name for name, trial in summary["channels"].items() if not trial["core_unchanged"]]
    if changed:
        raise CheckFailed(
            f"Core changed with the forget data in these checks: {', '.join(changed)}. Either "
            "Step 2 affects Core, or training is not deterministic here. Do not ship this Core.",
            "channel-open",
        )


def first_images(images: Sequence[ImageRecord], identities: int, each: int) -> list[ImageRecord]:
    """Return the first `each` images of each of the first few identities."""
    chosen = identities_of(images)[:identities]
    return [image for name in chosen for image in [i for i in images if i.identity == name][:each]]


def _perturbed(forget: Pack, change: str) -> Pack:
    images, pixels = list(forget.images), forget.pixels
    if change == "pixels":
        pixels = 255 - pixels
    elif change == "labels":  # each image takes the next one's label, renamed to sort last
        following = images[1:] + images[:1]
        images = [
            image._replace(identity=f"~{other.identity}", camera=other.camera)
            for image, other in zip(images, following, strict=True)
        ]
    elif change == "size":
        marks = ("", "~", "~~")
        images = [
            i._replace(identity=m + i.identity, camera=m + i.camera) for m in marks for i in images
        ]
        pixels = np.vstack([pixels] * len(marks))
    return Pack(images, pixels)


@torch.no_grad()
def _parts(network: Network) -> set[str]:
    """Return the optional parts that this network has. Some channels need one of them."""
    spec, device = network.spec, next(network.parameters()).device
    images = torch.randn(16, 3, spec.height, spec.width, device=device)
    cameras = torch.zeros(16, dtype=torch.int64, device=device)
    passes = [network.train()(images, cameras).embedding for _ in range(2)]
    parts = {
        "layernorm": any(isinstance(layer, nn.LayerNorm) for layer in network.modules()),
        "dropout": not torch.equal(*passes),
        "embeddings": any(name.endswith(_POSITIONS) for name, _ in network.named_parameters()),
    }
    return {part for part, present in parts.items() if present}
