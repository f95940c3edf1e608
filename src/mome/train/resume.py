"""Saves checkpoints of the training loop, from which a job resumes to the same bytes."""

import json
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor, nn

from mome.base.errors import InputError
from mome.base.files import Json, digest_json
from mome.base.formats import Format, damaged_file_error
from mome.base.progress import log
from mome.config.validation import validate
from mome.engine.checkpoints import Checkpoints, State
from mome.engine.monitor import current_monitor
from mome.models.network import ModelSpec, Network
from mome.models.weights import digest_tensors, read_tensors, write_tensors

CHECKPOINT = Format("checkpoint", 1)
TERMINATED = 128 + signal.SIGTERM

Part = tuple[Callable[[], State], Callable[[State], object]]

_KEPT = 2
_SNAPSHOT = "snapshot"  # This part holds a network for scoring, and is not restored.


def _rng_state() -> State:
    on_gpu = {"cuda": torch.cuda.get_rng_state()} if torch.cuda.is_initialized() else {}
    return {"cpu": torch.get_rng_state(), **on_gpu}


def _set_rng_state(state: State) -> None:
    torch.set_rng_state(state["cpu"])
    if "cuda" in state and torch.cuda.is_initialized():  # A portable run may change device.
        torch.cuda.set_rng_state(state["cuda"])


class Resumable:
    """Saves and restores one run of the loop. A job may have several, which are numbered."""

    def __init__(
        self,
        checkpoints: Checkpoints,
        parts: Sequence[Part],
        steps: int,
        model: nn.Module | Callable[[], Network],
    ) -> None:
        """`model` is the first part's module, or a function that builds a network to score."""
        self._model = model
        checkpoints.runs += 1
        self._checkpoints, self._run, self._steps = checkpoints, checkpoints.runs, steps
        self._parts = [*parts, *checkpoints.carried, (_rng_state, _set_rng_state)]
        self._terminated = False

    def _files(self) -> list[Path]:
        return sorted(self._checkpoints.folder.glob(f"{self._run}-*.safetensors"), reverse=True)

    def restore(self) -> int:
        """Load the newest intact checkpoint, and return the number of steps that it has done."""
        for draft in self._checkpoints.folder.glob(".*"):  # A write that was killed leaves these.
            draft.unlink()
        for file in self._files():
            try:
                header, tensors = self._read(file)
            except InputError as error:
                log.warning(f"skipping a checkpoint: {str(error).partition('. Restore')[0]}")
                file.unlink()
                continue
            states = json.loads(header["values"])
            for name, tensor in tensors.items():
                part, _, key = name.partition("/")
                if part != _SNAPSHOT:
                    states[int(part)][key] = tensor
            for (_, restore), state in zip(self._parts, states, strict=True):
                restore(state)
            _announce(file)
            log.info(f"resumed after step {header['step']} of {self._steps}")
            return header["step"]
        return 0

    def _read(self, file: Path) -> tuple[Json, dict[str, Tensor]]:
        header, tensors = CHECKPOINT.read_header(file), read_tensors(file)
        if header.get("digest") != _digest(header, tensors):
            raise damaged_file_error(file, "its digest is wrong")
        if len(json.loads(header["values"])) != len(self._parts):
            raise damaged_file_error(file, "it carries other state than this run has")
        return header, tensors

    def after_step(self, done: int) -> None:
        # A run that has needed checkpoints gets a last one, so that none of it is ever repeated.
        last = done == self._steps and bool(self._files())
        terminated = self._terminated
        if terminated or last or self._checkpoints.due():
            self._save(done)
        if terminated:
            log.info(f"terminated at step {done} of {self._steps}; run it again to resume")
            raise SystemExit(TERMINATED)

    def _save(self, done: int) -> None:
        states = [get_state() for get_state, _ in self._parts]
        tensors = {
            f"{part}/{key}": value
            for part, state in enumerate(states)
            for key, value in state.items()
            if isinstance(value, Tensor)
        }
        values = [{k: v for k, v in state.items() if not isinstance(v, Tensor)} for state in states]
        header: Json = {"step": done, "values": json.dumps(values)}  # Text can hold infinity.
        file = self._checkpoints.folder / f"{self._run}-{done:09d}.safetensors"
        if isinstance(self._model, Network):
            header["model"] = {"part": "0", "blueprint": self._model.spec.model_dump()}
        elif not isinstance(self._model, nn.Module):
            network = self._model()
            header["model"] = {"part": _SNAPSHOT, "blueprint": network.spec.model_dump()}
            tensors |= {f"{_SNAPSHOT}/{name}": t for name, t in network.state_dict().items()}
        header["digest"] = _digest(header, tensors)
        with self._checkpoints.saving():
            write_tensors(file, tensors, CHECKPOINT.metadata(header))
        _announce(file)
        for old in self._files()[_KEPT:]:
            old.unlink()

    @contextmanager
    def deferring_sigterm(self) -> Iterator[None]:
        """Make SIGTERM wait for the end of the step, so that a checkpoint can be saved."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        before = signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_terminated", True))
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, before)
        if self._terminated:  # The signal came after the last step had checked for it.
            raise SystemExit(TERMINATED)


def load_checkpoint_model(path: Path) -> tuple[Network, int]:
    """Return the network in a running job's checkpoint, in evaluation mode, and its step.

    That is Core for a co-training, and Full for a consolidation.
    """
    header = CHECKPOINT.read_header(path)
    no_model = InputError(f"{path} holds no network that can be scored.", "checkpoint-no-model")
    if "model" not in header:
        raise no_model
    with torch.random.fork_rng(devices=[]):
        network = Network(validate(ModelSpec, header["model"]["blueprint"], str(path)))
    prefix = f"{header['model']['part']}/"
    tensors = {
        n.removeprefix(prefix): t for n, t in read_tensors(path).items() if n.startswith(prefix)
    }
    saved = {name for name in tensors if not name.startswith("#")}
    if (saved ^ network.state_dict().keys()) - dict(network.named_buffers()).keys():
        raise no_model  # A user's method has changed the network's layers.
    try:
        network.load_state_dict(tensors, strict=False)
    except RuntimeError:
        raise no_model from None
    return network.eval(), header["step"]


def _announce(checkpoint: Path) -> None:
    if monitor := current_monitor():
        monitor.checkpoint = checkpoint


def _digest(header: Json, tensors: dict[str, Tensor]) -> str:
    return digest_json([header.get("step"), header.get("values"), digest_tensors(tensors)])
