"""Writes what ships: Core's weights, their description and the certificate."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.certify.write_release import write_release
    from mome.datasets.pack import Pack

    core, teachers = job.inputs["core"], job.within("teachers")
    retain = Pack.open(job.inputs["retain.pack"])
    write_release(job.outputs["release"], core, teachers, retain, job.settings.cotrain.ablations)


if __name__ == "__main__":
    run(main)
