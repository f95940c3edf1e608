"""The inputs that `tables`, `figures` and `report` share."""

from pathlib import Path

from mome.report.results import Results
from mome.study.job import Job


def results_of(job: Job) -> tuple[Results, list[Path]]:
    """The study's numbers; and the inputs after the nine that hold them."""
    folders = ("attacks", "forgetting_rank", "audit/summary", "certify")
    attacks, ranks, audits, certified = map(job.within, folders)
    results = Results.read(
        *(attacks, ranks, audits, certified, job.inputs["isolation"], job.inputs["release"]),
        job.settings,
        job.inputs["experiments"],
        job.inputs["distances"],
        job.sources["preset"],
        job.inputs["certified_removal"],
    )
    return results, job.inputs[9:]
