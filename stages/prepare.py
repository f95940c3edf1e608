"""Lists the images and decodes them once, into a pack that every later stage reads."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.datasets.manifest import write_list
    from mome.datasets.pack import pack_files

    data, (root, images) = job.settings.data, job.sources["images"]
    write_list(job.outputs["manifest.csv"], images)
    size = data.height, data.width
    pack_files(job.outputs["images.pack"], root, images, size, threads=job.settings.threads)


if __name__ == "__main__":
    run(main)
