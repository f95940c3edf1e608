"""Small packs and models, made in memory."""

import numpy as np

from mome.base.files import digest_text
from mome.config.model import AGW, CLIPReID, Model, Prompts, SmallResNet, Timm, TransReID
from mome.config.recipe import Recipe
from mome.config.training import Core, Cotrain, Distill, Train
from mome.datasets.manifest import ImageRecord
from mome.datasets.pack import Pack
from mome.numerics.runtime import Runtime
from mome.train.cotrain import Cotraining
from mome.train.run import Setup, plain_run

VIT = Model(
    backbone="transreid",
    transreid=TransReID(
        width=16, depth=2, heads=2, mlp_ratio=2, patch=8, stride=4, drop_path=0.2, parts=2, shift=2
    ),
)
CNN = Model(backbone="test_resnet", timm=Timm(stages=2, options={"drop_path_rate": 0.2}))
_PROMPTS = Prompts(batch_size=8, recipe=Recipe(epochs=1, optimizer="adam", lr=1e-2))
_CLIP = {"width": 8, "depth": 2, "heads": 2, "patch": 4, "projection": 6, "prompts": _PROMPTS}
CLIP = Model(
    backbone="clipreid", clipreid=CLIPReID(**_CLIP, text_width=8, text_depth=1, text_heads=2)
)
PAPERS = {
    "agw": Model(backbone="agw", agw=AGW(blocks=[1, 1, 1, 1], width=2, non_local=[0, 1, 1, 0])),
    "clipreid": CLIP,
    "small_resnet": Model(
        backbone="small_resnet",
        task="classification",
        small_resnet=SmallResNet(blocks=[1] * 4, width=8),
    ),
}
BACKBONES = {"layernorm": VIT, "batchnorm": CNN}
SIZE = (16, 8)
TRAIN = Train(batch_identities=3, batch_images=2, shift=1)
RECIPE = Recipe(steps=6, lr=1e-2)
CORE = Core(recipe=RECIPE, distill=Distill(loss="relational"))


def image(identity, shot=0, camera="1", role=""):
    path = f"{identity}_{shot}.jpg"
    return ImageRecord(path, digest_text(path), identity, camera, role)


def pack(identities, shots=4, cameras=2):
    """Each identity is a colour under noise, the same in every pack."""
    images, pixels = [], []
    for identity in identities:
        rng = np.random.default_rng(int(digest_text(identity)[:8], 16))
        colour = rng.integers(40, 215, 3)
        for shot in range(shots):
            images.append(image(identity, shot, str(shot % cameras)))
            pixels.append(colour + rng.integers(-40, 40, (*SIZE, 3)))
    return Pack(images, np.array(pixels, np.uint8))


def retain():
    return pack("bdfh")


def full():
    return pack("abcdefgh", shots=6, cameras=3)


def setup(model=VIT, **runtime):
    return Setup(model, TRAIN, Runtime(**runtime))


def teachers(folder, setup):
    paths = [folder / f"teacher{seed}.safetensors" for seed in (1, 2)]
    for seed, path in enumerate(paths, start=1):
        plain_run(retain(), setup, RECIPE, seed).train().save(path)
    return paths


def cotraining(setup, teachers=(), core=CORE, **settings):
    return Cotraining(retain(), full(), setup, core, Cotrain(rank=2, **settings), teachers, 7)
