"""Measures the distances between the weights of Core, Full, Original and the ablations."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.audit.summaries import DISTANCE_SUMMARY
    from mome.base.files import write_json
    from mome.measure.distances import measure_distances
    from mome.numerics.runtime import Runtime

    with Runtime(precision=job.params["precision"]).computing():
        summary = measure_distances(job.models)
    write_json(job.outputs["summary"], DISTANCE_SUMMARY.stamp(summary))


if __name__ == "__main__":
    run(main)
