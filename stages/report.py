"""Write the report: the answer, then the figures and the tables."""

from mome.study.runner import Job, run


def main(job: Job) -> None:
    from mome.report.page import write_page
    from mome.study.results import results_of

    results, (figures,) = results_of(job)
    write_page(job.outputs[0], results, figures, job.settings.tables.digits)


if __name__ == "__main__":
    run(main)
