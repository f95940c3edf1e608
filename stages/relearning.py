"""Teaches each model some of the forgotten people, and tests its retrieval of the others."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.audit.choice import is_passed_over
    from mome.audit.summaries import RELEARNING
    from mome.base.files import write_json
    from mome.datasets.manifest import read_list
    from mome.datasets.pack import Pack
    from mome.measure.relearning import relearn

    choices = [file for file in job.inputs if file.suffix == ".json"]
    models = {
        name.removeprefix("methods/").removeprefix("baselines/"): files
        for name, files in job.models.items()
        if name != "methods/core_cotrained"  # which is the same as Core
        and not is_passed_over(name.removeprefix("baselines/"), choices)
    }
    images, roles = Pack.open(job.inputs["images.pack"]), read_list(job.inputs["roles.csv"])
    settings, train = job.settings.relearning, job.settings.train
    summary = relearn(models, images, roles, settings, train, job.runtime, job.seed)
    write_json(job.outputs["relearning"], RELEARNING.stamp(summary))


if __name__ == "__main__":
    run(main)
