"""Train Core on a planted set; save it as it is, and with the telltale rows dropped."""

from mome.study.runner import Job, run


def main(job: Job) -> None:
    from mome.certify.violation import drop_rows
    from mome.datasets.manifest import identities_of, read_list
    from mome.datasets.pack import Pack
    from mome.train.run import Setup, core_run

    planted, retain, pretrained, teachers = job.inputs
    setup = Setup(job.settings.model, job.settings.train, job.runtime, pretrained)
    training = core_run(
        Pack.open(planted), setup, job.settings.core, job.within(teachers), job.seed
    )
    training.train().save(job.outputs[0])
    drop_rows(training.network, set(identities_of(read_list(retain))))
    training.save(job.outputs[1])


if __name__ == "__main__":
    run(main)
