"""Trains Original, the model of the full set that forgets nothing, or imports a checkpoint."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.datasets.pack import Pack
    from mome.release.imported import write_original
    from mome.train.run import Setup, plain_run

    settings, output, full = job.settings, job.outputs[0], Pack.open(job.inputs["full.pack"])
    if checkpoint := job.sources["checkpoint"]:
        write_original(output, checkpoint, settings.model, settings.data, full.images)
    else:
        setup = Setup(settings.model, settings.train, job.runtime, job.inputs["pretrained"])
        training = plain_run(full, setup, settings.original.recipe, settings.original.seed)
        training.train().save(output)


if __name__ == "__main__":
    run(main)
