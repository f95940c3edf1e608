"""Write the report: the answer, then the figures and the tables."""

from mome.pipeline.job import Job, run


def main(job: Job) -> None:
    from mome.pipeline.results import results_of
    from mome.report.page import write_page

    results, (figures,) = results_of(job)
    write_page(job.outputs[0], results, figures, job.settings.tables.digits)


if __name__ == "__main__":
    run(main)
