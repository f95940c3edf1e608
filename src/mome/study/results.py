"""The inputs that `tables`, `figures` and `report` share."""

from pathlib import Path

from mome.report.results import Results
from mome.study.runner import Job


def results_of(job: Job) -> tuple[Results, list[Path]]:
    """From the job's first nine inputs; and the rest of them."""
    attacks, ranks, audits, certified = (job.within(folder) for folder in job.inputs[:4])
    isolation, release, experiments, distances, removal, *rest = job.inputs[4:]
    results = Results.read(
        *(attacks, ranks, audits, certified, isolation, release),
        job.settings,
        experiments,
        distances,
        job.study.departures,
        removal,
    )
    return results, rest
