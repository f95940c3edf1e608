"""Where each module and name of an earlier release is now. The old ones still import."""

from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

MOVED = {
    # A package's modules go where it does, unless they are listed.
    "data": "datasets",
    "erase": "study.purge",
    "pipeline": "study",
    "checkpoints": "engine.checkpoints",
    "custom": "engine.custom",
    "digest_cache": "base.digest_cache",
    "distances": "measure.distances",
    "environment": "cluster.environment",
    "errors": "base.errors",
    "files": "base.files",
    "formats": "base.formats",
    "progress": "base.progress",
    "score": "measure.score",
    "source": "engine.source",
    "transfer": "numerics.transfer",
    "certify.channels": "audit.channels",
    "data.augment": "train.augment",
    "data.feasibility": "deletion.feasibility",
    "data.holdout": "deletion.holdout",
    "data.ledger": "deletion.ledger",
    "data.own": "datasets.tables",
    "data.planted": "deletion.planted",
    "data.protocols": "deletion.protocols",
    "data.request": "deletion.request",
    "data.sampler": "train.sampler",
    "data.scan": "deletion.scan",
    "data.split": "deletion.split",
    "erase.purge": "study.purge.removal",
    "erase.strays": "study.purge.user_files",
    "pipeline.doubts": "study.ambiguities",
    "pipeline.families": "study.variants",
    "pipeline.gpus": "cluster.gpus",
    "pipeline.graph": "engine.graph",
    "pipeline.job": "study.runner",
    "pipeline.launch": "cluster.launch",
    "pipeline.machines": "cluster.machines",
    "pipeline.requeue": "cluster.requeue",
    "pipeline.store": "engine.store",
    "release.measure": "measure.retrieval",
    "train.allocator": "numerics.allocator",
    "train.runtime": "numerics.runtime",
    "train.streams": "numerics.streams",
    # Names that are not where their module went, or have changed.
    "custom.trust_backbone": "release.embedder.trust_backbone",
    "data.own.ROLES": "datasets.roles.ROLES",
    "data.own.identity_folders": "datasets.folders.identity_folders",
    "data.own.read_folders": "datasets.folders.read_folders",
    "data.sampler.Dealer": "numerics.streams.BatchOrder",
    "data.veri.CAMERAS": "datasets.viewpoints.CAMERAS",
    "data.veri.VIEWPOINTS": "datasets.viewpoints.VIEWPOINTS",
    "data.veri.add_viewpoints": "datasets.viewpoints.add_viewpoints",
    "data.walk.is_stray": "datasets.walk.is_litter",
    "pipeline.doubts.doubts": "study.ambiguities.ambiguities",
    "pipeline.graph.Graph": "study.graph.StudyGraph",
    "pipeline.graph.KINDS": "study.graph.KINDS",
    "pipeline.store.data_behind": "study.provenance.data_behind",
    "pipeline.forgetting.record_release": "study.recording.record_release",
}
"""Below `mome`."""

_unpatched: dict[tuple[ModuleType, str], Any] = {}


def home_of(name: str) -> str:
    """Today's dotted name for a module, or for something in one."""
    parts = name.split(".")[1:]
    for length in range(len(parts), 0, -1):
        if new := MOVED.get(".".join(parts[:length])):
            return ".".join(["mome", new, *parts[length:]])
    return name


class _Forwarding(ModuleType):
    """A module's old name. Reading or setting an attribute reaches wherever that is now."""

    def _home(self, name: str) -> tuple[ModuleType, str]:
        if name.startswith("__"):
            return import_module(home_of(self.__name__)), name
        module, _, own = home_of(f"{self.__name__}.{name}").rpartition(".")
        return import_module(module), own

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            moved = (key.removeprefix(f"{self.__name__[5:]}.") for key in MOVED)
            own = {*vars(import_module(home_of(self.__name__))), *moved}
            return sorted(one for one in own if one[0] != "_" and hasattr(self, one))
        if find_spec(f"{self.__name__}.{name}"):
            return import_module(f"{self.__name__}.{name}")
        return getattr(*self._home(name))

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("__") or isinstance(value, _Forwarding):
            super().__setattr__(name, value)
        else:
            if hasattr(self, name):
                _unpatched.setdefault(self._home(name), getattr(self, name))
            setattr(*self._home(name), value)

    def __delattr__(self, name: str) -> None:
        """How a patch is undone when the name is not in the module's own `__dict__`."""
        if (home := self._home(name)) in _unpatched:
            setattr(*home, _unpatched.pop(home))
        else:
            delattr(*home)


class _Loader(Loader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        module = _Forwarding(spec.name)
        if spec.submodule_search_locations is not None:
            module.__path__ = []  # with its home's, Python would load each module there again
        return module

    def exec_module(self, module: ModuleType) -> None:
        import_module(home_of(module.__name__))


def find_spec(name: str) -> ModuleSpec | None:
    path = Path(__file__).parents[1].joinpath(*home_of(name).split("."))
    if home_of(name) == name or not (path.is_dir() or path.with_suffix(".py").is_file()):
        return None
    return ModuleSpec(name, _Loader(), is_package=path.is_dir())
