"""Co-trains from Original's weights, to show that isolation cannot be added after training.

`mome.study.variants` gives this script its jobs.
"""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.datasets.pack import Pack
    from mome.train.cotrain import Cotraining
    from mome.train.run import Setup

    settings, (original,) = job.settings, job.within("original")
    setup = Setup(settings.model, settings.train, job.runtime, retrofit=original)
    packs = Pack.open(job.inputs["retain.pack"]), Pack.open(job.inputs["full.pack"])
    cotraining = Cotraining(*packs, setup, settings.core, settings.cotrain, [], job.seed)
    cotraining.train().save(job.outputs["core"], job.outputs["payload"])


if __name__ == "__main__":
    run(main)
