"""Give each image its role in one deletion, and pack the two training sets."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.datasets.manifest import having, read_list, write_list
    from mome.datasets.pack import Pack
    from mome.deletion.feasibility import trainable_roles
    from mome.deletion.split import FULL

    split, per_batch = job.settings.split, job.settings.train.fewest_identities
    manifest, (barred, named) = read_list(job.inputs["manifest.csv"]), job.sources["forgetting"]
    roles = trainable_roles(manifest, split, job.seed, barred, per_batch, named=named)
    write_list(job.outputs["roles.csv"], roles)
    write_list(job.outputs["retain.csv"], having(roles, "retain"), roles=False)
    pack = Pack.open(job.inputs["images.pack"])
    pack.write_subset(job.outputs["retain.pack"], having(roles, "retain"))
    pack.write_subset(job.outputs["full.pack"], having(roles, *FULL))


if __name__ == "__main__":
    run(main)
