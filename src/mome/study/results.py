"""Reads the inputs that the `tables`, `figures` and `report` stages share."""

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
        isolation=job.inputs["isolation"],
        release=job.inputs["release"],
        experiments=job.inputs["experiments"],
        distances=job.inputs["distances"],
        removal=job.inputs["certified_removal"],
        departures=job.sources["preset"],
    )
