"""A study: a folder with a `params.yaml`, and what each of its jobs is a function of."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

import mome
from mome.base.errors import InputError, Problems
from mome.base.files import Json, canonical_json, digest_json, expand_home, read_text
from mome.base.progress import collect_warnings
from mome.config.params import load_settings, uncovered
from mome.config.schema import Settings
from mome.config.values import overridden, parse_yaml
from mome.config.variants import FUNCTION
from mome.engine import custom
from mome.engine.cluster.launch import ON_CLUSTER, launcher_of
from mome.engine.cluster.machines import Machine, recorded_machines
from mome.engine.project import Project
from mome.engine.source import Code
from mome.engine.spec import JobSpec
from mome.engine.store import StoreEntry
from mome.engine.templates import value_of
from mome.models.hub import weight_files
from mome.numerics.arithmetic import PORTABLE
from mome.service.forgetting import Forgetting, forgetting_of, ledger_of, require_undrawn
from mome.service.kept_releases import FOLDER as KEPT
from mome.service.kept_releases import LATEST
from mome.service.ledger import Ledger
from mome.study.graph import StudyGraph
from mome.study.job import RUNNER, RUNTIME
from mome.study.narrowing import definition
from mome.study.provenance import data_behind
from mome.study.variants import variants_of
from mome.study.version_stamp import require_current_version

if TYPE_CHECKING:
    from mome.datasets.manifest import ImageRecord
    from mome.datasets.scan import ScanResult

CODE_SOURCES = ("method", "attack")
"""These give a job the study's folder, in which it finds code that its key covers."""

_WEIGHTS = (".bin", ".ckpt", ".pt", ".pth", ".safetensors")
_DAY_0 = "or, if nobody has asked yet, set `split.request: null` and `split.fraction: 0`"


class Study(Project):
    ENTRY, RUNNER = "mome.study.job", RUNNER
    graph: StudyGraph

    def __init__(self, root: Path, *, remote: bool | None = None, read_only: bool = False) -> None:
        """`remote` says that jobs compute on other machines; by default, if there is a launcher.

        Nothing is written for a study that is `read_only`, not even a cache.
        """
        root = root.resolve()
        for name in ("params.yaml", "dvc.yaml"):
            if not (root / name).is_file():
                raise InputError(
                    f"{root} has no {name}. Run this in a study, or make one with `mome init DIR`."
                )
        require_current_version(root)

        def read(name: str) -> Json:
            return parse_yaml(read_text(root / name), name)

        params, self.settings = read("params.yaml"), load_settings(root / "params.yaml")
        self._backbone: list[Path] = []
        if self.settings.model.is_custom:
            file, _ = custom.locate(self.settings.model.backbone, root, "model.backbone")
            self._backbone = [file]
            self.settings = overridden(self.settings, {"model.source_digest": custom.trust(file)})
        stages = definition(root, self.settings.research)
        graph = StudyGraph(stages, params, variants_of(self.settings), read)
        super().__init__(root, params, graph, read_only=read_only)
        self.remote = bool(launcher_of(self.settings)) if remote is None else remote
        self.warnings: list[str] = []  # about the data and the request, which `check` gives
        self._varied: dict[str, tuple[Settings, Json]] = {}

    def path(self, setting: str) -> Path:
        """A path in the settings is relative to the study."""
        return self.home / expand_home(setting)

    @cached_property
    def machine(self) -> Machine:
        return (Machine.any_node if self.remote else Machine.this)(self.settings)

    @property
    def device(self) -> str:
        return self.machine.device

    @property
    def precision(self) -> str:
        return self.machine.precision

    @cached_property
    def image_root(self) -> Path:
        from mome.datasets.layouts.reading import image_root

        data = self.settings.data
        if data.format == "generated" and self.home != self.root:
            # An experiment that draws other people must not draw them over the workspace's.
            same = load_settings(self.home / "params.yaml").data.generated == data.generated
            return image_root(self.home if same else self.root, data)
        return image_root(self.home, data)

    @property
    def lacks_data(self) -> bool:
        """Whether the images are missing, or are yet to be generated or unpacked."""
        from mome.datasets.generator import is_generated

        if (data := self.settings.data).format == "generated":
            return not is_generated(self.image_root, data.generated)
        return not (self.path(data.root).exists() and self.image_root.exists())

    @cached_property
    def ledger(self) -> Ledger:
        return ledger_of(self)

    @cached_property
    def survey(self) -> ScanResult:
        from mome.datasets.scan import scan_images

        require_undrawn(self.ledger)
        if self.read_only and self.lacks_data:
            raise InputError(f"{self.image_root} does not hold the images yet.")
        cache = self.digest_cache("images")
        data, threads = self.settings.data, self.settings.threads
        with collect_warnings(self.warnings):
            return scan_images(self.image_root, data, cache, self.home, self.ledger, threads)

    @property
    def manifest(self) -> list[ImageRecord]:
        if self.survey.problems:
            raise Problems(self.survey.problems)
        return self.survey.images

    @cached_property
    def forgetting(self) -> Forgetting:
        with collect_warnings(self.warnings):
            return forgetting_of(self)

    @cached_property
    def request(self) -> Path | None:
        if (name := self.settings.split.request) is None:
            if self.settings.split.fraction and not (self.settings.research or self.ledger.entries):
                raise InputError(
                    f"split.request is required when research is false. Name the file; {_DAY_0}."
                )
            return None
        if not self.path(name).is_file():
            remedy = "Correct the path"
            if self.settings.research:
                remedy += ", or set it to null to draw identities at random"
            elif self.ledger.entries:
                remedy += ", or set it to null if the ledger holds everyone who has asked"
            else:
                remedy += f"; {_DAY_0}"
            raise InputError(f"split.request: there is no file {self.path(name)}. {remedy}.")
        return self.path(name)

    @cached_property
    def local_pretrained(self) -> Path | None:
        """The file or release that `model.pretrained` names, unless it is null or on the hub."""
        if (name := self.settings.model.pretrained) is None:
            return None
        path = self.path(name)
        inside = (path / file for file in weight_files(self.settings.model.backbone))
        if found := next((file for file in (path, *inside) if file.is_file()), None):
            return found
        kept = path.parent == self.home / KEPT and not name.endswith(_WEIGHTS)
        if kept or (path / "core.safetensors").exists() or path == self.home / LATEST:
            from mome.service.chain import certified_start

            return certified_start(self, path)
        if name.endswith(_WEIGHTS) or not re.fullmatch(r"\w[\w.-]*/[\w.-]+(@[\w./-]+)?", name):
            raise InputError(
                f"model.pretrained: {name} is neither an existing file of weights, a release nor "
                "a repository such as timm/resnet18.a1_in1k. Correct it."
            )
        return None

    @cached_property
    def checkpoint(self) -> Path | None:
        """The file or release that stands in for Original."""
        if (name := self.settings.original.checkpoint) is None:
            return None
        if not self.path(name).exists():
            raise InputError(
                f"original.checkpoint: there is no {self.path(name)}. Correct the path, or set it "
                "to null to train Original."
            )
        return self.path(name)

    @cached_property
    def departures(self) -> list[str]:
        """How this study differs from the preset whose published figures it is set beside."""
        from mome.study.presets import changed_from

        if (preset := self.settings.tables.paper) is None:
            return []
        return changed_from(preset, self.settings)

    @cached_property
    def undeclared(self) -> dict[str, bool]:
        """Settings that came after this study's `dvc.yaml` did, and whether each is in use."""
        declared = {key for stage in self.graph.declared for key in stage.template.params}
        return uncovered(self.settings, declared)

    def code_roots(self, job: JobSpec, imported: Code) -> Iterator[Path | str]:
        """The classes of its settings, its runtime, its method, and a user's own code."""
        if not self.is_managed(job):
            return
        for name in (key.partition(".")[0] for key in job.params):
            if isinstance(section := getattr(self.settings, name, None), BaseModel):
                yield type(section).__module__
        if "device" in job.params:
            yield RUNTIME
        if "mome.models.custom_trunk" in imported.modules:
            yield from self._backbone
        methods = (
            self.settings_for(job).baselines if "method" in job.meta.get("sources", []) else {}
        )
        for name, own in methods.items():
            if FUNCTION in own:
                yield custom.locate(own[FUNCTION], self.root, f"baselines.{name}.{FUNCTION}")[0]
            else:
                yield f"mome.baselines.{name}"
        if "attack" in job.meta.get("sources", []):
            for name, own in sorted(self.settings.attacks.own.items()):
                yield custom.locate(own[FUNCTION], self.root, f"attacks.own.{name}.{FUNCTION}")[0]

    def source(self, name: str) -> Any:
        """What a job that lists this in `meta.sources` is given, from outside the graph."""
        match name:
            case "images":
                return self.image_root, self.manifest
            case "forgetting":
                return self.forgetting.barred, self.forgetting.named is not None
            case "method" | "attack":
                return self.root
            case "version":
                return mome.__version__
            case "preset":
                return self.departures
            case "pretrained":
                return self.local_pretrained
            case "checkpoint" | "request":
                return getattr(self, name)
        raise InputError(f"dvc.yaml: `sources` has no {name}. List a file under `deps` instead.")

    def _source_digest(self, name: str) -> str | None:
        if name == "forgetting":
            return self.forgetting.digest if self.request or self.ledger.entries else None
        if name == "images":
            return self._manifest_digest
        value = self.source(name)
        if name == "pretrained" and value and value.is_dir():
            value /= "certificate.json"  # which fixes the weights; a signature changes nothing
        return self.digest(value) if isinstance(value, Path) else digest_json(value)

    @cached_property
    def _manifest_digest(self) -> str:
        return digest_json(self.manifest)

    def _on(self, machine: Machine | None) -> Study:
        """A view of the study from another kind of machine."""
        if machine is None:
            return self
        view = copy(self)
        view.machine = machine
        return view

    def is_portable(self, job: JobSpec) -> bool:
        """Whether it gives the same bytes on every machine, which then leaves its key."""
        declared = "precision" in job.params and self.is_managed(job)
        return declared and self.settings.precision == PORTABLE

    def _depends_on_hardware(self, job: JobSpec) -> bool:
        return "device" in job.params and not self.is_portable(job)

    def as_seen(self, job: JobSpec) -> JobSpec:
        seen = super().as_seen(job)
        if not self.is_portable(job):
            return seen
        return replace(seen, meta={k: v for k, v in seen.meta.items() if k != "threads"})

    def environment(self, job: JobSpec, on: Machine | None = None) -> Json:
        """Its code, its libraries, its sources and, if it computes with torch, the hardware."""
        sources = [name for name in job.meta.get("sources", []) if name not in CODE_SOURCES]
        found = super().environment(job)
        if self.is_portable(job) and "images" not in sources:  # which libraries decode
            ours = self._libraries().versions(self.code_of(job).ours)
            found["libraries"] = {n: v for n, v in found["libraries"].items() if n not in ours}
        return {
            **found,
            "hardware": (on or self.machine).hardware if self._depends_on_hardware(job) else None,
            "sources": {name: self._source_digest(name) for name in sources},
        }

    def key_parts(self, job: JobSpec, on: Machine | None = None) -> Json:
        return Project.key_parts(self._on(on), job)

    surroundings, ingredients = environment, key_parts  # their names in release 0.2.0

    def data_behind(self, path: Path) -> list[str] | None:
        return data_behind(path)

    def _settings_and_values(self, job: JobSpec) -> tuple[Settings, Json]:
        if (key := canonical_json(job.overrides)) not in self._varied:
            settings = overridden(self.settings, job.overrides)
            self._varied[key] = settings, self.params | settings.model_dump()
        return self._varied[key]

    def settings_for(self, job: JobSpec) -> Settings:
        """The study's settings, as the job's variant changes them."""
        return self._settings_and_values(job)[0]

    def settings_of(self, job: JobSpec, on: Machine | None = None) -> Json:
        """Those of `params_of` that shape its outputs."""
        if not self.is_portable(job):
            return self.params_of(job, on)
        declared = self.params_of(job, Machine.any_node(self.settings))
        return {key: own for key, own in declared.items() if key not in ("device", "threads")}

    def params_of(self, job: JobSpec, on: Machine | None = None) -> Json:
        """Its declared settings with their defaults; with `device`, `auto` is as it is here."""
        values = self._settings_and_values(job)[1]
        if "device" in job.params or (
            "precision" in job.params and RUNNER in self.code_of(job).modules  # as in 0.2.0
        ):
            machine = on or self.machine
            values = values | {"device": machine.device, "precision": machine.precision}
        return {key: value_of(key, values, job.stage) for key in job.params}

    def entry(self, job: JobSpec, on: Machine | None = None) -> StoreEntry:
        return Project.entry(self._on(on), job)

    def entries(self, job: JobSpec) -> list[StoreEntry]:
        """Where its outputs may be: a cluster's job can have run on any kind of node."""
        on_cluster = self.remote or ON_CLUSTER in os.environ
        varies = on_cluster and self._depends_on_hardware(job)
        return self.anywhere(job) if varies else [self.entry(job)]

    def anywhere(self, job: JobSpec) -> list[StoreEntry]:
        """What each kind of machine has built of it; the one last used comes first."""
        entries = (
            self.entry(job, machine) for machine in recorded_machines(self.home, self.settings)
        )
        built = (entry for entry in entries if entry.folder.is_dir())
        return sorted(built, key=lambda entry: -entry.folder.stat().st_mtime_ns)
