"""Saving one run of the loop between two steps, and going on from there to the same bytes."""

import json
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor

from mome.base.errors import InputError
from mome.base.files import Json, digest_json
from mome.base.formats import Format, damaged_file_error
from mome.base.progress import log
from mome.engine.checkpoints import Checkpoints, State
from mome.models.weights import digest_tensors, read_tensors, write_tensors

CHECKPOINT = Format("checkpoint", 1)
TERMINATED = 128 + signal.SIGTERM

Part = tuple[Callable[[], State], Callable[[State], object]]

_KEPT = 2


def _generators() -> State:
    on_gpu = {"cuda": torch.cuda.get_rng_state()} if torch.cuda.is_initialized() else {}
    return {"cpu": torch.get_rng_state(), **on_gpu}


def _set_generators(state: State) -> None:
    torch.set_rng_state(state["cpu"])
    if "cuda" in state and torch.cuda.is_initialized():  # a portable run may change device
        torch.cuda.set_rng_state(state["cuda"])


class Resumable:
    """A job may run the loop several times. A run that ended without a checkpoint is repeated."""

    def __init__(self, checkpoints: Checkpoints, lanes: Sequence[Part], steps: int) -> None:
        checkpoints.runs += 1
        self._checkpoints, self._run, self._steps = checkpoints, checkpoints.runs, steps
        self._parts = [*lanes, *checkpoints.carried, (_generators, _set_generators)]
        self._terminated = False

    def _files(self) -> list[Path]:
        return sorted(self._checkpoints.folder.glob(f"{self._run}-*.safetensors"), reverse=True)

    def restore(self) -> int:
        """The number of steps that are already done."""
        for draft in self._checkpoints.folder.glob(".*"):  # of a write that was killed
            draft.unlink()
        for file in self._files():
            try:
                header, tensors = self._read(file)
            except InputError as error:
                log.warning(f"passing over a checkpoint: {str(error).partition('. Restore')[0]}")
                file.unlink()
                continue
            states = json.loads(header["values"])
            for name, tensor in tensors.items():
                part, _, key = name.partition("/")
                states[int(part)][key] = tensor
            for (_, put), state in zip(self._parts, states, strict=True):
                put(state)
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
            log.info(f"terminated at step {done} of {self._steps}; run again to go on")
            raise SystemExit(TERMINATED)

    def _save(self, done: int) -> None:
        states = [get() for get, _ in self._parts]
        tensors = {
            f"{part}/{key}": value
            for part, state in enumerate(states)
            for key, value in state.items()
            if isinstance(value, Tensor)
        }
        values = [{k: v for k, v in state.items() if not isinstance(v, Tensor)} for state in states]
        header: Json = {"step": done, "values": json.dumps(values)}  # as text, which holds infinity
        file = self._checkpoints.folder / f"{self._run}-{done:09d}.safetensors"
        with self._checkpoints.saving():
            write_tensors(
                file, tensors, CHECKPOINT.metadata(header | {"digest": _digest(header, tensors)})
            )
        for old in self._files()[_KEPT:]:
            old.unlink()

    @contextmanager
    def until_terminated(self) -> Iterator[None]:
        """SIGTERM waits for the end of the step."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        before = signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_terminated", True))
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, before)
        if self._terminated:  # after the last step's check
            raise SystemExit(TERMINATED)


def _digest(header: Json, tensors: dict[str, Tensor]) -> str:
    return digest_json([header.get("step"), header.get("values"), digest_tensors(tensors)])
