"""The training loop. A plain retrain is one lane; co-training is two."""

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
"""From a batch's number to its loss."""

_CURVE_POINTS = 50


class TrainStep:
    """A module that learns from one objective. Lanes share no state and no decision."""

    def __init__(
        self,
        name: str,
        module: nn.Module,
        objective: Objective,
        optimiser: Optimiser,
        batches: int = 1,
    ) -> None:
        self.name, self.module, self.objective, self.optimiser = name, module, objective, optimiser
        self.batches = batches  # updates per step of the loop
        self.curve: list[tuple[int, float | None]] = []
        self._buffers = list(module.buffers())
        self._saved: list[Tensor] = []
        device = optimiser.parameters[0].device
        self._loss, self._total, self._applied, self._skipped = torch.zeros(
            4, device=device
        ).unbind()

    def backward(self, batch: int) -> None:
        self._saved = [buffer.clone() for buffer in self._buffers]
        loss = self.objective(batch)
        loss.backward(inputs=self.optimiser.parameters)
        self._loss = loss.detach()

    @torch.no_grad()
    def update(self, step: int, steps: int) -> None:
        norm = self.optimiser.gradient_norm()
        finite = norm.isfinite() & self._loss.isfinite()
        self.optimiser.step(step, steps, norm, finite)
        # The forward pass of a skipped batch has already written to the running statistics.
        for buffer, saved in zip(self._buffers, self._saved, strict=True):
            torch.where(finite, buffer, saved, out=buffer)
        self._total += torch.where(finite, self._loss, 0)
        self._applied += finite
        self._skipped += ~finite

    def record(self, step: int) -> float:
        """Add the mean loss since the last record to the curve."""
        mean = (self._total / self._applied).item()
        self.curve.append((step, round(mean, 6) if math.isfinite(mean) else None))
        self._total.zero_()
        self._applied.zero_()
        return mean

    def _tensors(self) -> dict[str, Tensor]:
        counts = (self._total, self._applied, self._skipped)
        others = {f"#{at}": own for at, own in enumerate((*counts, *self.optimiser.state))}
        return {**dict(self.module.named_buffers()), **self.module.state_dict(), **others}

    def state(self) -> State:
        return {**self._tensors(), "#curve": self.curve}

    @torch.no_grad()
    def restore(self, state: State) -> None:
        """In place, since the optimiser holds views of the parameters."""
        for name, tensor in self._tensors().items():
            tensor.copy_(state[name])
        self.curve = [tuple(point) for point in state["#curve"]]

    def history(self) -> Json:
        return {"curve": self.curve, "skipped": int(self._skipped)}


def train(
    lanes: Sequence[TrainStep], steps: int, after_step: Callable[[int], None] | None = None
) -> None:
    """Run `steps` steps, calling `after_step` with the number finished.

    Inside a job it takes checkpoints, and goes on from the last.
    """
    parts = [(lane.state, lane.restore) for lane in lanes]  # an idle one's statistics may move
    lanes = [lane for lane in lanes if lane.batches]
    observers = [after_step] if after_step else []
    if (kept := checkpoints.current()) is None:
        _run(lanes, 0, steps, observers)
        return
    run = Resumable(kept, parts, steps)
    with run.until_terminated():
        _run(lanes, run.restore(), steps, [*observers, run.after_step])


@keeping_freed_memory()
def _run(
    lanes: Sequence[TrainStep], first: int, steps: int, observers: Sequence[Callable[[int], None]]
) -> None:
    progress, losses = Progress("training", steps, first), ""
    interval = math.ceil(steps / _CURVE_POINTS)
    for step in range(first, steps):
        # Every lane takes its gradient before any takes its last update, so both of co-training's
        # steps see the same Core.
        for lane in lanes:
            for repeat in range(lane.batches):
                if repeat:
                    lane.update(step, steps)
                lane.backward(step * lane.batches + repeat)
        for lane in lanes:
            lane.update(step, steps)

        done = step + 1
        if done % interval == 0 or done == steps:
            losses = ", ".join(f"{lane.name} loss {lane.record(done):.3f}" for lane in lanes)
        for observer in observers:
            observer(done)
        progress.update(done, losses)

    log.info(f"trained {steps} steps; {losses}")
    for lane in lanes:
        if skipped := lane.history()["skipped"]:
            log.warning(f"{lane.name}: skipped {skipped} updates that were not finite")
