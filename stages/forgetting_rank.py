"""Computes Forgetting-Rank: where a model's loss on each forgotten image lies among the shadows'.

A model that never saw the images ranks near one half, and one that remembers them ranks near zero.
"""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.audit.rank import audit_ranks
    from mome.audit.scores import SplitScores
    from mome.audit.summaries import RANK_SUMMARY
    from mome.base.files import write_json

    summary = audit_ranks(SplitScores.open(job.within("score")))
    write_json(job.outputs["forgetting_rank"], RANK_SUMMARY.stamp(summary))


if __name__ == "__main__":
    run(main)
