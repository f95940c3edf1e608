"""Tests each model's embedding for the forgotten people, and measures what each audit detects."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.audit.embedding_audit import audit_split
    from mome.audit.scores import SplitScores
    from mome.audit.summaries import AUDIT_SUMMARY, AUDITED_IDENTITIES, RELEARNING
    from mome.base.files import write_json

    scored, drawn = SplitScores.open(job.within("score")), job.settings.split.request is None
    summary, identities = audit_split(
        scored,
        job.settings.audit,
        job.seed,
        drawn=drawn,
        attacks=job.settings.attacks,
        relearnt=RELEARNING.read_json(job.inputs["relearning"]),
    )
    write_json(job.outputs["summary"], AUDIT_SUMMARY.stamp(summary))
    write_json(job.outputs["identities"], AUDITED_IDENTITIES.stamp(identities))


if __name__ == "__main__":
    run(main)
