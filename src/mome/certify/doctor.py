"""Checks that this machine gives the golden digests, and reports what it will use."""

import json
import platform
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import mome
from mome.base.files import Json
from mome.base.progress import Progress
from mome.certify.golden import GOLDEN_CASES, stored_digests
from mome.certify.golden.runs import RUNS, resumed_digest, trained_digest
from mome.datasets.decode import decoder, jpeg_fingerprint
from mome.engine.cluster import environment
from mome.numerics.arithmetic import PORTABLE, VERSION
from mome.numerics.compiled import cache
from mome.numerics.dispatch import native
from mome.numerics.runtime import Runtime

Check = tuple[str, Callable[[], str], Callable[[], str]]
"""The name of a check, and two functions whose digests must agree."""

_STEPS = 4


def _golden_checks(device: str) -> Iterator[Check]:
    digests = stored_digests()
    for name, case in GOLDEN_CASES.items():
        yield name, partial(case, Runtime(device, PORTABLE)), partial(digests.__getitem__, name)


def _resume_checks(device: str) -> Iterator[Check]:
    for precision in ("fp32", "bf16", PORTABLE):
        for name in RUNS:
            run = name, Runtime(device, precision), _STEPS
            title = f"{name}, resumed, in {precision}"
            yield title, partial(resumed_digest, *run), partial(trained_digest, *run)


def _fault(compute: Callable[[], str], expect: Callable[[], str]) -> str | None:
    try:
        digest, expected = compute(), expect()
    except Exception as error:  # The report is meant for exactly such machines.
        return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    return None if digest == expected else f"gave {digest[:16]}, not {expected[:16]}"


def _examine_device(device: str, *, resume: bool) -> Json:
    checks, faults = [*_golden_checks(device), *(_resume_checks(device) if resume else ())], {}
    progress = Progress(f"checking the {device}", len(checks))
    native.chosen.clear()
    for done, (name, *ways) in enumerate(checks, start=1):
        if fault := _fault(*ways):
            faults[name] = fault
        progress.update(done)
    used = Counter(map(str, native.chosen.values()))
    return {"checks": len(checks), "faults": faults, "kernels": dict(used.most_common())}


def examine() -> Json:
    """Return a report that names no file, host or user. `ok` says whether every check passed."""
    device = environment.resolve_device("auto")
    names = dict.fromkeys(["cpu", device])
    devices = {name: _examine_device(name, resume=name != "cpu") for name in names}
    return {
        "ok": not any(result["faults"] for result in devices.values()),
        "mome": mome.__version__,
        "arithmetic": VERSION,
        "python": f"{platform.python_version()} on {platform.system()}",
        "libraries": environment.versions(environment.PINNED),
        "compiled_kernels": cache.load_loops() is not None,
        "decoder": f"{decoder()}; {jpeg_fingerprint()}",
        **environment.hardware(device),
        "idle_gpu": environment.idle_gpu() if device == "cpu" else None,
        "auto_precision": environment.resolve_precision("auto", device),
        "devices": devices,
    }


if __name__ == "__main__":  # `engine.cluster.gpu_trial` runs this before a GPU's first use.
    print(json.dumps(_examine_device("cuda", resume=False)["faults"]))
