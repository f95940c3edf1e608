"""Write the table and the metrics of a study that builds its release alone."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.report.summary import write_summary

    written = job.outputs["tables"], job.outputs["metrics.json"]
    read = job.inputs["evaluate"], job.inputs["release"]
    own = job.settings
    write_summary(*written, *read, own.data.format, own.tables.digits, own.split.seeds[0])


if __name__ == "__main__":
    run(main)
