"""Co-train Core and the payload: Steps 1 and 2."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.datasets.pack import Pack
    from mome.train.cotrain import Cotraining
    from mome.train.run import Setup

    setup = Setup(job.settings.model, job.settings.train, job.runtime, job.inputs["pretrained"])
    packs = Pack.open(job.inputs["retain.pack"]), Pack.open(job.inputs["full.pack"])
    core, cotrain, teachers = job.settings.core, job.settings.cotrain, job.within("teachers")
    cotraining = Cotraining(*packs, setup, core, cotrain, teachers, job.seed)
    cotraining.train().save(job.outputs["core"], job.outputs["payload"])


if __name__ == "__main__":
    run(main)
