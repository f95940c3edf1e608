"""How often each audit objects, over many splits of a small study, and on simulated embeddings.

    python benchmarks/audits.py FOLDER [--splits FIRST LAST] [--simulations N]

The study is `quick` with `SMALL`'s model and lengths, trained in this process in fp32. Each split's
scores are kept in FOLDER, so a later run reads them again.
"""

import argparse
import logging
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import numpy as np

from mome.audit.embedding import permutation_test, z_scores
from mome.audit.embedding_audit import audit_split, z_of
from mome.audit.mia.attacks import ATTACKS
from mome.audit.mia.membership import audit_membership
from mome.audit.pool import AuditPool, pool_of
from mome.audit.rank import audit_ranks
from mome.audit.rules import LEVEL, rank_objects
from mome.audit.scores import SplitScores
from mome.base.files import write_json
from mome.base.formats import parse_json
from mome.base.progress import log
from mome.baselines.methods import bind, run_baseline
from mome.certify.violation import drop_class_weights
from mome.config.audits import Audit
from mome.datasets.manifest import identities_of, with_role
from mome.datasets.pack import Pack, pack_files
from mome.datasets.splits.planted import planted_images
from mome.datasets.splits.roles import FULL
from mome.measure.relearning import relearn
from mome.measure.score import score_files
from mome.numerics.runtime import Runtime
from mome.study import scaffold
from mome.study.check import roles_of
from mome.study.study import Study
from mome.train.run import Setup, core_run, plain_run

SMALL = [
    "precision=fp32",
    "data.generated.test_identities=32",
    "model.transreid.stride=8",
    "model.transreid.parts=0",
    "teachers.seeds=[1001]",
    "references.seeds=[2001, 2002, 2003]",
    "shadows.seeds=[3001, 3002, 3003]",
    "teachers.recipe.steps=150",
    "references.recipe.steps=150",
    "core.recipe.steps=300",
    "original.recipe.steps=1000",
    "baselines.neggrad_plus.epochs=10",
    "attacks.draws=200",
    "audit={permutations: 1999, request_sizes: [], draws: 99}",
]
BASELINES = ("zero_rows", "neggrad_plus", "bad_teacher")
SCORES = get_args(Audit.model_fields["score"].annotation)
REDRAWS = 100  # of who is forgotten and who a control, on which no honest model depends

Readings = Iterator[tuple[str, str, float]]
"""A row, a column, and one reading."""


def train_split(study: Study, pack: Pack, seed: int, folder: Path, models: Path) -> None:
    own, roles, runtime = study.settings, roles_of(study, seed), Runtime("cpu", "fp32", 1)
    setup = Setup(own.model, own.train, runtime)
    retain, full = (pack.subset(with_role(roles, *some)) for some in (["retain"], FULL))
    teachers = [models / str(one) for one in own.teachers.seeds]
    for one, file in zip(own.teachers.seeds, teachers, strict=True):
        plain_run(retain, setup, own.teachers.recipe, one).train().save(file)
    runs = {
        "methods/original": plain_run(full, setup, own.original.recipe, own.original.seed),
        "methods/retrain": plain_run(retain, setup, own.references.recipe, seed),
        "methods/core": core_run(retain, setup, own.core, teachers, seed),
    }
    for one in own.references.seeds:
        runs[f"references/{one}"] = plain_run(retain, setup, own.references.recipe, one)
    for one in own.shadows.seeds:
        runs[f"shadows/{one}"] = core_run(retain, setup, own.core, teachers, one)
    for name, run in runs.items():
        run.train().save(models / name)
    for percent in own.violations.percents:
        planted = pack.subset(planted_images(roles, percent, own.split.keep, seed))
        run = core_run(planted, setup, own.core, teachers, seed).train()
        run.save(models / f"violations/{percent}_open")
        drop_class_weights(run.network, set(identities_of(retain.images)))
        run.save(models / f"violations/{percent}_hidden")
    for name in BASELINES:
        method, original = bind(name, own.baselines[name], study.root), models / "methods/original"
        output = models / "baselines" / name
        run_baseline(output, method, original, full, roles, own.train, runtime, seed)

    taught = {}
    for file in sorted(models.glob("*/*")):
        name = file.relative_to(models).as_posix()
        score_files(folder / f"{name}.safetensors", [file], pack, roles, runtime)
        if file.parent.name in ("methods", "baselines", "references"):
            taught[name if file.stem.isdigit() else file.stem] = [file]
    relearnt = relearn(taught, pack, roles, own.relearning, own.train, runtime, seed)
    write_json(folder / "relearning.json", relearnt)


def audited(study: Study, seed: int, folder: Path) -> Readings:
    own, scored = study.settings, SplitScores.open(sorted(folder.glob("*/*.safetensors")))
    rows = [*scored.methods]
    scored.methods["full"] = scored.methods["original"]  # which it equals, near enough
    relearnt = parse_json(folder / "relearning.json")
    audit = audit_split(
        scored, own.audit, seed, drawn=True, attacks=own.attacks, relearnt=relearnt
    )[0]
    attacks, ranks = audit_membership(scored, own.attacks)["measured"], audit_ranks(scored)
    for name in rows:
        verdict, measured = audit["verdicts"][name], audit["measured"][name]
        yield name, "any verdict", verdict not in ("no trace", "unknown")
        yield name, "relearning", measured["relearn_p"] <= LEVEL
        yield from ((name, key, attacks[name][key]) for key in ("auc_rmia", "auc_embedding"))
        yield name, "relearn_lead", measured["relearn_lead"]
    yield (
        "original",
        "Forgetting-Rank",
        rank_objects(ranks["against_shadows"]["original"], ranks["honest"]),
    )
    for one in audit["violations"]:
        name = (
            f"{one['percent']}_{'hidden' if one['hidden'] else 'open'}" if one["kept"] else "core"
        )
        yield name, "attacks", any(one["audits"][attack]["detects"] for attack in ATTACKS)
        yield name, "Forgetting-Rank", one["audits"]["rank"]["detects"]

    pool, rng = pool_of(scored), np.random.default_rng(seed)
    coarse = Audit(permutations=199)
    for score in SCORES:
        targets = {name: scored.methods[name] for name in rows} | scored.violations
        z = z_of(pool, targets, scored.shadows, score)
        for name, own_z in z.items():
            yield name, f"{score} score", _rejects(own_z, pool.forgotten, own.audit)
        for shadow in scored.shadows:
            others = [one for one in (targets["core"], *scored.shadows) if one is not shadow]
            own_z = z_of(pool, {"shadow": shadow}, others, score)["shadow"]
            yield "shadows", f"{score} score", _rejects(own_z, pool.forgotten, own.audit)
        for draw in range(REDRAWS):
            labels, settings = (
                rng.permutation(pool.forgotten),
                coarse.model_copy(update={"seed": draw}),
            )
            yield "core, redrawn", f"{score} score", _rejects(z["core"], labels, settings)


def _rejects(z: np.ndarray, forgotten: np.ndarray, settings: Audit) -> bool:
    return permutation_test(z, forgotten, settings)["p_value"] <= LEVEL


def simulated(seed: int) -> Readings:
    """Gaussian people of uneven difficulty. A violator shrinks 5 of the 40 forgotten by a fifth."""
    rng, identity = np.random.default_rng(seed), np.arange(140).repeat(5).astype(str)
    pool, kept = AuditPool.of(identity, identity[:200]), np.arange(700) < 25
    centres, hardness = (
        rng.normal(size=(140, 32)).repeat(5, 0),
        rng.uniform(0.7, 1.3, 140).repeat(5),
    )
    shared = rng.normal(size=(700, 32))
    for people, spread in (("easy", 0.4), ("hard", 1.2)):
        noises = [spread * (shared + 0.4 * rng.normal(size=shared.shape)) for _ in range(5)]
        noises.append(noises[-1] * np.where(kept, 0.8, 1)[:, None])
        models = [centres + hardness[:, None] * noise for noise in noises]
        for score in SCORES:
            *shadows, honest, violator = (pool.scores(one, identity, score) for one in models)
            for name, own in (("honest", honest), ("violator", violator)):
                rejects = _rejects(z_scores(own, shadows), pool.forgotten, Audit(permutations=399))
                yield f"{people} people, {name}", f"{score} score", rejects


def print_table(readings: list[tuple[str, str, float]]) -> None:
    """A count for what is true or false, and else a mean."""
    cells = defaultdict(list)
    for row, column, value in readings:
        cells[row, column].append(value)
    rows, columns = (list(dict.fromkeys(side)) for side in zip(*cells, strict=True))

    def cell(values: list[float]) -> str:
        if values and isinstance(values[0], bool | np.bool_):
            return f"{sum(values)} of {len(values)}"
        return f"{statistics.fmean(values):.3f}" if values else ""

    print(f"| Model | {' | '.join(columns)} |\n|---|{'---:|' * len(columns)}")
    for row in rows:
        print(f"| {row} | {' | '.join(cell(cells[row, column]) for column in columns)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--splits", type=int, nargs=2, metavar=("FIRST", "LAST"))
    parser.add_argument("--simulations", type=int, default=0)
    given = parser.parse_args()
    log.setLevel(logging.WARNING)
    if given.simulations:
        print_table([one for seed in range(given.simulations) for one in simulated(seed)])
    if not given.splits:
        return
    if not (given.folder / "params.yaml").exists():
        scaffold.init(given.folder, "quick", SMALL)
    study, readings = Study(given.folder), []
    if not (packed := study.root / "images.pack").exists():
        size = study.settings.data.height, study.settings.data.width
        pack_files(packed, study.image_root, study.manifest, size)
    for seed in range(given.splits[0], given.splits[1] + 1):
        if not ((folder := study.root / "splits" / str(seed)) / "relearning.json").exists():
            with tempfile.TemporaryDirectory() as models:
                train_split(study, Pack.open(packed), seed, folder, Path(models))
        readings += audited(study, seed, folder)
    print_table(readings)


if __name__ == "__main__":
    main()
