"""List the images and decode them once."""

from mome.study.runner import Job, run


def main(job: Job) -> None:
    from mome.datasets.manifest import write_list
    from mome.datasets.pack import pack_files

    manifest, pack = job.outputs
    data, images = job.settings.data, job.study.manifest
    write_list(manifest, images)
    pack_files(pack, job.study.image_root, images, (data.height, data.width))


if __name__ == "__main__":
    run(main)
