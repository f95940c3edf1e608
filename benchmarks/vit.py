"""A training step of ViT-B/16 at stride 12: on the CPU, and on a GPU if there is one."""

import copy
import statistics
import time
from collections.abc import Callable, Iterator
from itertools import count

import torch
from torch import Tensor, nn
from torch.nn import functional

from feed import random_run, stepping
from mome.engine.cluster.environment import resolve_precision
from mome.models.network import Output
from mome.models.transreid import Block, TransReID
from mome.numerics.runtime import Runtime
from mome.train.losses import reid_loss
from mome.train.run import TrainingRun
from timing import Result, faster, medians, shown

_PRODUCTS = 100  # long enough to meet the slow spells that a step meets


def plain_block(block: Block, x: Tensor) -> Tensor:
    q, k, v = block.qkv(block.norm1(x)).unflatten(-1, (3, block.heads, -1)).permute(2, 0, 3, 1, 4)
    weights = (q @ k.mT * q.shape[-1] ** -0.5).softmax(-1)
    x = x + block._dropped(block.proj((weights @ v).transpose(1, 2).flatten(2)))
    return x + block._dropped(block.fc2(functional.gelu(block.fc1(block.norm2(x)))))


def plain_features(trunk: TransReID, images: Tensor, cameras: Tensor) -> list[Tensor]:
    """Run the trunk with explicit attention, and with a pass for each jigsaw branch."""
    patches = trunk.patch_embed(images).flatten(2).transpose(1, 2)
    x = torch.cat([trunk.cls_token.expand(len(images), -1, -1), patches], 1) + trunk.pos_embed
    x = x + trunk.camera_weight * trunk.camera_embed[cameras, None]
    for block in trunk.blocks:
        x = plain_block(block, x)
    branches = [(trunk.whole, x), *((trunk.local, x[:, tokens]) for tokens in trunk.part_tokens)]
    return [branch.norm(plain_block(branch.block, tokens))[:, 0] for branch, tokens in branches]


def plain_stepping(run: TrainingRun, runtime: Runtime) -> Callable[[], None]:
    network, numbers = copy.deepcopy(run.network), count()
    optimiser = torch.optim.SGD(network.parameters(), 1e-5, 0.9, weight_decay=1e-4)
    batch = run.loader.batch(0)
    with torch.no_grad():
        inputs = batch.images[:2], batch.cameras[:2]
        same = plain_features(network.eval().trunk, *inputs), network.trunk(*inputs)
        torch.testing.assert_close(*same, atol=1e-3, rtol=1e-3)

    def step() -> None:
        batch = run.loader.batch(next(numbers))
        with runtime.autocast():
            outputs = plain_features(network.train().trunk, batch.images, batch.cameras)
        features = [feature.float() for feature in outputs]
        logits = [head(feature) for head, feature in zip(network.heads, features, strict=True)]
        reid_loss(Output(features, logits), batch.labels, 0.1).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5)
        optimiser.step()
        optimiser.zero_grad()

    return step


def operations(trunk: TransReID, images: int) -> float:
    """Count the floating-point operations in the products of our step, forward and backward."""
    width, tokens = trunk.widths[0], trunk.pos_embed.shape[1]
    parts, length = trunk.part_tokens.shape
    block = tokens * (12 * width**2 + 2 * tokens * width)
    last = (tokens + parts * length) * (3 * width**2 + 2 * width) + (1 + parts) * 9 * width**2
    patches = (tokens - 1) * trunk.patch_embed.weight.numel()
    return 2 * images * (3 * (len(trunk.blocks) * block + last) + 2 * patches)


def on_cpu(*overrides: str) -> Iterator[Result]:
    run, runtime = random_run("market", *overrides)
    matrix = torch.randn(2048, 2048, dtype=torch.bfloat16 if runtime.precision == "bf16" else None)
    result = torch.empty_like(matrix)
    ours, plain, product = medians(
        stepping(run),
        plain_stepping(run, runtime),
        lambda: [torch.mm(matrix, matrix, out=result) for _ in range(_PRODUCTS)],
        repeats=5,
    )
    images = len(run.loader.batch(0).images)
    rate = operations(run.network.trunk, images) / ours / 1e9
    peak = _PRODUCTS * 2 * 2048**3 / product / 1e9
    yield faster(f"A ViT-B/16 step of {images} images, CPU, {runtime.precision}", ours, plain)
    rates = f"{rate:.0f} GFLOP/s", f"{peak:.0f} GFLOP/s"
    yield Result("Its rate, against a matrix product's", *rates, f"{rate / peak:.0%}")


def timed(step: Callable[[], object], steps: int = 20) -> float:
    """Return the wall time of a step on a GPU: the median of five rounds, after a warm-up."""
    rounds = []
    for _ in range(6):
        started = time.perf_counter()
        for _ in range(steps):
            step()
        torch.cuda.synchronize()
        rounds.append((time.perf_counter() - started) / steps)
    return statistics.median(rounds[1:])


def on_gpu() -> Iterator[Result]:
    run, runtime = random_run("market", device="cuda")

    ours, memory = timed(stepping(run)), torch.cuda.max_memory_allocated() / 1e9
    name = f"A ViT-B/16 step of 32 images, {torch.cuda.get_device_name()}, {runtime.precision}"
    feeding = timed(lambda: run.loader.batch(0))
    share = f"{feeding / ours:.1%}"
    yield Result("Sampling and augmentation in it", shown(feeding), shown(ours), share)
    torch.use_deterministic_algorithms(False)  # the baseline has no certificate to earn
    yield faster(name, ours, timed(plain_stepping(run, runtime)))
    yield Result("Its peak memory", f"{memory:.1f} GB", "", "")


def measure() -> Iterator[Result]:
    for precision in sorted({resolve_precision("auto", "cpu"), "fp32"}):
        for identities in (8, 2):  # the preset's batch, and one where the optimiser counts for more
            yield from on_cpu(f"precision={precision}", f"train.batch_identities={identities}")
