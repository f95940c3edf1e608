"""Write the tables and the metrics."""

from mome.pipeline.job import Job, run


def main(job: Job) -> None:
    from mome.pipeline.results import results_of
    from mome.report.write import write_metrics, write_tables

    (results, _), (tables, metrics) = results_of(job), job.outputs
    write_tables(tables, results, job.settings.tables.digits)
    write_metrics(metrics, results)


if __name__ == "__main__":
    run(main)
