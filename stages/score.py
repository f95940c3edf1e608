"""Run one model over every image, and store what the audits need."""

from mome.study.runner import Job, run


def main(job: Job) -> None:
    from mome.datasets.manifest import read_list
    from mome.datasets.pack import Pack
    from mome.measure.score import score_files

    images, roles, *model = job.inputs
    models = [model[:1], model] if len(job.outputs) == 2 else [model]  # a Core, and then Full
    for output, files in zip(job.outputs, models, strict=True):
        score_files(output, files, Pack.open(images), read_list(roles), job.runtime)


if __name__ == "__main__":
    run(main)
