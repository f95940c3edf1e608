"""Attacks the models of one split, scoring and resampling each model only once."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from mome.audit.mia.attacks import ATTACKS, Floats, attack
from mome.audit.mia.observed import Attack, Observed
from mome.audit.mia.roc import IdentityBootstrap
from mome.audit.scores import Scores, SplitScores
from mome.base.files import Json
from mome.config.audits import Attacks
from mome.numerics.exact import variance

Sides = tuple[Floats, Floats]
"""These are the scores of the members, and of the non-members."""


def paper_sides(target: Scores, references: Sequence[Scores]) -> dict[str, Sides]:
    """Run the paper's attacks. With one reference U-LiRA would repeat RMIA, so it is left out."""
    members, outsiders = target.with_role("forget"), target.with_role("query")
    return {
        name: (score[members], score[outsiders])
        for name, score in attack(target, references).items()
        if name != "ulira" or len(references) > 1
    }


class Attacker:
    """Runs the paper's attacks, and any `further` ones on the images in `rows`.

    All models share the bootstrap's draws, so the differences between them are paired.
    """

    def __init__(
        self,
        scored: SplitScores,
        settings: Attacks,
        further: Mapping[str, Attack] | None = None,
        rows: NDArray[np.int64] | None = None,
    ) -> None:
        self._scored, self._further = scored, further or {}
        retrain = scored.methods["retrain"]
        members, clusters = retrain.with_role("forget"), retrain.cluster
        self._rows = np.empty(0, int) if rows is None else rows
        self._inside = members[self._rows]

        def bootstrap(*sides: NDArray) -> IdentityBootstrap:
            return IdentityBootstrap(sides[0], sides[1], settings.draws, settings.seed)

        queries = clusters[retrain.with_role("query")]
        self._bootstraps = dict.fromkeys(ATTACKS, bootstrap(clusters[members], queries))
        if further:
            seen = clusters[self._rows]
            self._bootstraps |= dict.fromkeys(
                further, bootstrap(seen[self._inside], seen[~self._inside])
            )
        self._observed: dict[int, Observed] = {}
        self._looseness: dict[bytes, Floats] = {}
        self._sides: dict[int, dict[str, Sides]] = {}
        self._draws: dict[int, dict[str, Floats]] = {}

    def references_for(self, model: Scores) -> list[Scores]:
        """Return the references, without the model itself if it is one of them."""
        return [reference for reference in self._scored.references if reference is not model]

    def _observe(self, model: Scores) -> Observed:
        if id(model) not in self._observed:
            self._observed[id(model)] = Observed(model, self._rows, self._looseness)
        return self._observed[id(model)]

    def sides(self, model: Scores) -> dict[str, Sides]:
        if id(model) not in self._sides:
            references = self.references_for(model)
            sides = self._sides[id(model)] = paper_sides(model, references)
            for name, function in self._further.items():
                score = function(self._observe(model), [*map(self._observe, references)])
                sides[name] = score[self._inside], score[~self._inside]
        return self._sides[id(model)]

    def draws(self, model: Scores) -> dict[str, Floats]:
        """Return each attack's AUC on each draw of the bootstrap."""
        if id(model) not in self._draws:
            sides = self.sides(model).items()
            self._draws[id(model)] = {name: self._bootstraps[name].aucs(*s) for name, s in sides}
        return self._draws[id(model)]

    def mean_draws(self, models: Sequence[Scores]) -> dict[str, Floats]:
        draws = [self.draws(model) for model in models]
        by_attack = {name: [d[name] for d in draws if name in d] for name in draws[0]}
        return {name: sum(aucs[1:], aucs[0]) / len(aucs) for name, aucs in by_attack.items()}

    def people_sds(self, runs: Sequence[Scores]) -> Json:
        """Return the sd over people of these runs' mean AUC, and of its gap to the retrains'."""
        retrains = self.mean_draws([self._scored.methods["retrain"], *self._scored.references])
        return {
            f"{kind}_{name}_people_sd": float(np.sqrt(variance(values, correction=1)))
            for name, aucs in self.mean_draws(runs).items()
            for kind, values in (("auc", aucs), ("gap", aucs - retrains[name]))
        }
