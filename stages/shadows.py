"""Trains one shadow, which is Core's training under another seed.

The shadows show how much honest Cores differ. Forgetting-Rank ranks a model among them.
"""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.datasets.pack import Pack
    from mome.train.run import Setup, core_run

    setup = Setup(job.settings.model, job.settings.train, job.runtime, job.inputs["pretrained"])
    retain = Pack.open(job.inputs["retain.pack"])
    training = core_run(retain, setup, job.settings.core, job.within("teachers"), job.seed)
    training.train().save(job.outputs["shadows"])


if __name__ == "__main__":
    run(main)
