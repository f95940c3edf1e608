"""The paper's shadows for class deletion: each deletes classes of its own drawing."""

import tempfile
from pathlib import Path

from mome.config.data import Split
from mome.config.training import Core, Teachers
from mome.datasets.manifest import with_role
from mome.datasets.pack import Pack
from mome.datasets.splits.roles import assign_roles
from mome.train.run import Setup, TrainingRun, core_run, plain_run


def redrawn_shadow(
    full: Pack, split: Split, setup: Setup, teachers: Teachers, core: Core, seed: int
) -> TrainingRun:
    """Trained. It needs teachers of its own, or it would not be made as Core is."""
    roles = assign_roles([image._replace(role="train") for image in full.images], split, seed)
    retain = full.subset(with_role(roles, "retain"))
    with tempfile.TemporaryDirectory() as folder:
        own = {Path(folder) / f"{s}.safetensors": s for s in teachers.seeds if core.distill.weight}
        for path, teacher in own.items():
            plain_run(retain, setup, teachers.recipe, teacher).train().save(path)
        run = core_run(retain, setup, core, list(own), seed)
    run.data.add(full.digest)  # its own list is in no file
    return run.train()
