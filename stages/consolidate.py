"""Fit the dense payload that makes Full, with Core frozen."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.datasets.pack import Pack
    from mome.train.consolidate import consolidate

    core, original, full = (
        job.inputs["core"],
        job.inputs["original"],
        Pack.open(job.inputs["full.pack"]),
    )
    recipe, train = job.settings.consolidate.recipe, job.settings.train
    consolidate(job.outputs["payload"], core, original, full, recipe, train, job.runtime, job.seed)


if __name__ == "__main__":
    run(main)
