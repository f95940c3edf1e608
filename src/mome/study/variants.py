"""The table of variants: the paper's models again, with a setting, a seed or the data changed.

A stage of `dvc.yaml` that has `meta.variants` runs the rows that name it. Each row gives one job
for every combination of the lists in its `each`, so it has none unless the settings ask for them.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from mome.base.files import Json
from mome.config.repeats import core_rows
from mome.config.schema import Settings
from mome.config.variants import baseline_runs

Lists = Mapping[str, Mapping[str, Json]]
"""The lists that `each` can name. Each member has a name, and the settings that it overrides."""


@dataclass(frozen=True)
class Variant:
    """One row of the table. Its text may use `{split}` and the axes of `each` as blanks."""

    stage: str
    """The name of its jobs, of their logs and of their Snakemake rule."""
    run_by: str
    """The `meta.variants` of the stage that runs it under DVC, and in whose folder it writes."""
    like: str | None = None
    """The stage whose script, inputs, settings and outputs it copies; by default, `run_by`'s."""
    each: Mapping[str, str] = field(default_factory=dict)
    """The list for each of its axes. An axis that is called `seed` gives the job's seed."""
    scored_as: Sequence[str] = ()
    """The name of each output's scores, or several names with spaces between them."""
    only_with: Sequence[str] = ()
    """The optional parts that it belongs to, besides that of the stage which it copies."""
    first_split_only: bool = False
    repeats_another: bool = False
    """Whether another row trains the very same model, so that this row has no jobs."""
    overrides: Json = field(default_factory=dict)
    """The settings that all of its jobs change."""
    script: str | None = None
    params: Sequence[str] | None = None
    inputs: Sequence[str] | None = None
    """Each is the name of an input of the stage that runs it, or a path that has a blank."""
    outputs: Sequence[str] | None = None
    """By default, they are those of `like`, in a folder that is named after the stage and axes."""
    meta: Json = field(default_factory=dict)


_MODEL_PARAMS = ("device", "precision", "threads", "model", "train", "core")
_PROTOCOL_RETAIN = "protocols/split/{protocol}/retain.pack"


def variant_table(settings: Settings, parts: Collection[str]) -> list[Variant]:
    """Return every row. The tables list a method's repeats in this order."""
    core, retrain = settings.core.recipe, settings.references.recipe
    matched = {"references.recipe.steps": core.steps, "references.recipe.epochs": core.epochs}
    as_long = "matched" in parts and (core.steps, core.epochs) == (retrain.steps, retrain.epochs)
    # fmt: off
    return [
        # The plain retrains.
        Variant("references", "references", each={"seed": "references"},
                outputs=["{seed}.safetensors"], scored_as=["references/{seed}"]),
        Variant("references_retrain", "references", outputs=["retrain.safetensors"],
                scored_as=["methods/retrain" + " methods/retrain_matched" * as_long]),
        Variant("references_matched", "references", overrides=matched, only_with=["matched"],
                outputs=["retrain_matched.safetensors"], scored_as=["methods/retrain_matched"],
                repeats_another=as_long),

        # Core at the other values that its settings list, and each method under further seeds.
        Variant("core_sweep", "retained", "core", {"row": "cores"}, ["methods/{row}"], ["sweep"]),
        Variant("repeat_sweep", "retained", "core", {"row": "cores", "seed": "core_seeds"},
                ["methods/{row}__seed_{seed}"], ["sweep", "repeats"]),
        Variant("repeat_original", "sensitive", "original", {"seed": "originals"},
                ["methods/original__seed_{seed}"], ["repeats"]),
        Variant("repeat_matched", "retained", "references", {"seed": "matched"},
                ["methods/retrain_matched__seed_{seed}"], ["matched", "repeats"], overrides=matched,
                outputs=["repeat_matched/{seed}.safetensors"]),
        Variant("repeat_cotrain", "sensitive", "cotrain", {"seed": "cotrainings"},
                ["", "methods/full_cotrained__seed_{seed}"], ["repeats"]),
        Variant("repeat_consolidate", "sensitive", "consolidate", {"seed": "consolidations"},
                ["methods/full__seed_{seed}"], ["repeats"]),

        # Shadows for class deletion, each of which deletes classes that it draws itself.
        Variant("redrawn", "sensitive", "shadows", {"seed": "redrawn"}, ["redrawn/{seed}"],
                script="stages/redrawn.py", inputs=["full.pack", "pretrained"],
                params=[*_MODEL_PARAMS, "teachers", "split.fraction", "split.keep",
                        "split.controls", "split.validation"],
                meta={"shared": True, "trains": {"redrawn": "split"}}),

        # Co-training with one part changed, Core with fewer teachers, and co-training that starts
        # from Original.
        Variant("ablation", "sensitive", "cotrain", {"variant": "ablation"},
                _pair("ablation/{variant}"), ["ablation"], first_split_only=True),
        Variant("recipe", "retained", "core", {"variant": "recipe"},
                ["experiments/recipe/{variant}/core"], ["recipe"], first_split_only=True),
        Variant("post_hoc", "sensitive", "cotrain", {"variant": "post_hoc"},
                _pair("post_hoc/{variant}"), ["post_hoc"], first_split_only=True,
                script="stages/post_hoc.py", inputs=["retain.pack", "full.pack", "original"],
                params=[*_MODEL_PARAMS, "cotrain"],
                meta={"trains": {"plain": "core.recipe", "payload": "core.recipe"}}),

        # The skewed and the unthinned retain sets, and the models that train on each.
        Variant("protocols", "sensitive", None, {"protocol": "protocols"}, first_split_only=True,
                script="stages/protocols.py", inputs=["roles.csv", "full.pack"],
                params=["split.keep", "experiments.skew_identities"],
                outputs=["protocols/split/{protocol}/roles.csv", _PROTOCOL_RETAIN]),
        Variant("protocol_teachers", "sensitive", "teachers",
                {"protocol": "protocols", "seed": "teachers"}, first_split_only=True,
                inputs=[_PROTOCOL_RETAIN, "pretrained"],
                outputs=["protocols/teachers/{protocol}/{seed}.safetensors"]),
        Variant("protocol_references", "sensitive", "references",
                {"protocol": "protocols", "seed": "retrains"},
                ["experiments/protocol_references/{protocol}/{seed}"], first_split_only=True,
                inputs=[_PROTOCOL_RETAIN, "pretrained"],
                outputs=["protocols/references/{protocol}/{seed}.safetensors"]),
        Variant("protocol_cotrain", "sensitive", "cotrain", {"protocol": "protocols"},
                _pair("protocol_cotrain/{protocol}"), first_split_only=True,
                inputs=[_PROTOCOL_RETAIN, "full.pack", "pretrained",
                        "protocols/teachers/{protocol}"],
                meta={"only_with": None}),  # The unthinned Core needs no Step 2.
    ]
    # fmt: on


def _pair(experiment: str) -> list[str]:
    return [f"experiments/{experiment}/core", f"experiments/{experiment}/full"]


_NO_SWEEP: Json = {"core_sweep": {}}  # a variant's Core need not be a point of the study's sweep

_ABLATIONS: dict[str, Json] = {
    "no_isolation": {"cotrain.no_isolation": True},
    "no_step2": {"cotrain.batches": 0},
    "frozen_backbone": {"core.recipe.frozen": "backbone"},
    "gamma_only": {"cotrain.affines": ["weight"], "cotrain.rank": 0},
    "beta_only": {"cotrain.affines": ["bias"], "cotrain.rank": 0},
    "shared_statistics": {"cotrain.shared_statistics": True},
    "shared_stream": {"cotrain.shared_stream": True},
}

_RETROFIT_LR = 0.1  # as a share of Core's learning rate
_RETROFIT_LENGTH = 0.25  # as a share of Core's length: the paper's 30 epochs of 120


def lists_of(settings: Settings, parts: Collection[str]) -> Lists:
    """Return the lists that `each` can name, in the table above and in `dvc.yaml`."""
    experiments, teachers, repeats = settings.experiments, settings.teachers.seeds, settings.repeats

    def with_teachers(seeds: list[int]) -> Json:
        return {"teachers.seeds": seeds, "experiments": {}}  # Some experiments need more teachers.

    recipes: dict[str, Json] = {
        "no_teacher": {"core.distill.weight": 0.0, **with_teachers([])},
        "one_teacher": with_teachers(teachers[:1]),
    }
    protocols = [
        name
        for experiment in ("recipe", "skew")
        for name in experiments.chosen(experiment)
        if experiment in parts and name not in recipes
    ]
    _, *other_cores = core_rows(settings.core_sweep).items()

    def chosen(experiment: str, variants: dict[str, Json]) -> dict[str, Json]:
        names = (name for name in experiments.chosen(experiment) if name in variants)
        return {name: variants[name] | _NO_SWEEP for name in names}

    def unchanged(names: Iterable[object]) -> dict[str, Json]:
        return {str(name): {} for name in names}

    return {
        "teachers": unchanged(teachers),
        "references": unchanged(settings.references.seeds),
        "shadows": unchanged(settings.shadows.seeds),
        "redrawn": unchanged(settings.shadows.redrawn),
        "violations": unchanged(settings.violations.percents),
        "baselines": {
            key: {"baselines": {row.method: row.settings}}
            for key, row in baseline_runs(settings.baselines).items()
        },
        "cores": {key: row.swept | _NO_SWEEP for key, row in other_cores},
        "core_seeds": unchanged(repeats.core_sweep),
        "originals": {
            str(seed): {"original.seed": seed, "repeats.original": []} for seed in repeats.original
        },
        "matched": unchanged(repeats.retrain_matched),
        "cotrainings": unchanged(repeats.full_cotrained),
        "consolidations": unchanged(repeats.full),
        "ablation": chosen("ablation", _ABLATIONS),
        "recipe": chosen("recipe", recipes),
        "post_hoc": chosen("post_hoc", _retrofits(settings)),
        "protocols": unchanged(protocols),
        "retrains": unchanged([settings.split.seeds[0], *settings.references.seeds]),
        "teachers_as_references": unchanged(teachers if "references" in parts else []),
    }


def _retrofits(settings: Settings) -> dict[str, Json]:
    recipe = settings.core.recipe
    length = "steps" if recipe.steps else "epochs"
    short = {f"core.recipe.{length}": max(1, round(_RETROFIT_LENGTH * getattr(recipe, length)))}
    slow = {**short, "core.recipe.lr": _RETROFIT_LR * recipe.lr}
    return {
        "naive": {**slow, "cotrain.no_isolation": True},
        "frozen": {**slow, "core.recipe.frozen": "everything"},
        "low_rate": slow,
        "restart": short,
    }
