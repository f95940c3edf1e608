"""These trials check that portable arithmetic, the switch and a replay work on a new backbone."""

from pathlib import Path

import torch

from mome.base.errors import InputError
from mome.base.progress import log, quietly
from mome.config.model import Model
from mome.config.training import Core, Cotrain
from mome.datasets.pack import Pack
from mome.models.network import ModelSpec
from mome.models.pretrained import init_trunk
from mome.models.weights import digest_module
from mome.numerics.arithmetic import PORTABLE
from mome.numerics.runtime import Runtime
from mome.train.cotrain import Cotraining
from mome.train.run import Setup, core_run

_STEPS = 3


def try_portably(model: Model, size: tuple[int, int], start: Path | None = None) -> None:
    """Build, train and evaluate the model in portable arithmetic, which raises if it cannot."""
    runtime = Runtime("cpu", PORTABLE, torch.get_num_threads())
    with runtime.computing(), torch.random.fork_rng(devices=[]):
        trunk = runtime.place(init_trunk(ModelSpec.of(model, size, []), start))
        for training in (True, False):
            features = trunk.train(training)(torch.randn(2, 3, *size), torch.zeros(2).long())
            if features[0].requires_grad:
                features[0].sum().backward()


def try_backbone(retain: Pack, full: Pack, setup: Setup, core: Core, cotrain: Cotrain) -> None:
    """Refuse a custom backbone that is not deterministic, or that the switch cannot isolate."""
    where = f"model.backbone: {setup.model.backbone}"
    recipe = core.recipe.model_copy(update={"steps": _STEPS, "epochs": None})
    core = core.model_copy(update={"recipe": recipe})
    with quietly():
        alone, again = (core_run(retain, setup, core, [], 0).train() for _ in range(2))
        if digest_module(alone.network) != digest_module(again.network):
            raise InputError(
                f"{where} trained twice from one seed gives two models, so no replay could verify "
                "it. Draw random numbers from torch's global generator only.",
                "backbone-not-deterministic",
            )
        both = Cotraining(retain, full, setup, core, Cotrain(rank=cotrain.rank), [], 0).train()
    if digest_module(both.core_run.network) != digest_module(alone.network):
        raise InputError(
            f"{where} lets Step 2 affect Core. Keep all the state of its forward pass in "
            "parameters or registered buffers, and update buffers in place.",
            "backbone-leaks",
        )
    with torch.no_grad(), setup.runtime.computing():
        batch, switch, embeddings = both.loader.batch(0), both.switch.eval(), []
        for switch.mode in ("core", "full"):
            embeddings.append(switch(batch.images, batch.cameras).embedding)
    if not all(embedding.isfinite().all() for embedding in embeddings):
        raise InputError(
            f"{where} gives NaN or infinity after {_STEPS} steps. Correct the code.",
            "backbone-not-finite",
        )
    if torch.equal(*embeddings):
        raise InputError(
            f"{where} gives the same embedding in both modes: the payload has nothing to attach "
            "to. Give it a normalisation layer or a Linear one.",
            "backbone-not-switchable",
        )
    log.info(f"{setup.model.backbone}: its output shape, the switch and a short replay all hold.")
