"""An unlearning method receives a copy of Original, the retain and forget sets, and the loop."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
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
from mome.measure.cost import PASSES_PER_UPDATE
from mome.models.network import ModelSpec, Network, Output
from mome.models.user_module import as_output
from mome.numerics.runtime import Runtime
from mome.numerics.streams import Streams
from mome.train.batches import Batch, BatchLoader
from mome.train.criteria import Criterion, make_criterion
from mome.train.loop import Objective, TrainStep, train
from mome.train.optimiser import Optimiser
from mome.train.run import Setup, init_network

_CARRIED = (Tensor, int, float, str, type(None))


def constant_lr_recipe(**settings: Any) -> Recipe:
    """Return what most of the authors use: SGD at a constant learning rate, with no smoothing."""
    usual = {"optimizer": "sgd", "weight_decay": 5e-4, "warmup": 0, "drops": []}
    return Recipe.model_validate(usual | {"label_smoothing": 0} | settings)


class Unlearning:
    """A method changes `network` in place, or returns a module of its own.

    `retain` and `forget` are loaders: `.batch(n)` is the nth augmented batch, with `images`,
    `cameras` and `labels`, and `.per_epoch` the number of batches in a pass. Drawing a batch also
    seeds torch's generator, so a method's own random numbers repeat. `notes` is printed under the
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
        self._pretrained, self._packs = pretrained, (retain, forget)
        self._train, self.runtime, self._streams = train, runtime, Streams(seed)
        self._criteria: dict[tuple[float, tuple[str, ...]], Criterion] = {}
        self._triplet_weight = 1.0
        self.passes = 0  # This counts images through a network, for `measure.cost`.
        checkpoints.carry(lambda: {"passes": self.passes}, vars(self).update)
        self.updates, self.skipped = 0, 0
        self.curve: list[tuple[int, float | None]] = []
        self.notes: Json = {}
        self.resumable = True  # A user's method is not resumable until it calls `carry`.
        self._begin_from(original)

    def restart(self) -> None:
        """Discard Original, and make `network` the untrained network that Retrain begins with.

        It has classes for the retained identities only, so every label of `forget` is then -1.
        """
        setup = Setup(self.initial.spec.model, self._train, self.runtime, self._pretrained)
        self._begin_from(init_network(self._packs[0], setup, self._streams)[0])

    @property
    def identities(self) -> list[str]:
        """These are the names of `network`'s classes, which the labels of a batch index."""
        return list(self.initial.spec.identities)

    def new_network(self, identities: Iterable[str]) -> tuple[Network, BatchLoader]:
        """Return an untrained network for some retained identities, and a loader of their images.

        Its classes, and the loader's labels, are those identities in sorted order.
        """
        names, retain = set(identities), self._packs[0]
        if len(names) < 2 or (unknown := names - set(identities_of(retain.images))):
            problem = "fewer than 2" if len(names) < 2 else f"{min(unknown)}, who is not retained"
            raise InputError(
                f"task.new_network needs retained identities, and was given {problem}.",
                "bad-identities",
            )
        pack = retain.subset([image for image in retain.images if image.identity in names])
        spec, role = self.initial.spec, f"network/{pack.digest}"
        setup = Setup(spec.model, self._train, self.runtime, self._pretrained)
        network, _ = init_network(pack, setup, Streams(self._streams.key(role)), spec.cameras)
        return self._place(network), self._loader(pack, role, spec=network.spec)

    def _begin_from(self, network: Network) -> None:
        self.initial, (retain, forget) = network, self._packs
        self.network = self._place(copy.deepcopy(self.initial)).train()
        self.retain, self.forget = self._loader(retain, "retain"), self._loader(forget, "forget")
        self._criteria.clear()
        vars(self).pop("original", None)
        self._streams.seed_torch("method")

    def _place(self, network: Network) -> Network:
        """Move a network to the device, and count its passes and those of its copies."""

        def count(_: nn.Module, inputs: object, output: Output) -> None:
            learns = output.logits[0].requires_grad
            self.passes += len(output.logits[0]) * (PASSES_PER_UPDATE if learns else 1)

        network.register_forward_hook(count)
        return self.runtime.place(network)

    def _loader(
        self, pack: Pack, role: str, *, by_identity: bool = True, spec: ModelSpec | None = None
    ) -> BatchLoader:
        train = self._train
        if not by_identity or len(identities_of(pack.images)) < train.batch_identities:
            train = train.model_copy(update={"batch_size": train.images_per_batch})
        return BatchLoader(
            pack, spec or self.initial.spec, train, self._streams, role, self.runtime.device
        )

    def carry(self, state: State) -> State:
        """Have checkpoints keep this dict of what the method remembers between steps. Return it."""
        self.resumable = True

        def get() -> State:
            for key, value in state.items():
                if not isinstance(key, str) or not isinstance(value, _CARRIED):
                    raise InputError(
                        f"task.carry: {key!r} must be text and hold a tensor, number, text or None."
                    )
            return state

        @torch.no_grad()
        def put(saved: State) -> None:
            for key, value in saved.items():
                old = state.get(key)
                if not isinstance(value, Tensor):
                    state[key] = value
                elif torch.is_tensor(old) and old.shape == value.shape and old.dtype == value.dtype:
                    old.copy_(value)  # The method may also hold this tensor under another name.
                else:
                    state[key] = value.to(self.runtime.device)

        get()
        checkpoints.carry(get, put)
        return state

    def mixture(self, retain_share: float) -> tuple[BatchLoader, Tensor]:
        """Return a loader of `forget` plus a share of `retain`, and a mask of the forgotten."""
        retain, forget = self._packs
        order = self._streams.numpy("mixture").permutation(len(retain.images))
        rows = np.sort(order[: math.ceil(retain_share * len(order))])
        images = [*forget.images, *(retain.images[row] for row in rows)]
        pack = Pack(images, np.concatenate([forget.pixels, retain.pixels[rows]]))
        forgotten = torch.arange(len(images), device=self.runtime.device) < len(forget.images)
        return self._loader(pack, "mixture", by_identity=False), forgotten

    @property
    def parameters(self) -> list[nn.Parameter]:
        """These are the parameters of `network` that its backbone does not freeze."""
        return [parameter for parameter in self.network.parameters() if parameter.requires_grad]

    @cached_property
    def original(self) -> Network:
        """This is a frozen copy of what `network` began as, in evaluation mode."""
        return self._place(copy.deepcopy(self.initial)).requires_grad_(False).eval()

    def untrained(self) -> Network:
        """Return a frozen network of the same shape with random weights, in evaluation mode."""
        self._streams.seed_torch("untrained")
        return self._place(Network(self.initial.spec)).requires_grad_(False).eval()

    def run(self, batch: Batch, module: nn.Module | None = None) -> Output:
        """Run `network`, or `module`, on a batch at the study's precision."""
        with self.runtime.autocast():
            return (self.network if module is None else module)(batch.images, batch.cameras)

    def criterion(
        self, smoothing: float = 0.0, module: nn.Module | None = None
    ) -> Callable[[Output, Tensor], Tensor]:
        """Return the backbone's training loss, as a function of an output and its labels.

        Inside `train`, it weights the triplet loss as the recipe says.
        """
        spec = module.spec if isinstance(module, Network) else self.initial.spec
        if (key := (smoothing, tuple(spec.identities))) not in self._criteria:
            self._criteria[key] = make_criterion(spec, smoothing, self._streams.key("centres"))
        criterion = self._criteria[key]
        return lambda output, labels: criterion(output, labels, self._triplet_weight)

    def loss(self, batch: Batch, smoothing: float = 0.0, module: nn.Module | None = None) -> Tensor:
        output = self.run(batch, module)
        output = output if isinstance(output, Output) else as_output(output)
        return self.criterion(smoothing, module)(output, batch.labels)

    def passing_over(self, loader: BatchLoader) -> Iterator[tuple[Batch, Output]]:
        """Run every image once, unaugmented, through `network` in evaluation mode."""
        for batch in loader.unaugmented():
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
        module, steps = self.network if module is None else module, recipe.length(per_epoch)
        optimiser = Optimiser(
            self.runtime.place(module), recipe, clip_norm or self._train.clip_norm
        )
        train_step = TrainStep("unlearning", module, objective, optimiser)
        if module is not self.network:  # The network's running statistics may still move.
            checkpoints.carry(self.network.state_dict, self.network.load_state_dict)
        for smoothing in (0.0, recipe.label_smoothing):  # A checkpoint restores their state.
            self.criterion(smoothing, module)
        self._triplet_weight = recipe.triplet_weight
        with checkpoints.using_checkpoints(checkpoints.current() if self.resumable else None):
            train([train_step], steps, after_step)
        self.curve += [(self.updates + step, loss) for step, loss in train_step.curve]
        self.updates += steps
        self.skipped += train_step.history()["skipped"]
