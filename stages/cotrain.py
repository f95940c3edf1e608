"""Co-train Core and the payload: Steps 1 and 2."""

from mome.study.runner import Job, run


def main(job: Job) -> None:
    from mome.datasets.pack import Pack
    from mome.train.cotrain import Cotraining
    from mome.train.run import Setup

    retain, full, pretrained, teachers = job.inputs
    setup = Setup(job.settings.model, job.settings.train, job.runtime, pretrained)
    cotraining = Cotraining(
        Pack.open(retain),
        Pack.open(full),
        setup,
        job.settings.core,
        job.settings.cotrain,
        job.within(teachers),
        job.seed,
    )
    cotraining.train().save(*job.outputs)


if __name__ == "__main__":
    run(main)
