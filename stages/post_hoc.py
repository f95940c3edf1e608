"""Co-train from Original instead of from the start: a retrofit, which proves nothing."""

from mome.study.runner import Job, run


def main(job: Job) -> None:
    from mome.datasets.pack import Pack
    from mome.train.cotrain import Cotraining
    from mome.train.run import Setup

    (retain, full, original), settings = job.inputs, job.settings
    setup = Setup(settings.model, settings.train, job.runtime, retrofit=original)
    packs = Pack.open(retain), Pack.open(full)
    cotraining = Cotraining(*packs, setup, settings.core, settings.cotrain, [], job.seed)
    cotraining.train().save(*job.outputs)


if __name__ == "__main__":
    run(main)
