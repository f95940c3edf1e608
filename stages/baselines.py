"""Run one unlearning method, at one point of its sweep, on Original."""

from mome.study.runner import Job, run


def main(job: Job) -> None:
    from mome.baselines.methods import bind, run_baseline
    from mome.datasets.manifest import read_list
    from mome.datasets.pack import Pack

    roles, full, original = job.inputs
    ((name, settings),) = job.settings.baselines.items()
    method, sets = bind(name, settings, job.study.root), (Pack.open(full), read_list(roles))
    run_baseline(job.outputs[0], method, original, *sets, job.settings.train, job.runtime, job.seed)


if __name__ == "__main__":
    run(main)
