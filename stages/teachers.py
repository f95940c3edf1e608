"""Train one teacher: a plain retrain on the retain set."""

from mome.study.runner import Job, run


def main(job: Job) -> None:
    from mome.datasets.pack import Pack
    from mome.train.run import Setup, plain_run

    retain, pretrained = job.inputs
    setup = Setup(job.settings.model, job.settings.train, job.runtime, pretrained)
    recipe = job.settings.teachers.recipe
    plain_run(Pack.open(retain), setup, recipe, job.seed).train().save(job.outputs[0])


if __name__ == "__main__":
    run(main)
