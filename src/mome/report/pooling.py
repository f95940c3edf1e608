"""Gives each row one p-value and one verdict from the embedding test, pooled over its runs."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from mome.audit.permutation import Sample, permutation_test, smallest_p
from mome.audit.rules import UNKNOWN, verdict_of
from mome.audit.scores import row_and_seed
from mome.base.files import Json
from mome.config.variants import METHODS, Row


def pooled_tests(audits: Mapping[int, Json], rows: Mapping[str, Row]) -> dict[str, Json]:
    """Return each row's `p_value`, `p_looser` and `verdict`, from the splits' audit summaries.

    Core's shadows and Retrain's references calibrate the test, so they are not among those runs.
    """
    samples, exact = [], all(audit["exact"] for audit in audits.values())
    for audit in audits.values():
        if pool := audit.get("pool"):
            runs = defaultdict(list)
            for name, z in audit["z"].items():
                runs[row_and_seed(name)[0]].append(np.array(z) / 1000)
            forgotten = np.arange(pool["forgotten"] + pool["controls"]) < pool["forgotten"]
            samples.append(Sample(forgotten, runs))
    if not samples:
        return {key: {"verdict": UNKNOWN} for key in rows if audits}

    first = next(audit for audit in audits.values() if audit.get("pool"))
    permutations, tests = first["settings"]["permutations"], first["methods"]
    if samples[1:] or len(samples[0].runs) < len(tests):  # or else each row has a single run
        tests = permutation_test(samples, permutations, first["settings"]["seed"])
    smallest = smallest_p([sample.forgotten for sample in samples], permutations)
    return {
        key: {
            "p_value": test["p_value"],
            "p_looser": test["p_looser"],
            "verdict": verdict_of(
                test, exact=exact, smallest_p=smallest, unlearns=row.method not in METHODS
            ),
        }
        for key, row in rows.items()
        if (test := tests.get(key))
    }
