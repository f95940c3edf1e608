"""Give each image its role in one deletion, and pack the two training sets."""

from mome.study.runner import Job, run


def main(job: Job) -> None:
    from mome.datasets.manifest import having, read_list, write_list
    from mome.datasets.pack import Pack
    from mome.deletion.feasibility import trainable_roles
    from mome.deletion.split import FULL

    manifest, images = job.inputs
    roles_list, retain_list, retain_pack, full_pack = job.outputs
    split, per_batch = job.settings.split, job.settings.train.fewest_identities
    barred, named = job.study.forgetting.barred, job.study.forgetting.named is not None
    roles = trainable_roles(read_list(manifest), split, job.seed, barred, per_batch, named=named)
    write_list(roles_list, roles)
    write_list(retain_list, having(roles, "retain"), roles=False)
    pack = Pack.open(images)
    pack.write_subset(retain_pack, having(roles, "retain"))
    pack.write_subset(full_pack, having(roles, *FULL))


if __name__ == "__main__":
    run(main)
