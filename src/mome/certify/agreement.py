"""Whether co-training gave the Core of the run that never opened `full`."""

from collections.abc import Sequence
from pathlib import Path

from mome.errors import CheckFailed
from mome.files import Json, digest_file
from mome.formats import header_of


def compare_cores(alone: Path, cotrained: Path, ablations: Sequence[str] = ()) -> Json:
    """Files that differ fail the build, unless an ablation asked for that."""
    same = digest_file(alone) == digest_file(cotrained)
    headers = [header_of(path) or {} for path in (alone, cotrained)]
    if not same and not ablations:
        cause = _cause(*(header["training"] for header in headers))
        raise CheckFailed(f"{cotrained} is not the same bytes as {alone}: {cause}")
    return {"data": sorted({d for header in headers for d in header["data"]}), "same_bytes": same}


def _cause(alone: Json, cotrained: Json) -> str:
    first, second = (run["environment"] | run["runtime"] for run in (alone, cotrained))
    if fields := [key for key in first | second if first.get(key) != second.get(key)]:
        return f"the two runs differ in {', '.join(fields)}. Build both on one kind of machine."
    pairs = zip(alone["milestones"], cotrained["milestones"], strict=False)
    step = next((one[0] for one, other in pairs if one != other), None)
    if step is None:
        return "one of the files was changed after training. Build both again."
    return (
        f"they had parted by step {step}. Step 2 reaches Core, or training is not deterministic "
        "here. Do not ship this Core until you know which."
    )
