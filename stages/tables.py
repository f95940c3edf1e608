"""Write the tables and the metrics."""

from mome.pipeline.job import Job, run


def main(job: Job) -> None:
    from mome.report.results import Results
    from mome.report.write import write_metrics, write_tables

    *by_split, isolation, release = job.inputs
    attacks, ranks, audits, certified = (job.within(folder) for folder in by_split)
    tables, metrics = job.outputs
    results = Results.read(attacks, ranks, audits, certified, isolation, release, job.settings)
    write_tables(tables, results, job.settings.tables.digits)
    write_metrics(metrics, results)


if __name__ == "__main__":
    run(main)
