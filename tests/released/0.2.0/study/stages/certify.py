"""Fail the build unless the co-trained Core is the same bytes as Core."""

from mome.pipeline.job import Job, run


def main(job: Job) -> None:
    from mome.audit.summaries import CERTIFY_SUMMARY
    from mome.certify.agreement import compare_cores
    from mome.files import write_json

    alone, cotrained = job.inputs
    summary = compare_cores(alone, cotrained, job.settings.cotrain.ablations)
    write_json(job.outputs[0], CERTIFY_SUMMARY.stamp(summary))


if __name__ == "__main__":
    run(main)
