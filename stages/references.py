"""Trains a plain model of the retain set: Retrain, or a reference that calibrates the attacks.

The matched retrain is the same with Core's number of steps.
"""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.datasets.pack import Pack
    from mome.train.run import Setup, plain_run

    setup = Setup(job.settings.model, job.settings.train, job.runtime, job.inputs["pretrained"])
    retain, recipe = Pack.open(job.inputs["retain.pack"]), job.settings.references.recipe
    plain_run(retain, setup, recipe, job.seed).train().save(job.outputs[0])


if __name__ == "__main__":
    run(main)
