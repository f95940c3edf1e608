"""Switchable unlearning for re-identification."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mome.audit.mia.observed import Observed as Observed
    from mome.base.version import __version__ as __version__
    from mome.baselines.task import Unlearning as Unlearning
    from mome.config.recipe import Recipe as Recipe
    from mome.report.compare import results as results
    from mome.service.releases import releases as releases
    from mome.service.serve.calibration import calibrate as calibrate
    from mome.service.serve.loading import load as load
    from mome.service.serve.pruning import prune as prune
    from mome.service.serve.search import search as search
    from mome.service.verify.verify import verify as verify
    from mome.study.checkup import check as check
    from mome.switch.attach import attach as attach
    from mome.train.objective import Step as Step

# Resolved on first use: the engines, the audits and a job with nothing to do never import torch.
EXPORTS = {
    "__version__": "mome.base.version",
    "Observed": "mome.audit.mia.observed",
    "Recipe": "mome.config.recipe",
    "Step": "mome.train.objective",
    "Unlearning": "mome.baselines.task",
    "attach": "mome.switch.attach",
    "calibrate": "mome.service.serve.calibration",
    "check": "mome.study.checkup",
    "load": "mome.service.serve.loading",
    "prune": "mome.service.serve.pruning",
    "releases": "mome.service.releases",
    "results": "mome.report.compare",
    "search": "mome.service.serve.search",
    "verify": "mome.service.verify.verify",
}
__all__ = [name for name in EXPORTS if not name.startswith("_")]


def __getattr__(name: str) -> Any:
    if name in EXPORTS:
        return getattr(import_module(EXPORTS[name]), name)
    if name == "head":
        return import_module("mome.head")
    raise AttributeError(f"module 'mome' has no attribute {name!r}")
