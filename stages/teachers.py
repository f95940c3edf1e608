"""Trains one teacher, which is a plain model of the retain set.

Core distils from the teachers' features, so they too must never see the forget set.
"""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.datasets.pack import Pack
    from mome.train.run import Setup, plain_run

    setup = Setup(job.settings.model, job.settings.train, job.runtime, job.inputs["pretrained"])
    retain, recipe = Pack.open(job.inputs["retain.pack"]), job.settings.teachers.recipe
    plain_run(retain, setup, recipe, job.seed).train().save(job.outputs["teachers"])


if __name__ == "__main__":
    run(main)
