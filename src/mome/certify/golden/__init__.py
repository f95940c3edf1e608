"""Small computations whose stored ("golden") digests pin the portable arithmetic."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

from mome.certify.golden.operations import (
    ARRAYS,
    OPERATIONS,
    RANDOM_OPERATIONS,
    computed,
    on_arrays,
)
from mome.certify.golden.runs import RUNS, trained_digest
from mome.models.weights import digest_tensors
from mome.numerics.arithmetic import VERSION
from mome.numerics.runtime import Runtime


def stored_digests() -> dict[str, str]:
    return json.loads(Path(__file__).with_name(f"version{VERSION}.json").read_text())


def _digest(compute: Callable[[str, str], list], name: str, runtime: Runtime) -> str:
    with runtime.computing():
        results = compute(name, runtime.device)
    return digest_tensors({str(at): x.detach() + 0 for at, x in enumerate(results)})


GOLDEN_CASES: dict[str, Callable[[Runtime], str]] = {
    **{name: partial(_digest, on_arrays, name) for name in ARRAYS},
    **{name: partial(_digest, computed, name) for name in OPERATIONS | RANDOM_OPERATIONS},
    **{name: partial(trained_digest, name) for name in RUNS},
}
"""Each computation by name, as a function from a runtime to the digest of its results."""
