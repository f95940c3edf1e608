"""Reads the inputs that the `tables`, `figures` and `report` stages share."""

from pathlib import Path

from mome.report.gather import read_results
from mome.report.results import Results
from mome.study.job import Job


def results_of(job: Job) -> Results:
    return read_results(
        job.settings,
        job.within("attacks"),
        ranks=job.within("forgetting_rank"),
        audits=job.within("audit/summary"),
        certified=job.within("certify"),
        isolation=_only(job, "isolation"),
        release=job.inputs["release"],
        experiments=_only(job, "experiments"),
        distances=_only(job, "distances"),
        removal=_only(job, "certified_removal"),
        departures=job.sources["preset"],
    )


def _only(job: Job, folder: str) -> Path | None:
    """Return the one summary in an input folder, or None if the study leaves that stage out."""
    return next(iter(job.within(folder)), None)
