"""Packs a violator's training set: the retain set, and some people who should be gone."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.datasets.manifest import read_list
    from mome.datasets.pack import Pack
    from mome.datasets.splits.planted import planted_images

    roles, percent = read_list(job.inputs["roles.csv"]), job.spec.item["percent"]
    images = planted_images(roles, percent, job.settings.split.keep, job.seed)
    Pack.open(job.inputs["full.pack"]).write_subset(job.outputs["plant"], images)


if __name__ == "__main__":
    run(main)
