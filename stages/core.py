"""Train Core: Step 1 alone, which reads the retain set and its teachers only."""

from mome.study.runner import Job, run


def main(job: Job) -> None:
    from mome.datasets.pack import Pack
    from mome.train.run import Setup, core_run

    retain, pretrained, teachers = job.inputs
    setup = Setup(job.settings.model, job.settings.train, job.runtime, pretrained)
    training = core_run(
        Pack.open(retain), setup, job.settings.core, job.teachers(teachers), job.seed
    )
    training.train().save(job.outputs[0])


if __name__ == "__main__":
    run(main)
