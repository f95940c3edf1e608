"""What a method is handed: a copy of Original to change, the two sets, and the training loop."""

import copy
import math
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mome.base.errors import InputError
from mome.base.files import Json
from mome.config.recipe import Recipe
from mome.config.training import Train
from mome.datasets.manifest import identities_of
from mome.datasets.pack import Pack
from mome.engine import checkpoints
from mome.engine.checkpoints import State
from mome.measure.cost import TRAINED
from mome.models.network import Network, Output
from mome.numerics.runtime import Runtime
from mome.numerics.streams import Streams
from mome.train.batches import Batch, BatchLoader
from mome.train.criteria import Criterion, make_criterion
from mome.train.loop import Objective, TrainStep, train
from mome.train.optimiser import Optimiser, bias_parameters
from mome.train.run import Setup, init_network
from mome.train.sampler import steps_of

_CARRIED = (Tensor, int, float, str, type(None))


def constant_lr_recipe(**settings: Any) -> Recipe:
    """What most of the methods' authors use: SGD at a constant rate, without label smoothing."""
    usual = {"optimizer": "sgd", "weight_decay": 5e-4, "warmup": 0, "drops": []}
    return Recipe.model_validate(usual | {"label_smoothing": 0} | settings)


class Unlearning:
    """A method changes `network` in place, and returns nothing.

    `retain` and `forget` are feeds: `.batch(n)` is the nth augmented batch, with `images`,
    `cameras` and `labels`, and `.per_epoch` the number of batches in a pass. Drawing a batch also
    keys torch's generator, so a method's own random numbers repeat. `notes` is printed under the
    main table.
    """

    def __init__(
        self,
        original: Network,
        retain: Pack,
        forget: Pack,
        train: Train,
        runtime: Runtime,
        seed: int,
        pretrained: Path | None = None,
    ) -> None:
        runtime.activate()
        self._pretrained = pretrained
        self.start, self._packs = original, (retain, forget)
        self._train, self._runtime, self._streams = train, runtime, Streams(seed)
        self._criteria: dict[float, Criterion] = {}
        self.passes = 0  # of an image through a network; see `measure.cost`
        checkpoints.carry(lambda: {"passes": self.passes}, vars(self).update)
        self.network = self._placed(copy.deepcopy(original)).train()
        self.retain, self.forget = self._feed(retain, "retain"), self._feed(forget, "forget")
        self.updates, self.skipped = 0, 0
        self.curve: list[tuple[int, float | None]] = []
        self.notes: Json = {}
        self.resumable = True  # a user's method is not, until it calls `carry`
        self._streams.seed_torch("method")

    def restart(self) -> None:
        """Drop Original: `network` becomes Retrain's before its first step.

        It has rows for the retained identities only, so every label of `forget` is then -1.
        """
        if self._pretrained is None:
            raise InputError("task.restart() needs this version's stages. Run `mome upgrade`.")
        retain, forget = self._packs
        setup = Setup(self.start.spec.model, self._train, self._runtime, self._pretrained)
        self.start = init_network(retain, setup, self._streams)[0]
        self.network = self._placed(copy.deepcopy(self.start)).train()
        self.retain, self.forget = self._feed(retain, "retain"), self._feed(forget, "forget")
        self._criteria.clear()
        vars(self).pop("original", None)
        self._streams.seed_torch("method")

    def _placed(self, network: Network) -> Network:
        """On the device, and with its passes counted, as those of its copies are."""

        def count(_: nn.Module, inputs: object, output: Output) -> None:
            learns = output.logits[0].requires_grad
            self.passes += len(output.logits[0]) * (TRAINED if learns else 1)

        network.register_forward_hook(count)
        return self._runtime.place(network)

    def _feed(self, pack: Pack, role: str, *, by_identity: bool = True) -> BatchLoader:
        own = self._train
        if not by_identity or len(identities_of(pack.images)) < own.batch_identities:
            own = own.model_copy(update={"batch_size": own.images_per_batch})
        return BatchLoader(pack, self.start.spec, own, self._streams, role, self._runtime.device)

    def carry(self, state: State) -> State:
        """Have checkpoints keep all that the method remembers from step to step, and return it."""
        self.resumable = True

        def get() -> State:
            for key, value in state.items():
                if not isinstance(key, str) or not isinstance(value, _CARRIED):
                    raise InputError(
                        f"task.carry: {key!r} must be text, for a tensor, a number, text or None."
                    )
            return state

        @torch.no_grad()
        def put(saved: State) -> None:
            for key, value in saved.items():
                own = state.get(key)
                if not isinstance(value, Tensor):
                    state[key] = value
                elif isinstance(own, Tensor) and (own.shape, own.dtype) == (
                    value.shape,
                    value.dtype,
                ):
                    own.copy_(value)  # the method may hold it by another name
                else:
                    state[key] = value.to(self._runtime.device)

        get()
        checkpoints.carry(get, put)
        return state

    def mixture(self, retain_share: float) -> tuple[BatchLoader, Tensor]:
        """All of `forget` shuffled with a share of `retain`; and which rows are forgotten."""
        retain, forget = self._packs
        order = self._streams.numpy("mixture").permutation(len(retain.images))
        rows = np.sort(order[: math.ceil(retain_share * len(order))])
        images = [*forget.images, *(retain.images[row] for row in rows)]
        pack = Pack(images, np.concatenate([forget.pixels, retain.pixels[rows]]))
        forgotten = torch.arange(len(images), device=self._runtime.device) < len(forget.images)
        return self._feed(pack, "mixture", by_identity=False), forgotten

    @property
    def parameters(self) -> list[nn.Parameter]:
        """Those of `network` that its backbone does not freeze."""
        return [parameter for parameter in self.network.parameters() if parameter.requires_grad]

    @cached_property
    def original(self) -> Network:
        """What `network` began as; frozen, in evaluation mode."""
        return self._placed(copy.deepcopy(self.start)).requires_grad_(False).eval()

    def untrained(self) -> Network:
        """A network of the same shape with random weights; frozen, in evaluation mode."""
        self._streams.seed_torch("untrained")
        return self._placed(Network(self.start.spec)).requires_grad_(False).eval()

    def run(self, batch: Batch, module: nn.Module | None = None) -> Output:
        """`network`'s output, or `module`'s, at the study's precision."""
        with self._runtime.autocast():
            return (self.network if module is None else module)(batch.images, batch.cameras)

    def criterion(self, smoothing: float = 0.0) -> Criterion:
        """The loss that the backbone is trained with, from an output and its labels."""
        if smoothing not in self._criteria:
            seed = self._streams.key("centres")
            self._criteria[smoothing] = make_criterion(self.start.spec, smoothing, seed)
        return self._criteria[smoothing]

    def loss(self, batch: Batch, smoothing: float = 0.0, module: nn.Module | None = None) -> Tensor:
        return self.criterion(smoothing)(self.run(batch, module), batch.labels)

    def passing_over(self, feed: BatchLoader) -> Iterator[tuple[Batch, Output]]:
        """Every image once, unaugmented, through `network` in evaluation mode."""
        for batch in feed.unaugmented():
            self.network.eval()
            output = self.run(batch)
            self.network.train()
            yield batch, output

    def train(
        self,
        objective: Objective,
        recipe: Recipe,
        per_epoch: int,
        *,
        module: nn.Module | None = None,
        clip_norm: float | None = None,
        after_step: Callable[[int], None] | None = None,
    ) -> None:
        """Minimise `objective(step)` over the parameters of `network`, or of `module`."""
        module, steps = self.network if module is None else module, steps_of(recipe, per_epoch)
        clip_norm = clip_norm or self._train.clip_norm
        optimiser = Optimiser(
            module.parameters(), recipe, clip_norm, biases=bias_parameters(module)
        )
        lane = TrainStep("unlearning", module, objective, optimiser)
        if module is not self.network:  # whose running statistics may move all the same
            checkpoints.carry(self.network.state_dict, self.network.load_state_dict)
        for smoothing in (0.0, recipe.label_smoothing):  # state must exist before it is restored
            self.criterion(smoothing)
        with checkpoints.using_checkpoints(checkpoints.current() if self.resumable else None):
            train([lane], steps, after_step)
        self.curve += [(self.updates + step, loss) for step, loss in lane.curve]
        self.updates += steps
        self.skipped += lane.history()["skipped"]
