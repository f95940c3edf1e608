"""Writes the paper's tables, ours and `metrics.json`, from the attacks' and audits' summaries."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.report.write import write_metrics, write_single_tables, write_tables
    from mome.study.results import results_of

    results, digits = results_of(job), job.settings.tables.digits
    if names := job.spec.meta.get("only"):  # Snakemake was asked for these tables alone.
        write_single_tables(job.outputs, results, digits, names)
    else:
        write_tables(job.outputs["tables"], results, digits)
        write_metrics(job.outputs["metrics.json"], results)


if __name__ == "__main__":
    run(main)
