"""Writes the report, which is one page with the verdicts, the figures and the tables."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.report.page import write_page
    from mome.study.results import results_of

    results = results_of(job)
    write_page(
        job.outputs["report.html"], results, job.inputs["figures"], job.settings.tables.digits
    )


if __name__ == "__main__":
    run(main)
