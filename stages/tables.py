"""Write the tables and the metrics."""

from mome.study.runner import Job, run


def main(job: Job) -> None:
    from mome.report.write import write_metrics, write_tables
    from mome.study.results import results_of

    (results, _), (tables, metrics) = results_of(job), job.outputs
    write_tables(tables, results, job.settings.tables.digits)
    write_metrics(metrics, results)


if __name__ == "__main__":
    run(main)
