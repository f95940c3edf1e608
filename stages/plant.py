"""Pack a violator's training set: the retain set, and some people who should be gone."""

from mome.study.runner import Job, run


def main(job: Job) -> None:
    from mome.datasets.manifest import read_list
    from mome.datasets.pack import Pack
    from mome.deletion.planted import planted_images

    roles, full = job.inputs
    percent = job.spec.meta["variant"]
    images = planted_images(read_list(roles), percent, job.settings.split.keep, job.seed)
    Pack.open(full).write_subset(job.outputs[0], images)


if __name__ == "__main__":
    run(main)
