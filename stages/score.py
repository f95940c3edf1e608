"""Runs one model over the images, and stores the losses and embeddings that the audits read."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.datasets.manifest import read_list
    from mome.datasets.pack import Pack
    from mome.measure.score import score_files

    model = [file for file in job.inputs if file.suffix == ".safetensors"]  # a Core, then a payload
    images, roles = Pack.open(job.inputs["images.pack"]), read_list(job.inputs["roles.csv"])
    score_files(job.outputs[0], model, images, roles, job.runtime)


if __name__ == "__main__":
    run(main)
