"""Fetch the weights that every model starts from."""

from mome.study.runner import Job, run


def main(job: Job) -> None:
    from mome.models.pretrained import write_pretrained

    size = (job.settings.data.height, job.settings.data.width)
    write_pretrained(job.outputs[0], job.settings.model, size, job.study.local_pretrained)


if __name__ == "__main__":
    run(main)
