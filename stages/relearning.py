"""Teach each model of a split some of the forgotten people, and retrieve the others."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.audit.summaries import RELEARNING
    from mome.base.files import write_json
    from mome.datasets.manifest import read_list
    from mome.datasets.pack import Pack
    from mome.measure.relearning import relearn

    core = job.inputs["results/core"]
    models = {
        "original": [job.inputs["original"]],
        "core": [core],
        "full": [core, job.inputs["consolidate"]],
        "full_cotrained": sorted(job.within("cotrain")),
    }
    for folder in ("references", "baselines", "repeats"):
        for file in job.within(folder):  # a reference is named by its seed
            models[f"references/{file.stem}" if file.stem.isdigit() else file.stem] = [file]
    sets = Pack.open(job.inputs["images.pack"]), read_list(job.inputs["roles.csv"])
    settings = job.settings.relearning, job.settings.train
    found = relearn(models, *sets, *settings, job.runtime, job.seed)
    write_json(job.outputs["relearning"], RELEARNING.stamp(found))


if __name__ == "__main__":
    run(main)
