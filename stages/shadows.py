"""Train a shadow: Core's procedure under another seed."""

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
