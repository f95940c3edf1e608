"""Measures Core's retrieval on the test set, in a study that builds only its release."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.audit.summaries import EVALUATION
    from mome.base.files import write_json
    from mome.datasets.manifest import read_list, with_role, write_list
    from mome.datasets.pack import Pack
    from mome.measure.retrieval import measure_retrieval
    from mome.models.weights import MODEL, load_network

    core, images = job.inputs["core"], Pack.open(job.inputs["images.pack"])
    test = with_role(read_list(job.inputs["roles.csv"]), "query", "gallery")
    write_list(job.outputs["test.csv"], test, roles=False)
    summary = measure_retrieval(load_network(core), images, test, job.runtime)
    summary["data"] += MODEL.read_header(core)["data"]
    write_json(job.outputs["core.json"], EVALUATION.stamp(summary))


if __name__ == "__main__":
    run(main)
