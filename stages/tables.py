"""Write the tables and the metrics."""

from mome.pipeline.job import Job, run


def main(job: Job) -> None:
    from mome.report.results import Results
    from mome.report.write import write_metrics, write_tables

    attacks, ranks = (job.within(folder) for folder in job.inputs)
    tables, metrics = job.outputs
    results = Results.read(attacks, ranks, job.settings)
    write_tables(tables, results, job.settings.tables.digits)
    write_metrics(metrics, results)


if __name__ == "__main__":
    run(main)
