"""Perturbs the forget set in short co-trainings, and checks that their Cores are the same."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.audit.summaries import ISOLATION_SUMMARY
    from mome.base.files import write_json
    from mome.certify.isolation import Isolation, require_closed
    from mome.datasets.pack import Pack
    from mome.train.run import Setup

    setup = Setup(job.settings.model, job.settings.train, job.runtime, job.inputs["pretrained"])
    packs = Pack.open(job.inputs["retain.pack"]), Pack.open(job.inputs["full.pack"])
    core, cotrain = job.settings.core, job.settings.cotrain
    summary = Isolation(*packs, setup, core, cotrain, job.within("teachers"), job.seed).check()
    if not cotrain.ablations:
        require_closed(summary)
    write_json(job.outputs["channels"], ISOLATION_SUMMARY.stamp(summary))


if __name__ == "__main__":
    run(main)
