"""Runs one competing unlearning method on Original, at one point of its sweep."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.baselines.methods import bind, run_baseline
    from mome.datasets.manifest import read_list
    from mome.datasets.pack import Pack

    ((name, settings),) = job.settings.baselines.items()
    method, (original,) = bind(name, settings, job.sources["method"]), job.within("original")
    full, roles = Pack.open(job.inputs["full.pack"]), read_list(job.inputs["roles.csv"])
    output, train, initial = job.outputs[0], job.settings.train, job.inputs["pretrained"]
    run_baseline(output, method, original, full, roles, train, job.runtime, job.seed, initial)


if __name__ == "__main__":
    run(main)
