"""Shadows: models that are trained as Core is, to show how much honest models differ.

An ordinary shadow is `core_run` with another seed. In class deletion the paper also has each
shadow draw its own deleted classes, which this module does.
"""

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
    """Draw a new retain set, and train teachers and then a Core on it."""
    roles = assign_roles([image._replace(role="train") for image in full.images], split, seed)
    retain = full.subset(with_role(roles, "retain"))
    with tempfile.TemporaryDirectory() as folder:
        files = {s: Path(folder, f"{s}.safetensors") for s in teachers.seeds if core.uses_teachers}
        for teacher_seed, file in files.items():
            plain_run(retain, setup, teachers.recipe, teacher_seed).train().save(file)
        run = core_run(retain, setup, core, list(files.values()), seed)
    run.data.add(full.digest)  # No file lists this retain set, so record the set it came from.
    return run.train()
