"""Removes successive requests from a linear head that is fitted on Core's features."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.audit.scores import Scores
    from mome.audit.summaries import REMOVAL_SUMMARY
    from mome.base.files import write_json
    from mome.head.trial import trial_on_core

    summary = trial_on_core(Scores.open(job.inputs["score"]), job.settings.certified_removal)
    write_json(job.outputs["summary"], REMOVAL_SUMMARY.stamp(summary))


if __name__ == "__main__":
    run(main)
