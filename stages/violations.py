"""Trains a violator: Core's training on a set that secretly keeps some forgotten people.

It is saved twice, the second time without the class weights that would give those people away.
"""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.certify.violation import drop_class_weights
    from mome.datasets.manifest import identities_of, read_list
    from mome.datasets.pack import Pack
    from mome.train.run import Setup, core_run

    setup = Setup(job.settings.model, job.settings.train, job.runtime, job.inputs["pretrained"])
    planted, retain = Pack.open(job.inputs["plant"]), read_list(job.inputs["retain.csv"])
    training = core_run(planted, setup, job.settings.core, job.within("teachers"), job.seed)
    training.train().save(job.outputs[f"{job.spec.item['percent']}_open"])
    drop_class_weights(training.network, set(identities_of(retain)))
    training.save(job.outputs[f"{job.spec.item['percent']}_hidden"])


if __name__ == "__main__":
    run(main)
