"""Co-trains Core on the retain set (Step 1) and a light payload on the full set (Step 2).

Step 2 never sends a gradient to Core, so this Core must be the same bytes as the `core` stage's.
The `certify` stage checks that.
"""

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
