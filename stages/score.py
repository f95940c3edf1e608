"""Runs one model over the images, and stores the losses and embeddings that the audits read."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.audit.choice import is_passed_over
    from mome.datasets.manifest import read_list
    from mome.datasets.pack import Pack
    from mome.measure.score import score_files, write_unchosen

    images, roles, *model = job.inputs  # A model is one file, or a Core's and a payload's.
    if name := job.spec.meta.get("run"):  # It is one run of a baseline's sweep.
        model, (choice, *screened) = model[:1], model[1:]
        if is_passed_over(name, [choice]):
            write_unchosen(job.outputs[0], *model, *screened)
            return
    pack, embeds = Pack.open(images), job.spec.embeds
    score_files(job.outputs[0], model, pack, read_list(roles), job.runtime, embeds)


if __name__ == "__main__":
    run(main)
