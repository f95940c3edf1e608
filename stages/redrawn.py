"""Trains a shadow for class deletion, which draws its own classes and trains its own teachers.

`mome.study.variants` gives this script its jobs.
"""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.datasets.pack import Pack
    from mome.train.run import Setup
    from mome.train.shadows import redrawn_shadow

    settings, full = job.settings, Pack.open(job.inputs["full.pack"])
    setup = Setup(settings.model, settings.train, job.runtime, job.inputs["pretrained"])
    shadow = redrawn_shadow(full, settings.split, setup, settings.teachers, settings.core, job.seed)
    shadow.save(job.outputs["redrawn"])


if __name__ == "__main__":
    run(main)
