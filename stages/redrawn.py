"""Train a shadow that deletes classes of its own drawing, with its own teachers."""

from mome.study.runner import Job, run


def main(job: Job) -> None:
    from mome.datasets.pack import Pack
    from mome.train.redrawn import redrawn_shadow
    from mome.train.run import Setup

    (full, pretrained), settings = job.inputs, job.settings
    setup = Setup(settings.model, settings.train, job.runtime, pretrained)
    shadow = redrawn_shadow(
        Pack.open(full), settings.split, setup, settings.teachers, settings.core, job.seed
    )
    shadow.save(job.outputs[0])


if __name__ == "__main__":
    run(main)
