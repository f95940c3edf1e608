"""Train the model that forgets nothing."""

from mome.pipeline.job import Job, run


def main(job: Job) -> None:
    from mome.data.pack import Pack
    from mome.train.run import Setup, plain_run

    full, pretrained = job.inputs
    setup = Setup(job.settings.model, job.settings.train, job.runtime, pretrained)
    original = job.settings.original
    plain_run(Pack.open(full), setup, original.recipe, original.seed).train().save(job.outputs[0])


if __name__ == "__main__":
    run(main)
