"""Trains Core by the paper's Step 1 alone: identity, triplet and distillation losses.

It reads only the retain set and the teachers. This Core is the one that is released; `cotrain`
trains it a second time, beside the payload, to show that Step 2 changes nothing.
"""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.datasets.pack import Pack
    from mome.train.run import Setup, core_run

    setup = Setup(job.settings.model, job.settings.train, job.runtime, job.inputs["pretrained"])
    retain = Pack.open(job.inputs["retain.pack"])
    training = core_run(retain, setup, job.settings.core, job.teachers(), job.seed)
    training.train().save(job.outputs[0])


if __name__ == "__main__":
    run(main)
