"""Run one unlearning method, at one point of its sweep, on Original."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.baselines.methods import bind, run_baseline
    from mome.datasets.manifest import read_list
    from mome.datasets.pack import Pack

    ((name, settings),) = job.settings.baselines.items()
    method, original = bind(name, settings, job.sources["method"]), job.inputs["original"]
    sets = Pack.open(job.inputs["full.pack"]), read_list(job.inputs["roles.csv"])
    output, train = job.outputs["baselines"], job.settings.train
    start = job.inputs["pretrained"]
    run_baseline(output, method, original, *sets, train, job.runtime, job.seed, start)


if __name__ == "__main__":
    run(main)
