"""Divides the images into the forget set (the paper's U), the retain set (D_r) and the test set.

The retain set and the full set (D_f) are packed separately, so that a stage which is given only
`retain.pack` cannot see a forgotten person. `assign_roles`, in `mome.datasets.splits.roles`, makes
the draw.
"""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.datasets.manifest import read_list, with_role, write_list
    from mome.datasets.pack import Pack
    from mome.datasets.splits.feasibility import trainable_roles
    from mome.datasets.splits.roles import FULL

    split, per_batch = job.settings.split, job.settings.train.fewest_identities
    manifest, (excluded, named) = read_list(job.inputs["manifest.csv"]), job.sources["forgetting"]
    roles = trainable_roles(manifest, split, job.seed, excluded, per_batch, named=named)
    write_list(job.outputs["roles.csv"], roles)
    write_list(job.outputs["retain.csv"], with_role(roles, "retain"), roles=False)
    pack = Pack.open(job.inputs["images.pack"])
    pack.write_subset(job.outputs["retain.pack"], with_role(roles, "retain"))
    pack.write_subset(job.outputs["full.pack"], with_role(roles, *FULL))


if __name__ == "__main__":
    run(main)
