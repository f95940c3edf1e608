"""The training loop. A plain run has one `TrainStep`, and co-training has two."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from mome.base.files import Json
from mome.base.progress import Progress, log
from mome.engine import checkpoints
from mome.engine.checkpoints import State
from mome.numerics.allocator import keeping_freed_memory
from mome.train.optimiser import Optimiser
from mome.train.resume import Resumable

Objective = Callable[[int], Tensor]
"""An objective takes the number of a batch and returns its loss."""

_CURVE_POINTS = 50


class TrainStep:
    """Trains one module on one objective, and shares no state with any other train step."""

    def __init__(
        self,
        name: str,
        module: nn.Module,
        objective: Objective,
        optimiser: Optimiser,
        batches: int = 1,
    ) -> None:
        self.name, self.module, self.objective, self.optimiser = name, module, objective, optimiser
        self.batches = batches  # It makes this many updates in each step of the loop.
        self.curve: list[tuple[int, float | None]] = []
        self._buffers = list(module.buffers())
        self._buffers_before: list[Tensor] = []
        counters = torch.zeros(4, device=optimiser.parameters[0].device)
        self._loss, self._loss_sum, self._applied, self._skipped = counters.unbind()

    def backward(self, batch: int) -> None:
        self._buffers_before = [buffer.clone() for buffer in self._buffers]
        loss = self.objective(batch)
        loss.backward(inputs=self.optimiser.parameters)
        self._loss = loss.detach()

    @torch.no_grad()
    def update(self, step: int, steps: int) -> None:
        """Apply the gradients, or skip the batch if they or its loss are not finite."""
        norm = self.optimiser.gradient_norm()
        finite = norm.isfinite() & self._loss.isfinite()
        self.optimiser.step(step, steps, norm, finite)
        # The forward pass of a skipped batch has already written to the running statistics.
        for buffer, before in zip(self._buffers, self._buffers_before, strict=True):
            torch.where(finite, buffer, before, out=buffer)
        self._loss_sum += torch.where(finite, self._loss, 0)
        self._applied += finite
        self._skipped += ~finite

    def record_loss(self, step: int) -> float:
        """Add the mean loss since the last call to the curve, and return it."""
        mean = (self._loss_sum / self._applied).item()
        self.curve.append((step, round(mean, 6) if math.isfinite(mean) else None))
        self._loss_sum.zero_()
        self._applied.zero_()
        return mean

    def _tensors(self) -> dict[str, Tensor]:
        unnamed = (self._loss_sum, self._applied, self._skipped, *self.optimiser.state)
        numbered = {f"#{index}": tensor for index, tensor in enumerate(unnamed)}
        return {**dict(self.module.named_buffers()), **self.module.state_dict(), **numbered}

    def state(self) -> State:
        return {**self._tensors(), "#curve": self.curve}

    @torch.no_grad()
    def restore(self, state: State) -> None:
        """Copy a saved state in place, because the optimiser holds views of the parameters."""
        for name, tensor in self._tensors().items():
            tensor.copy_(state[name])
        self.curve = [tuple(point) for point in state["#curve"]]

    def history(self) -> Json:
        return {"curve": self.curve, "skipped": int(self._skipped)}


def train(
    train_steps: Sequence[TrainStep], steps: int, after_step: Callable[[int], None] | None = None
) -> None:
    """Run the loop for `steps` steps, and call `after_step` with the number that are finished.

    Inside a job, the loop saves checkpoints and resumes from the newest.
    """
    active = [train_step for train_step in train_steps if train_step.batches]
    callbacks = [after_step] if after_step else []
    if (job_checkpoints := checkpoints.current()) is None:
        return _run(active, 0, steps, callbacks)
    # An idle train step is saved too, because another may move its running statistics.
    parts = [(train_step.state, train_step.restore) for train_step in train_steps]
    resumable = Resumable(job_checkpoints, parts, steps)
    with resumable.deferring_sigterm():
        _run(active, resumable.restore(), steps, [*callbacks, resumable.after_step])


@keeping_freed_memory()
def _run(
    active: list[TrainStep], first: int, steps: int, callbacks: list[Callable[[int], None]]
) -> None:
    progress, losses = Progress("training", steps, first), ""
    interval = math.ceil(steps / _CURVE_POINTS)
    for step in range(first, steps):
        # All gradients are taken before the last updates, so that both steps of co-training see
        # the same Core.
        for train_step in active:
            for repeat in range(train_step.batches):
                if repeat:
                    train_step.update(step, steps)
                train_step.backward(step * train_step.batches + repeat)
        for train_step in active:
            train_step.update(step, steps)

        done = step + 1
        if done % interval == 0 or done == steps:
            losses = ", ".join(f"{each.name} loss {each.record_loss(done):.3f}" for each in active)
        for callback in callbacks:
            callback(done)
        progress.update(done, losses)

    log.info(f"trained {steps} steps; {losses}")
    for train_step in active:
        if skipped := train_step.history()["skipped"]:
            log.warning(f"{train_step.name}: skipped {skipped} updates that were not finite")
