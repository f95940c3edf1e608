"""Builds the objective that a train step minimises: the default one, or a user's function."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

from mome.base.errors import InputError
from mome.config.recipe import Recipe
from mome.config.training import UserObjective
from mome.engine import custom
from mome.models.network import Output
from mome.numerics.runtime import Runtime
from mome.train.batches import Batch, BatchLoader
from mome.train.criteria import make_criterion
from mome.train.distill import Distillation


@dataclass(frozen=True)
class Step:
    """Holds one training batch and the model's output on it, for `core.objective` and
    `cotrain.objective`.

    Attributes:
        number: The batch's number, counted from 0.
        batch: The augmented `images`, with their `labels` and `cameras`.
        output: The model's `embedding`, and each head's `features` and `logits`.
        teacher_features: The teachers' embeddings of the batch, as teacher x image x width. It is
            None if there are no teachers, and in Step 2.
        loss: The value of the default objective, including distillation.
    """

    number: int
    batch: Batch
    output: Output
    teacher_features: Tensor | None
    loss: Tensor


StepLoss = Callable[[Step], Tensor]


class BatchObjective:
    """Maps the number of a batch to a module's loss on it.

    The default is the backbone's own loss, plus distillation if there are teachers.
    """

    def __init__(
        self,
        module: nn.Module,
        loader: BatchLoader,
        recipe: Recipe,
        runtime: Runtime,
        distillation: Distillation | None = None,
        user_loss: StepLoss | None = None,
    ) -> None:
        self.module, self.user_loss, self._distillation = module, user_loss, distillation
        self._loader, self._recipe, self._runtime = loader, recipe, runtime
        self._criterion = make_criterion(loader.spec, recipe.label_smoothing, loader.key("centres"))

    def __call__(self, number: int) -> Tensor:
        step = self.step(number)
        return self.user_loss(step) if self.user_loss else step.loss

    def step(self, number: int) -> Step:
        batch, teacher_features = self._loader.batch(number), None
        with self._runtime.autocast():
            output = self.module(batch.images, batch.cameras)
        loss = self._criterion(output, batch.labels, self._recipe.triplet_weight)
        if self._distillation:
            distilled, teacher_features = self._distillation(batch, output)
            loss = loss + distilled
        return Step(number, batch, output, teacher_features, loss)


def bind_objective(settings: UserObjective | None, key: str) -> StepLoss | None:
    """Load a user's objective and check its settings. `key` is where they stand in params.yaml."""
    if settings is None:
        return None
    path = custom.require_trusted(settings.source_digest, key, settings.file_name, "objective")
    function = custom.load_function(path, settings.function.rpartition(":")[2])
    arguments = custom.arguments_for(function, 1, settings.model_extra or {}, key)

    def user_loss(step: Step) -> Tensor:
        with custom.blaming(path):
            loss = function(step, **arguments)
        if not isinstance(loss, Tensor):
            problem = f"{type(loss).__name__}, not a tensor"
        elif loss.numel() != 1:
            problem = f"a tensor of shape {tuple(loss.shape)}, not a single number"
        elif not loss.requires_grad:
            problem = "a tensor with no gradient"
        else:
            return loss.reshape(())
        raise InputError(
            f"{key}: {settings.function} returned {problem}. Return the loss, computed from "
            "step.output or step.loss.",
            "objective-not-a-loss",
        )

    return user_loss
