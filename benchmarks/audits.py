"""Measures how often the embedding test rejects honest and dishonest models, over many splits.

    python benchmarks/audits.py FOLDER --size small|quick --splits FIRST LAST [--redraws N]

It trains, in fp32 and in this process, only the models that the test reads. Each split's scores are
kept in FOLDER, so a later run reads them again and an interrupted one resumes.
"""

import argparse
import logging
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mome.audit.embedding_audit import Draw, EmbeddingAudit
from mome.audit.permutation import Sample, permutation_test
from mome.audit.rules import LEVEL
from mome.audit.scores import SplitScores
from mome.base.files import write_text
from mome.base.progress import log
from mome.config.audits import Audit
from mome.config.params import parse_settings
from mome.datasets.manifest import read_list, to_csv, with_role
from mome.datasets.splits.planted import planted_images
from mome.datasets.splits.roles import FULL
from mome.study.presets import preset_text

# The test identities play no part in the audit, so fewer of them only save time.
QUICK = ["precision=fp32", "data.generated.test_identities=32"]
SIZES = {
    "quick": QUICK,
    "small": [
        *QUICK,
        "model.transreid.stride=8",
        "model.transreid.parts=0",
        "teachers.seeds=[1001]",
        "references.seeds=[2001, 2002, 2003]",
        "shadows.seeds=[3001, 3002, 3003]",
        "teachers.recipe.steps=150",
        "references.recipe.steps=150",
        "core.recipe.steps=300",
        "original.recipe.steps=1000",
    ],
}
PERCENT = 25


def train_split(root: Path, size: str, seed: int, folder: Path, models: Path) -> None:
    """Train and score one split. At `quick`'s size, Original and the honest Core are left out."""
    from mome.datasets.pack import Pack, pack_files
    from mome.measure.score import score_files
    from mome.numerics.runtime import Runtime
    from mome.study import scaffold
    from mome.study.check import roles_of
    from mome.study.study import Study
    from mome.train.run import Setup, core_run, plain_run

    if not (root / "params.yaml").exists():
        scaffold.init(root, "quick", SIZES[size])
    study = Study(root)
    settings, roles, runtime = study.settings, roles_of(study, seed), Runtime("cpu", "fp32", 1)
    if not (packed := root / "images.pack").exists():
        shape = settings.data.height, settings.data.width
        pack_files(packed, study.image_root, study.manifest, shape)
    pack, setup = Pack.open(packed), Setup(settings.model, settings.train, runtime)
    retain, full = (pack.subset(with_role(roles, *some)) for some in (["retain"], FULL))
    teachers = [models / str(number) for number in settings.teachers.seeds]
    for number, file in zip(settings.teachers.seeds, teachers, strict=True):
        plain_run(retain, setup, settings.teachers.recipe, number).train().save(file)

    planted = pack.subset(planted_images(roles, PERCENT, settings.split.keep, seed))
    runs = {f"violations/{PERCENT}_open": core_run(planted, setup, settings.core, teachers, seed)}
    for number in settings.references.seeds:
        runs[f"references/{number}"] = plain_run(retain, setup, settings.references.recipe, number)
    for number in settings.shadows.seeds:
        runs[f"shadows/{number}"] = core_run(retain, setup, settings.core, teachers, number)
    if size == "small":
        original = settings.original
        runs["methods/core"] = core_run(retain, setup, settings.core, teachers, seed)
        runs["methods/original"] = plain_run(full, setup, original.recipe, original.seed)
    for name, run in runs.items():
        run.train().save(models / name)
        score_files(folder / f"{name}.safetensors", [models / name], pack, roles, runtime)
    write_text(folder / "roles.csv", to_csv(roles))


def p_values(folder: Path, keep: int, seed: int, redraws: int) -> Iterator[tuple[str, float]]:
    scored, settings = SplitScores.open(sorted(folder.glob("*/*.safetensors"))), Audit()
    honest = [*scored.methods.keys() & {"core"}]
    scored.methods.setdefault("core", scored.shadows[0])
    audit = EmbeddingAudit(scored, Draw.of(read_list(folder / "roles.csv"), keep, seed), settings)
    assert audit.exact

    z = {f"The Core that kept {PERCENT}%": audit.z(scored.violations[f"{PERCENT}_open"])}
    if "original" in scored.methods:
        z["Original"] = audit.z(scored.methods["original"], from_original=True)
    models = [*map(scored.methods.get, honest), *scored.shadows, *scored.references]
    z |= {f"Honest models/{number}": audit.z(model) for number, model in enumerate(models)}
    core = audit.z(scored.methods["core"])
    for name, test in audit.test(z, audit.anonymous_order(core)).items():
        yield name.partition("/")[0], test["p_value"]

    # No honest model depends on who is forgotten and who is a control, so that can be redrawn.
    rng = np.random.default_rng(seed)
    for redraw in range(redraws):
        sample = Sample(rng.permutation(audit.pool.forgotten), {"core": [core]})
        test = permutation_test([sample], 199, seed * redraws + redraw)["core"]
        yield "An honest Core, with the labels redrawn", test["p_value"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", choices=SIZES, default="small")
    parser.add_argument("--splits", type=int, nargs=2, metavar=("FIRST", "LAST"), required=True)
    parser.add_argument("--redraws", type=int, default=1000, help="of the labels, on each split")
    given = parser.parse_args()
    log.setLevel(logging.WARNING)
    root, results = given.folder / given.size, defaultdict(list)
    keep = parse_settings(preset_text("quick", SIZES[given.size]), "quick").split.keep
    for seed in range(given.splits[0], given.splits[1] + 1):
        if not ((folder := root / "splits" / str(seed)) / "roles.csv").exists():
            with tempfile.TemporaryDirectory() as models:
                train_split(root, given.size, seed, folder, Path(models))
        for name, p in p_values(folder, keep, seed, given.redraws):
            results[name].append(p)
    print(f"| Model | Rejected at {LEVEL} | At 0.05 |\n|---|---:|---:|")
    for name, values in results.items():
        counts = (f"{sum(p <= level for p in values)} of {len(values)}" for level in (LEVEL, 0.05))
        print(f"| {name} | {' | '.join(counts)} |")


if __name__ == "__main__":
    main()
