"""Whether this machine gives the portable arithmetic's stored digests, and what it will use."""

import platform
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import mome
from mome.base.files import Json
from mome.base.progress import Progress
from mome.certify.golden import SPECIMENS, stored
from mome.certify.golden.runs import RUNS, resumed, trained
from mome.datasets.decode import decoder, jpeg_fingerprint
from mome.engine.cluster import environment
from mome.numerics.arithmetic import PORTABLE, VERSION
from mome.numerics.dispatch import native as kernels
from mome.numerics.runtime import Runtime

Check = tuple[str, Callable[[], str], Callable[[], str]]
"""What is checked; and two ways to a digest, which must agree."""

_STEPS = 4


def _checks(device: str) -> Iterator[Check]:
    digests = stored()
    for name, specimen in SPECIMENS.items():
        yield name, partial(specimen, Runtime(device, PORTABLE)), partial(digests.__getitem__, name)
    if device == "cpu":
        return
    for precision in ("fp32", "bf16", PORTABLE):
        for name in RUNS:
            run = name, Runtime(device, precision), _STEPS
            yield f"{name}, resumed, in {precision}", partial(resumed, *run), partial(trained, *run)


def _fault(compute: Callable[[], str], expect: Callable[[], str]) -> str | None:
    try:
        found, expected = compute(), expect()
    except Exception as error:  # the report is for just such machines
        return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    return None if found == expected else f"gave {found[:16]}, not {expected[:16]}"


def _examined(device: str) -> Json:
    checks, faults = list(_checks(device)), {}
    progress = Progress(f"checking the {device}", len(checks))
    kernels.chosen.clear()
    for done, (name, *ways) in enumerate(checks, start=1):
        if fault := _fault(*ways):
            faults[name] = fault
        progress.update(done)
    used = Counter(map(str, kernels.chosen.values()))
    return {"checks": len(checks), "faults": faults, "kernels": dict(used.most_common())}


def examine() -> Json:
    """`ok` is whether every device passed every check. It names no file, host or user."""
    device = environment.resolve_device("auto")
    devices = {one: _examined(one) for one in dict.fromkeys(["cpu", device])}
    return {
        "ok": not any(own["faults"] for own in devices.values()),
        "mome": mome.__version__,
        "arithmetic": VERSION,
        "python": f"{platform.python_version()} on {platform.system()}",
        "libraries": environment.versions(environment.PINNED),
        "decoder": f"{decoder()}; {jpeg_fingerprint()}",
        **environment.hardware(device),
        "idle_gpu": environment.idle_gpu() if device == "cpu" else None,
        "auto_precision": environment.resolve_precision("auto", device),
        "devices": devices,
    }
