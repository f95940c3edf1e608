"""Measure the distances between the first split's models, and its payload's scales."""

from mome.study.runner import Job, run


def main(job: Job) -> None:
    from mome.audit.summaries import DISTANCE_SUMMARY
    from mome.base.files import write_json
    from mome.measure.distances import measure_distances

    core, original, dense, cotrained, light, ablations = job.inputs
    summary = measure_distances(core, original, dense, (cotrained, light), job.within(ablations))
    write_json(job.outputs[0], DISTANCE_SUMMARY.stamp(summary))


if __name__ == "__main__":
    run(main)
