"""Writes the table and the metrics of a study that builds only its release."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.report.summary import write_summary

    outputs = job.outputs["tables"], job.outputs["metrics.json"]
    inputs, settings = (job.inputs["evaluate"], job.inputs["release"]), job.settings
    digits, split = settings.tables.digits, settings.split.seeds[0]
    write_summary(*outputs, *inputs, settings.data.format, digits, split)


if __name__ == "__main__":
    run(main)
