"""Perturb the forget side of short co-trainings, and compare their Cores."""

from mome.study.runner import Job, run


def main(job: Job) -> None:
    from mome.audit.summaries import ISOLATION_SUMMARY
    from mome.base.files import write_json
    from mome.certify.isolation import Isolation, require_closed
    from mome.datasets.pack import Pack
    from mome.train.run import Setup

    retain, full, pretrained, teachers = job.inputs
    settings = job.settings
    setup = Setup(settings.model, settings.train, job.runtime, pretrained)
    packs = Pack.open(retain), Pack.open(full)
    trials = Isolation(
        *packs, setup, settings.core, settings.cotrain, job.within(teachers), job.seed
    )
    summary = trials.check()
    if not settings.cotrain.ablations:
        require_closed(summary)
    write_json(job.outputs[0], ISOLATION_SUMMARY.stamp(summary))


if __name__ == "__main__":
    run(main)
