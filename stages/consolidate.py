"""Fit the dense payload that makes Full, with Core frozen."""

from mome.study.runner import Job, run


def main(job: Job) -> None:
    from mome.datasets.pack import Pack
    from mome.train.consolidate import consolidate

    full, core, original = job.inputs
    recipe, train = job.settings.consolidate.recipe, job.settings.train
    consolidate(
        job.outputs[0], core, original, Pack.open(full), recipe, train, job.runtime, job.seed
    )


if __name__ == "__main__":
    run(main)
