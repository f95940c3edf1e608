"""Write the table and the metrics of a study that builds its release alone."""

from mome.study.runner import Job, run


def main(job: Job) -> None:
    from mome.report.summary import write_summary

    (evaluation, release), (tables, metrics), settings = job.inputs, job.outputs, job.settings
    write_summary(
        tables, metrics, evaluation, release, settings.data.format, settings.tables.digits
    )


if __name__ == "__main__":
    run(main)
