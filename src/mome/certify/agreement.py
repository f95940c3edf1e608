"""This check compares the co-trained Core with the Core that was trained alone."""

from collections.abc import Sequence
from pathlib import Path

from mome.base.errors import CheckFailed
from mome.base.files import Json, digest_file
from mome.base.formats import header_of
from mome.base.progress import warn

_HARDWARE = ("device", "gpu", "processor", "processor_features", "kernel_overrides")


def compare_cores(alone: Path, cotrained: Path, ablations: Sequence[str] = ()) -> Json:
    """Fail the build if the files differ, unless an ablation or the hardware explains it."""
    same = digest_file(alone) == digest_file(cotrained)
    headers = [header_of(path) or {} for path in (alone, cotrained)]
    summary = {
        "data": sorted({d for header in headers for d in header["data"]}),
        "same_bytes": same,
    }
    if same or ablations:
        return summary
    runs = [header["training"] for header in headers]
    if hardware := [field for field in _differences(*runs) if field in _HARDWARE]:
        why = f"core and cotrain ran on different hardware ({', '.join(hardware)})"
        warn(f"The byte-for-byte check could not be made: {why}.", "cores-not-compared")
        return {**summary, "unchecked": why}
    raise CheckFailed(f"{cotrained} differs from {alone}: {_cause(*runs)}", "cores-differ")


def _differences(alone: Json, cotrained: Json) -> list[str]:
    first, second = (run["environment"] | run["runtime"] for run in (alone, cotrained))
    return [key for key in first | second if first.get(key) != second.get(key)]


def _cause(alone: Json, cotrained: Json) -> str:
    if fields := _differences(alone, cotrained):
        return f"the two runs differ in {', '.join(fields)}. Build both on one kind of machine."
    pairs = zip(alone["milestones"], cotrained["milestones"], strict=False)
    step = next((first[0] for first, second in pairs if first != second), None)
    if step is None:
        return "one of the files was changed after training. Build both again."
    return (
        f"the two runs differ by step {step}. Either Step 2 affects Core, or training is not "
        "deterministic on this machine. Do not ship this Core until you know which."
    )
