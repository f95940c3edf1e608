"""Fetches the initial weights that every model starts from."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.models.pretrained import write_pretrained

    size = (job.settings.data.height, job.settings.data.width)
    write_pretrained(job.outputs["weights"], job.settings.model, size, job.sources["pretrained"])


if __name__ == "__main__":
    run(main)
