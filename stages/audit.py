"""Tests each model's embedding for the forgotten people, and measures what each audit detects."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.audit.embedding_audit import Draw
    from mome.audit.scores import SplitScores
    from mome.audit.split_audit import audit_split
    from mome.audit.summaries import AUDIT_SUMMARY, AUDITED_IDENTITIES, RELEARNING
    from mome.base.files import write_json
    from mome.datasets.manifest import read_list

    scored, settings = SplitScores.open(job.within("score")), job.settings
    draw = Draw.of(read_list(job.inputs["roles.csv"]), settings.split.keep, job.seed)
    relearnt = next(map(RELEARNING.read_json, job.within("relearning")), None)
    summary, identities = audit_split(
        scored, draw, settings.audit, settings.attacks, job.seed, relearnt
    )
    write_json(job.outputs["summary"], AUDIT_SUMMARY.stamp(summary))
    write_json(job.outputs["identities"], AUDITED_IDENTITIES.stamp(identities))


if __name__ == "__main__":
    run(main)
