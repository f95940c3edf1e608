"""Consolidates Full: trains a dense payload on the full set while Core stays frozen.

The payload starts as Original minus Core. Core with this payload is the paper's Full.
"""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.datasets.pack import Pack
    from mome.train.consolidate import consolidate

    core, (original,) = job.inputs["core"], job.within("original")
    full = Pack.open(job.inputs["full.pack"])
    recipe, train = job.settings.consolidate.recipe, job.settings.train
    consolidate(job.outputs[0], core, original, full, recipe, train, job.runtime, job.seed)


if __name__ == "__main__":
    run(main)
