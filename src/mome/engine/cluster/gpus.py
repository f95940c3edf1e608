"""Gives each job a GPU of its own, however the jobs were started."""

import os
import time
from functools import cache
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from mome.base.progress import log
from mome.engine.cluster.environment import gpu_identity, usable_gpus


@cache  # The cache also keeps the lock held until the process ends.
def claim_gpu(folder: Path) -> BaseFileLock:
    """Wait for a GPU that no other job of the study holds, and hide the rest from torch."""
    folder.mkdir(parents=True, exist_ok=True)
    locks = {gpu: FileLock(folder / f"{gpu_identity(gpu)}.lock") for gpu in usable_gpus()}
    waiting = False
    while True:
        for gpu, lock in locks.items():
            try:
                lock.acquire(blocking=False)
            except Timeout:
                continue
            os.environ["CUDA_VISIBLE_DEVICES"] = gpu
            log.info(f"using GPU {gpu}")
            return lock
        if not waiting:
            log.info("waiting for a free GPU")
            waiting = True
        time.sleep(1)
