"""Small computations whose digests pin the portable arithmetic, for `mome doctor` and the tests."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

from mome.certify.golden.operations import ARRAYS, DRAWN, OPERATIONS, computed, on_arrays
from mome.certify.golden.runs import RUNS, trained
from mome.models.weights import digest_tensors
from mome.numerics.arithmetic import VERSION
from mome.numerics.runtime import Runtime


def stored() -> dict[str, str]:
    return json.loads(Path(__file__).with_name(f"version{VERSION}.json").read_text())


def _digest(compute: Callable[[str, str], list], name: str, runtime: Runtime) -> str:
    with runtime.computing():
        found = compute(name, runtime.device)
    return digest_tensors({str(at): x.detach() + 0 for at, x in enumerate(found)})


SPECIMENS: dict[str, Callable[[Runtime], str]] = {
    **{name: partial(_digest, on_arrays, name) for name in ARRAYS},
    **{name: partial(_digest, computed, name) for name in OPERATIONS | DRAWN},
    **{name: partial(trained, name) for name in RUNS},
}
"""From a runtime to a digest, by name."""
