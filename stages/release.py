"""Write what ships: Core's weights, their description and the certificate."""

from mome.study.runner import Job, run


def main(job: Job) -> None:
    from mome.certify.ship import write_release
    from mome.datasets.pack import Pack

    core, teachers, retain = job.inputs
    ablations = job.settings.cotrain.ablations
    write_release(job.outputs[0], core, job.within(teachers), Pack.open(retain), ablations)


if __name__ == "__main__":
    run(main)
