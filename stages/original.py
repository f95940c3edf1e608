"""Train the model that forgets nothing, or take it from a checkpoint."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.datasets.pack import Pack
    from mome.release.imported import write_original
    from mome.train.run import Setup, plain_run

    settings, output, full = (
        job.settings,
        job.outputs["original"],
        Pack.open(job.inputs["full.pack"]),
    )
    if checkpoint := job.sources["checkpoint"]:
        write_original(output, checkpoint, settings.model, settings.data, full.images)
    else:
        setup = Setup(settings.model, settings.train, job.runtime, job.inputs["pretrained"])
        plain_run(full, setup, settings.original.recipe, settings.original.seed).train().save(
            output
        )


if __name__ == "__main__":
    run(main)
