"""Measure Core's retrieval on the test identities."""

from mome.pipeline.job import Job, run


def main(job: Job) -> None:
    from mome.audit.summaries import EVALUATION
    from mome.data.manifest import having, read_list, write_list
    from mome.data.pack import Pack
    from mome.files import write_json
    from mome.models.weights import MODEL, load_network
    from mome.release.measure import measure

    (images, roles, core), (listing, summary) = job.inputs, job.outputs
    test = having(read_list(roles), "query", "gallery")
    write_list(listing, test, roles=False)
    found = measure(load_network(core), Pack.open(images), test, job.runtime)
    found["data"] += MODEL.read_header(core)["data"]
    write_json(summary, EVALUATION.stamp(found))


if __name__ == "__main__":
    run(main)
