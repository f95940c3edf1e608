"""Audits the experiments' models, and maps the forgotten people's embeddings."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.audit.embedding_audit import Draw
    from mome.audit.experiments import audit_experiments
    from mome.audit.scores import SplitScores
    from mome.audit.summaries import EXPERIMENT_SUMMARY
    from mome.base.files import write_json
    from mome.datasets.manifest import read_list

    first, variants = job.within(f"score/{job.seed}"), job.within("score/experiments")
    draw = Draw.of(read_list(job.inputs["roles.csv"]), job.settings.split.keep, job.seed)
    summary = audit_experiments(
        SplitScores.open(first), variants, draw, job.settings.audit, job.seed
    )
    write_json(job.outputs["summary"], EXPERIMENT_SUMMARY.stamp(summary))


if __name__ == "__main__":
    run(main)
