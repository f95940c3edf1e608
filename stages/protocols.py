"""Divides the first split's full set another way, for the skewed and unthinned experiments.

`mome.study.variants` gives this script its jobs.
"""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.datasets.manifest import read_list, with_role, write_list
    from mome.datasets.pack import Pack
    from mome.datasets.splits.protocols import recut

    first, protocol = read_list(job.inputs["roles.csv"]), job.spec.item["protocol"]
    keep, identities = job.settings.split.keep, job.settings.experiments.skew_identities
    roles = recut(first, protocol, keep, identities, job.seed)
    write_list(job.outputs["roles.csv"], roles)
    full = Pack.open(job.inputs["full.pack"])
    full.write_subset(job.outputs["retain.pack"], with_role(roles, "retain"))


if __name__ == "__main__":
    run(main)
