"""Measure Core's retrieval on the test identities."""

from mome.study.runner import Job, run


def main(job: Job) -> None:
    from mome.audit.summaries import EVALUATION
    from mome.base.files import write_json
    from mome.datasets.manifest import having, read_list, write_list
    from mome.datasets.pack import Pack
    from mome.measure.retrieval import measure
    from mome.models.weights import MODEL, load_network

    (images, roles, core), (listing, summary) = job.inputs, job.outputs
    test = having(read_list(roles), "query", "gallery")
    write_list(listing, test, roles=False)
    found = measure(load_network(core), Pack.open(images), test, job.runtime)
    found["data"] += MODEL.read_header(core)["data"]
    write_json(summary, EVALUATION.stamp(found))


if __name__ == "__main__":
    run(main)
