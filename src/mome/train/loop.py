"""The training loop. A plain run has one `TrainStep`, and co-training has two."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, nn

from mome.base.files import Json
from mome.base.progress import Progress, log, warn
from mome.engine import checkpoints
from mome.engine.checkpoints import State
from mome.engine.monitor import current_monitor
from mome.models.network import Network
from mome.numerics.allocator import keeping_freed_memory
from mome.train.divergence import Diverged
from mome.train.optimiser import Optimiser
from mome.train.resume import Resumable

Objective = Callable[[int], Tensor]
"""An objective takes the number of a batch and returns its loss."""

_CURVE_POINTS = 50
_STEPS_BETWEEN_REPORTS = 10  # A report waits for the GPU, so not every step makes one.
_PATIENCE = 20  # A run has diverged once this many steps in a row are not finite.


class TrainStep:
    """Trains one module on one objective, and shares no state with any other train step.

    With a `remedy`, the loop stops and gives that advice once the losses stay NaN or infinite.
    """

    def __init__(
        self,
        name: str,
        module: nn.Module,
        objective: Objective,
        optimiser: Optimiser,
        batches: int = 1,
        remedy: str | None = None,
    ) -> None:
        self.name, self.module, self.objective, self.optimiser = name, module, objective, optimiser
        self.batches = batches  # It makes this many updates in each step of the loop.
        self.remedy = remedy
        self.curve: list[tuple[int, float | None]] = []
        self._buffers = list(module.buffers())
        self._buffers_before: list[Tensor] = []
        counters = torch.zeros(4, device=optimiser.parameters[0].device)
        self.loss, self._loss_sum, self._applied, self._skipped = counters.unbind()

    def backward(self, batch: int) -> None:
        self._buffers_before = [buffer.clone() for buffer in self._buffers]
        loss = self.objective(batch)
        loss.backward(inputs=self.optimiser.parameters)
        self.loss = loss.detach()

    @torch.no_grad()
    def update(self, step: int, steps: int) -> None:
        """Apply the gradients, or skip the batch if they or its loss are not finite."""
        norm = self.optimiser.gradient_norm()
        finite = norm.isfinite() & self.loss.isfinite()
        self.optimiser.step(step, steps, norm, finite)
        # The forward pass of a skipped batch has already written to the running statistics.
        for buffer, before in zip(self._buffers, self._buffers_before, strict=True):
            torch.where(finite, buffer, before, out=buffer)
        self._loss_sum += torch.where(finite, self.loss, 0)
        self._applied += finite
        self._skipped += ~finite

    def record_loss(self, step: int) -> float:
        """Add the mean loss since the last call to the curve, and return it."""
        mean = (self._loss_sum / self._applied).item()
        self.curve.append((step, round(mean, 6) if math.isfinite(mean) else None))
        self._loss_sum.zero_()
        self._applied.zero_()
        return mean

    def require_progress(self, *, finished: bool = False) -> None:
        """Raise `Diverged` if the recent steps were all skipped, or most of a finished run's."""
        if self.remedy is None or not self.curve:
            return
        done, skipped = self.curve[-1][0], int(self._skipped)
        last_finite = max((step for step, loss in self.curve if loss is not None), default=0)
        if done - last_finite >= _PATIENCE or (finished and 2 * skipped > done * self.batches):
            symptom = f"the {self.name} loss or its gradient was NaN or infinite in {skipped} of "
            raise Diverged(f"{symptom}{done * self.batches} updates", self.remedy)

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
    train_steps: Sequence[TrainStep],
    steps: int,
    after_step: Callable[[int], None] | None = None,
    snapshot: Callable[[], Network] | None = None,
) -> None:
    """Run the loop for `steps` steps, and call `after_step` with the number that are finished.

    Inside a job, the loop saves checkpoints and resumes from the newest. `mome status` can score a
    checkpoint if the first train step's module is a network, or if `snapshot` builds one.
    """
    active = [train_step for train_step in train_steps if train_step.batches]
    callbacks = [after_step] if after_step else []
    if (job_checkpoints := checkpoints.current()) is None:
        return _run(active, 0, steps, callbacks)
    # An idle train step is saved too, because another may move its running statistics.
    parts = [(train_step.state, train_step.restore) for train_step in train_steps]
    resumable = Resumable(job_checkpoints, parts, steps, snapshot or train_steps[0].module)
    with resumable.deferring_sigterm():
        _run(active, resumable.restore(), steps, [*callbacks, resumable.after_step])


@keeping_freed_memory()
def _run(
    active: list[TrainStep], first: int, steps: int, callbacks: list[Callable[[int], None]]
) -> None:
    progress, losses, monitor = Progress("training", steps, first), "", current_monitor()
    interval = math.ceil(steps / _CURVE_POINTS)
    with monitor.loop(first, steps) if monitor else nullcontext():
        for step in range(first, steps):
            _take_step(active, step, steps)
            done = step + 1
            regular = done % min(interval, _STEPS_BETWEEN_REPORTS) == 0 or done in (1, steps)
            if monitor and (regular or monitor.due()):
                latest = {each.name: each.loss.item() for each in active}
                monitor.report(done, latest, {e.name: e.optimiser.lr(step, steps) for e in active})
            if done % interval == 0 or done == steps:
                losses = ", ".join(f"{e.name} loss {e.record_loss(done):.3f}" for e in active)
                for train_step in active:
                    train_step.require_progress()
            for callback in callbacks:
                callback(done)
            progress.update(done, losses)

    log.info(f"trained {steps} steps; {losses}")
    for train_step in active:
        if skipped := train_step.history()["skipped"]:
            message = f"skipped {skipped} updates in which the {train_step.name} loss or its"
            warn(f"{message} gradient was not finite", "updates-skipped")


def _take_step(active: list[TrainStep], step: int, steps: int) -> None:
    # All gradients are taken before the last updates, so that both steps of co-training see the
    # same Core.
    for train_step in active:
        for repeat in range(train_step.batches):
            if repeat:
                train_step.update(step, steps)
            train_step.backward(step * train_step.batches + repeat)
    for train_step in active:
        train_step.update(step, steps)
