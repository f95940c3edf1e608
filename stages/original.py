"""Train the model that forgets nothing, or take it from a checkpoint."""

from mome.study.runner import Job, run


def main(job: Job) -> None:
    from mome.datasets.pack import Pack
    from mome.release.imported import write_original
    from mome.train.run import Setup, plain_run

    (path, pretrained), (output,), settings = job.inputs, job.outputs, job.settings
    full, original = Pack.open(path), settings.original
    if checkpoint := job.study.checkpoint:
        write_original(output, checkpoint, settings.model, settings.data, full.images)
    else:
        setup = Setup(settings.model, settings.train, job.runtime, pretrained)
        plain_run(full, setup, original.recipe, original.seed).train().save(output)


if __name__ == "__main__":
    run(main)
