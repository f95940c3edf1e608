"""Measure the distances between the first split's models, and its payload's scales."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.audit.summaries import DISTANCE_SUMMARY
    from mome.base.files import write_json
    from mome.measure.distances import measure_distances
    from mome.numerics.runtime import Runtime

    core, original, dense = (job.inputs[name] for name in ("core", "original", "consolidate"))
    cotrained, light = job.within("cotrain")
    with Runtime(precision=job.params["precision"]).computing():
        ablations = job.within("ablation")
        summary = measure_distances(core, original, dense, (cotrained, light), ablations)
    write_json(job.outputs["summary"], DISTANCE_SUMMARY.stamp(summary))


if __name__ == "__main__":
    run(main)
