"""Fails the build unless the co-trained Core is the same bytes as Core."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.audit.summaries import CERTIFY_SUMMARY
    from mome.base.files import write_json
    from mome.certify.agreement import compare_cores

    alone, cotrained = job.inputs["core"], job.within("cotrain")[0]
    summary = compare_cores(alone, cotrained, job.settings.cotrain.ablations)
    write_json(job.outputs["certify"], CERTIFY_SUMMARY.stamp(summary))


if __name__ == "__main__":
    run(main)
