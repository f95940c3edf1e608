"""The variants that a study asks for, each as the settings that it overrides.

`meta.each` and `meta.map` in `dvc.yaml` name these families.
"""

from mome.base.files import Json
from mome.config.repeats import core_rows
from mome.config.schema import Settings
from mome.config.variants import baseline_runs
from mome.engine.variants import Variants

_LOW_RATE = 0.1  # of Core's, for a retrofit
_RETROFIT_LENGTH = 0.25  # the paper's 30 epochs of 120

_ONE_CORE: Json = {"core_sweep": {}}  # a variant's Core is no point of the sweep

_ABLATIONS: dict[str, Json] = {
    "no_isolation": {"cotrain.no_isolation": True},
    "no_step2": {"cotrain.batches": 0},
    "frozen_backbone": {"core.recipe.frozen": "backbone"},
    "gamma_only": {"cotrain.affines": ["weight"], "cotrain.rank": 0},
    "beta_only": {"cotrain.affines": ["bias"], "cotrain.rank": 0},
    "shared_statistics": {"cotrain.shared_statistics": True},
    "shared_stream": {"cotrain.shared_stream": True},
}


def variants_of(settings: Settings) -> Variants:
    experiments, teachers = settings.experiments, settings.teachers.seeds
    recipes: dict[str, Json] = {
        "no_teacher": {"core.distill.weight": 0.0},
        "one_teacher": {"teachers.seeds": teachers[:1], "experiments.references": False},
    }
    protocols = [name for name in experiments.chosen("recipe") if name not in recipes]

    def chosen(experiment: str, variants: dict[str, Json]) -> dict[str, Json]:
        names = (name for name in experiments.chosen(experiment) if name in variants)
        return {name: variants[name] | _ONE_CORE for name in names}

    def plain(names: list) -> dict[str, Json]:
        return {str(name): {} for name in names}

    repeats, (_, *cores) = settings.repeats, core_rows(settings.core_sweep).items()
    return {
        "originals": {
            str(seed): {"original.seed": seed, "repeats.original": []} for seed in repeats.original
        },
        "matched": plain(repeats.retrain_matched),
        "cotrainings": plain(repeats.full_cotrained),
        "consolidations": plain(repeats.full),
        "cores": {key: row.swept | _ONE_CORE for key, row in cores},
        "core_seeds": plain(repeats.core_sweep),
        "baselines": {
            key: {"baselines": {row.method: row.settings}}
            for key, row in baseline_runs(settings.baselines).items()
        },
        "ablation": chosen("ablation", _ABLATIONS),
        "recipe": chosen("recipe", recipes),
        "post_hoc": chosen("post_hoc", _retrofits(settings)),
        "protocols": plain([*protocols, *experiments.chosen("skew")]),
        "teachers": plain(teachers),
        "references": plain(settings.references.seeds),
        "shadows": plain(settings.shadows.seeds),
        "violations": plain(settings.violations.percents),
        "retrains": plain([settings.split.seeds[0], *settings.references.seeds]),
        "teachers_as_references": plain(teachers if experiments.references else []),
        "redrawn": plain(settings.shadows.redrawn),
    }


def _retrofits(settings: Settings) -> dict[str, Json]:
    recipe = settings.core.recipe
    length = "steps" if recipe.steps else "epochs"
    short = {f"core.recipe.{length}": max(1, round(_RETROFIT_LENGTH * getattr(recipe, length)))}
    slow = {**short, "core.recipe.lr": _LOW_RATE * recipe.lr}
    return {
        "naive": {**slow, "cotrain.no_isolation": True},
        "frozen": {**slow, "core.recipe.frozen": "everything"},
        "low_rate": slow,
        "restart": short,
    }
