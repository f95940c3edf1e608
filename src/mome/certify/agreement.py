"""Whether co-training gave the Core of the run that never opened `full`."""

from collections.abc import Sequence
from pathlib import Path

from mome.base.errors import CheckFailed
from mome.base.files import Json, digest_file
from mome.base.formats import header_of
from mome.base.progress import log

_HARDWARE = ("device", "gpu", "processor", "processor_features", "kernel_overrides")


def compare_cores(alone: Path, cotrained: Path, ablations: Sequence[str] = ()) -> Json:
    """Files that differ fail the build, unless an ablation or the hardware explains it."""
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
        log.warning(f"The byte-for-byte check could not be made: {why}.")
        return {**summary, "unchecked": why}
    raise CheckFailed(f"{cotrained} is not the same bytes as {alone}: {_cause(*runs)}")


def _differences(alone: Json, cotrained: Json) -> list[str]:
    first, second = (run["environment"] | run["runtime"] for run in (alone, cotrained))
    return [key for key in first | second if first.get(key) != second.get(key)]


def _cause(alone: Json, cotrained: Json) -> str:
    if fields := _differences(alone, cotrained):
        return f"the two runs differ in {', '.join(fields)}. Build both on one kind of machine."
    pairs = zip(alone["milestones"], cotrained["milestones"], strict=False)
    step = next((one[0] for one, other in pairs if one != other), None)
    if step is None:
        return "one of the files was changed after training. Build both again."
    return (
        f"they had parted by step {step}. Step 2 reaches Core, or training is not deterministic "
        "here. Do not ship this Core until you know which."
    )
