"""Cut the first split's full set another way, and pack what that retains."""

from mome.study.runner import Job, run


def main(job: Job) -> None:
    from mome.datasets.manifest import having, read_list, write_list
    from mome.datasets.pack import Pack
    from mome.deletion.protocols import recut

    (first, full), (roles_list, retain_pack) = job.inputs, job.outputs
    keep, identities = job.settings.split.keep, job.settings.experiments.skew_identities
    roles = recut(read_list(first), job.spec.meta["variant"], keep, identities, job.seed)
    write_list(roles_list, roles)
    Pack.open(full).write_subset(retain_pack, having(roles, "retain"))


if __name__ == "__main__":
    run(main)
