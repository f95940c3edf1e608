"""Chooses the row of a baseline's sweep that stands for the method, from validation scores alone.

Only the chosen row is then run over the test set. `mome.study.scoring` gives this script its jobs.
"""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.audit.choice import write_choice

    write_choice(job.outputs[0], job.inputs, job.settings.tables.share_kept)


if __name__ == "__main__":
    run(main)
