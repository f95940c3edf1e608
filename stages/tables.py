"""Writes the paper's tables, ours and `metrics.json`, from the attacks' and audits' summaries."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.report.write import write_metrics, write_tables
    from mome.study.results import results_of

    results = results_of(job)
    write_tables(job.outputs["tables"], results, job.settings.tables.digits)
    write_metrics(job.outputs["metrics.json"], results)


if __name__ == "__main__":
    run(main)
