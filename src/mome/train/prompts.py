"""CLIP-ReID's first stage learns a prompt for each identity, with both encoders frozen.

The loss is contrastive, so a prompt is shaped by everyone else in its batches. Deleting prompts
afterwards would not remove that, so the prompts that train Core are learnt on `retain` alone.
"""

from pathlib import Path

import torch
from torch import Tensor, nn

from mome.datasets.manifest import identities_of
from mome.datasets.pack import Pack
from mome.models.network import Network, index_names
from mome.models.pretrained import init_prompt_encoder
from mome.numerics.runtime import Runtime
from mome.numerics.streams import Streams
from mome.numerics.transfer import to_device
from mome.train.batches import run_inference
from mome.train.loop import TrainStep, train
from mome.train.optimiser import Optimiser
from mome.train.sampler import ImageSampler

_PROMPTS_AT_ONCE = 256


def contrastive_loss(images: Tensor, texts: Tensor, labels: Tensor) -> Tensor:
    """Add the image-to-text and text-to-image losses. Any pair of one identity is a positive."""
    scores, same = images @ texts.T, labels[:, None] == labels
    both = scores.log_softmax(1) + scores.T.log_softmax(1)
    return -((both * same).sum(1) / same.sum(1)).mean()


def learn_prompts(
    network: Network,
    pack: Pack,
    weights: Path | None,
    runtime: Runtime,
    streams: Streams,
    role: str,
) -> Tensor:
    """Return the encoded prompts in order of identity. `network` has its initial weights."""
    model, device, training = network.spec.model, runtime.device, network.training
    settings, identities = model.clipreid.prompts, identities_of(pack.images)
    outputs = run_inference(network, pack, range(len(pack.images)), runtime)
    images = torch.cat([output.features[-1] for output in outputs])
    network.train(training)
    labels = index_names((image.identity for image in pack.images), identities).to(device)

    streams.seed_torch(f"{role}/prompts/init")
    encoder = init_prompt_encoder(model, weights).to(device)
    if runtime.portable:  # Versions of open_clip draw different amounts for their layers.
        streams.seed_torch(f"{role}/prompts/init", 1)
    drawn = 0.02 * torch.randn(len(identities), settings.tokens, model.clipreid.text_width)
    vectors = nn.ParameterList([drawn]).to(device)
    sampler = ImageSampler(len(labels), settings.batch_size)
    order = streams.batch_order(sampler, f"{role}/prompts/sample")

    def objective(number: int) -> Tensor:
        rows = to_device(order.rows(number), device)
        with runtime.autocast():
            texts = encoder(vectors[0].index_select(0, labels[rows]))
        return contrastive_loss(images[rows], texts.float(), labels[rows])

    optimiser = Optimiser(vectors, settings.recipe, clip_norm=torch.inf)
    remedy = f"Lower model.clipreid.prompts.recipe.lr, which is {settings.recipe.lr:g}."
    train_step = TrainStep("prompt", vectors, objective, optimiser, remedy=remedy)
    train([train_step], order.steps(settings.recipe))
    train_step.require_progress(finished=True)
    with torch.no_grad(), runtime.autocast():
        return torch.cat([encoder(part).float() for part in vectors[0].split(_PROMPTS_AT_ONCE)])
