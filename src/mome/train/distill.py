"""Distillation pulls Core towards teachers that were trained on `retain` alone."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mome.config.training import Distill
from mome.datasets.pack import Pack
from mome.models.network import Network, Output, index_names
from mome.numerics.runtime import Runtime
from mome.train.batches import Batch, run_inference
from mome.train.losses import cosine_distillation, relational_distillation


class Distillation:
    """Computes one student's weighted distillation loss on batches of one pack."""

    def __init__(
        self,
        student: Network,
        teachers: Sequence[Network],
        pack: Pack,
        settings: Distill,
        runtime: Runtime,
    ) -> None:
        self._student, self._settings, self._runtime = student, settings, runtime
        placed = [runtime.place(teacher).eval() for teacher in teachers]
        self._cached: Tensor | None = None
        self._online: list[tuple[Network, Tensor]] = []
        if settings.targets == "cached":
            self._cached = torch.stack([_embed(teacher, pack, runtime) for teacher in placed])
        else:
            for teacher in placed:
                cameras = index_names((i.camera for i in pack.images), teacher.spec.cameras)
                self._online.append((teacher, cameras.to(runtime.device)))

    def __call__(self, batch: Batch, output: Output) -> tuple[Tensor, Tensor]:
        """Return the loss, and the teachers' features of the batch."""
        if self._cached is None:
            student, teachers = self._run_online(batch)
        else:
            student, teachers = output.embedding, self._cached[:, batch.rows]
        if self._settings.loss == "cosine":
            loss = cosine_distillation(student, teachers)
        else:
            loss = relational_distillation(student, teachers, self._settings.temperature)
        return self._settings.weight * loss, teachers

    def _run_online(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Run the student and the teachers on the batch in evaluation mode, as the paper does."""
        with self._runtime.autocast():
            with torch.no_grad():
                targets = [t(batch.images, ids[batch.rows]).embedding for t, ids in self._online]
            student = self._student.eval()(batch.images, batch.cameras).embedding
        self._student.train()
        return student, torch.stack(targets)


def _embed(teacher: Network, pack: Pack, runtime: Runtime) -> Tensor:
    outputs = run_inference(teacher, pack, range(len(pack.images)), runtime)
    return torch.cat([output.embedding for output in outputs])
