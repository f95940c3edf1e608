"""A study is a folder with a `params.yaml`. This module says what each of its jobs depends on.

The readers of images are imported when they are first used. They load NumPy, whose BLAS must not
start before the runner has set the job's number of threads.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel

import mome
from mome.base import layout
from mome.base.errors import InputError, Problems
from mome.base.files import Json, canonical_json, digest_json, expand_home, read_text
from mome.base.progress import collect_warnings
from mome.config.params import load_settings
from mome.config.schema import Settings
from mome.config.values import overridden, parse_yaml
from mome.config.variants import FUNCTION
from mome.datasets.manifest import ImageRecord
from mome.engine import custom
from mome.engine.cluster.launch import ON_CLUSTER, launcher_of
from mome.engine.cluster.machines import Machine, recorded_machines
from mome.engine.project import Project
from mome.engine.source import Code
from mome.engine.spec import JobSpec
from mome.engine.store import StoreEntry
from mome.engine.templates import value_of
from mome.engine.user_code import (
    OBJECTIVE_SECTIONS,
    method_files,
    objective_file,
    with_objective_digests,
)
from mome.models.hub import weight_files
from mome.numerics.arithmetic import PORTABLE
from mome.study.graph import StudyGraph
from mome.study.job import RUNNER, RUNTIME
from mome.study.narrowing import definition
from mome.study.policy import (
    WEIGHT_SUFFIXES,
    DeletionPolicy,
    Forgetting,
    load_policy,
    names_a_release,
)
from mome.study.presets import changed_from
from mome.study.provenance import data_behind
from mome.study.tables import ONLY_TABLES
from mome.study.version_stamp import require_current_version

if TYPE_CHECKING:
    from mome.datasets.scan import ScanResult

CODE_SOURCES = ("method", "attack")
"""These sources give a job the study's folder, where it finds code that its key covers."""

_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+(@[\w./-]+)?")


class Study(Project):
    ENTRY, RUNNER = "mome.study.job", RUNNER
    graph: StudyGraph

    def __init__(
        self,
        root: Path,
        *,
        remote: bool | None = None,
        read_only: bool = False,
        data_only: bool = False,
    ) -> None:
        """Open a study. One that is `read_only` writes nothing by itself, not even a cache.

        `remote` says that jobs run on other machines. By default they do if there is a launcher.
        `data_only` opens it without its jobs or its code, whichever version wrote those.
        """
        root = root.resolve()
        for name in ("params.yaml", "dvc.yaml")[: 1 if data_only else 2]:
            if not (root / name).is_file():
                raise InputError(
                    f"{root} has no {name}. Run this in a study, or make one with `mome init DIR`.",
                    "not-a-study",
                )
        if not data_only:
            require_current_version(root)

        def read(name: str) -> Json:
            return parse_yaml(read_text(root / name), name)

        params, self.settings = read("params.yaml"), load_settings(root / "params.yaml")
        self._backbone: list[Path] = []
        if self.settings.model.is_custom and not data_only:
            file, _ = custom.locate(self.settings.model.backbone, root, "model.backbone")
            self._backbone = [file]
            self.settings = overridden(self.settings, {"model.source_digest": custom.trust(file)})
        self._has_user_methods = any(FUNCTION in m for m in self.settings.baselines.values())
        if not data_only:
            self.settings = with_objective_digests(self.settings, root)
            for file in method_files(self.settings, root):
                custom.allow(file)
        stages = "stages: {}" if data_only else definition(root, self.settings.research)
        tables = os.environ.get(ONLY_TABLES, "").split() if self.settings.research else []
        graph = StudyGraph(stages, params, self.settings, read, tables)
        super().__init__(root, params, graph, read_only=read_only)
        self.remote = bool(launcher_of(self.settings)) if remote is None else remote
        self.warnings: list[str] = []  # about the data and the request; `check` prints them
        self._variant_settings: dict[str, tuple[Settings, Json]] = {}
        # These two belong to the first split, from which the release is built.
        self.roles_list = root / layout.roles_list(self.settings.split.seeds[0])
        self.retain_list = root / layout.retain_list(self.settings.split.seeds[0])

    def path(self, setting: str) -> Path:
        """Return the path that a setting names, which is relative to the study."""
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
    def policy(self) -> DeletionPolicy:
        return load_policy(self, self.settings)

    @cached_property
    def image_root(self) -> Path:
        from mome.datasets.layouts.reading import image_root

        data = self.settings.data
        if data.format == "generated" and self.home != self.root:
            # A DVC experiment that generates other people must not overwrite the workspace's.
            same = load_settings(self.home / "params.yaml").data.generated == data.generated
            return image_root(self.home if same else self.root, data)
        return image_root(self.home, data)

    @property
    def lacks_data(self) -> bool:
        """This is true if the images are missing, or are yet to be generated or unpacked."""
        from mome.datasets.generator import is_generated

        if (data := self.settings.data).format == "generated":
            return not is_generated(self.image_root, data.generated)
        return not (self.path(data.root).exists() and self.image_root.exists())

    @cached_property
    def survey(self) -> ScanResult:
        """This is the scan of the study's images, with whatever problems it found."""
        from mome.datasets.scan import scan_images

        purged, data, threads = self.policy.purged, self.settings.data, self.settings.threads
        if self.read_only and self.lacks_data:
            raise InputError(f"{self.image_root} does not hold the images yet.", "no-data")
        cache = self.digest_cache("images")
        with collect_warnings(self.warnings):
            return scan_images(self.image_root, data, cache, self.home, purged, threads)

    @property
    def manifest(self) -> list[ImageRecord]:
        if self.survey.problems:
            raise Problems(self.survey.problems)
        return self.survey.images

    @cached_property
    def forgetting(self) -> Forgetting:
        with collect_warnings(self.warnings):
            return self.policy.exclusions()

    @cached_property
    def local_pretrained(self) -> Path | None:
        """This is the file or release that `model.pretrained` names, unless it is on the hub."""
        if (name := self.settings.model.pretrained) is None:
            return None
        path = self.path(name)
        inside = (path / file for file in weight_files(self.settings.model.backbone))
        if file := next(filter(Path.is_file, (path, *inside)), None):
            return file
        if names_a_release(self.home, name):
            self.policy.check_initial_release(path)
            return path
        if name.endswith(WEIGHT_SUFFIXES) or not _HUB_NAME.fullmatch(name):
            raise InputError(
                f"model.pretrained: {name} is neither an existing file of weights, a release nor "
                "a repository such as timm/resnet18.a1_in1k. Correct it.",
                "weights-missing",
            )
        return None

    @cached_property
    def checkpoint(self) -> Path | None:
        """This is the file or release that is used instead of training Original."""
        if (name := self.settings.original.checkpoint) is None:
            return None
        if not self.path(name).exists():
            raise InputError(
                f"original.checkpoint: there is no {self.path(name)}. Correct the path, or set it "
                "to null to train Original.",
                "checkpoint-missing",
            )
        return self.path(name)

    def code_roots(self, job: JobSpec, imported: Code) -> Iterator[Path | str]:
        """Yield the code of the job's settings, its runtime, its method, and a user's own files."""
        if not self.is_managed(job):
            return
        for name in (key.partition(".")[0] for key in job.params):
            if isinstance(section := getattr(self.settings, name, None), BaseModel):
                yield type(section).__module__
        if "device" in job.params:
            yield RUNTIME
        if "mome.models.custom_trunk" in imported.modules:
            yield from self._backbone
        if "mome.train.objective" in imported.modules:
            sections = (name for name in OBJECTIVE_SECTIONS if name in job.params)
            files = (objective_file(self.settings_for(job), name, self.root) for name in sections)
            yield from filter(None, files)
        if "mome.models.user_module" in imported.modules and self._has_user_methods:
            # The model that a method wrote may use classes from that method's file.
            for maker in map(self.graph.maker_of, self.graph.inputs(job)):
                if maker and "method" in maker.sources:
                    yield from method_files(self.settings_for(maker), self.root)
        if "method" in job.sources:
            for name, method in self.settings_for(job).baselines.items():
                if FUNCTION in method:
                    yield self._file_of(method, f"baselines.{name}")
                else:
                    yield f"mome.baselines.{name}"
        if "attack" in job.sources:
            for name, attack in sorted(self.settings.attacks.own.items()):
                yield self._file_of(attack, f"attacks.own.{name}")

    def _file_of(self, section: Json, key: str) -> Path:
        return custom.locate(section[FUNCTION], self.root, f"{key}.{FUNCTION}")[0]

    def source(self, name: str) -> Any:
        """Return what a job is given from outside the graph if it lists this in `meta.sources`."""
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
                return self._changes_from_preset
            case "pretrained":
                return self.local_pretrained
            case "checkpoint":
                return self.checkpoint
        raise InputError(
            f"dvc.yaml: `sources` has no {name}. List a file under `deps` instead.",
            "unknown-source",
        )

    @cached_property
    def _changes_from_preset(self) -> list[str]:
        preset = self.settings.tables.paper
        return [] if preset is None else changed_from(preset, self.settings)

    def _source_digest(self, name: str) -> str:
        if name == "forgetting":
            return self.forgetting.digest
        if name == "images":
            return self._manifest_digest
        value = self.source(name)
        if name == "pretrained" and value and value.is_dir():
            value /= "certificate.json"  # it fixes the weights, and signing does not change it
        return self.digest(value) if isinstance(value, Path) else digest_json(value)

    @cached_property
    def _manifest_digest(self) -> str:
        return digest_json(self.manifest)

    def _on(self, machine: Machine | None) -> Self:
        """Return a view of the study as it would be on another kind of machine."""
        if machine is None:
            return self
        view = copy(self)
        view.machine = machine
        return view

    def is_portable(self, job: JobSpec) -> bool:
        """Return whether the job gives the same bytes anywhere, so that its key omits hardware."""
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
        """Return the job's code, libraries and sources, and the hardware if that matters to it."""
        sources = [name for name in job.sources if name not in CODE_SOURCES]
        environment = super().environment(job)
        if self.is_portable(job) and "images" not in sources:  # decoding depends on libraries
            ours = self._libraries().versions(self.code_of(job).ours)
            versions = environment["libraries"].items()
            environment["libraries"] = {name: v for name, v in versions if name not in ours}
        return {
            **environment,
            "hardware": (on or self.machine).hardware if self._depends_on_hardware(job) else None,
            "sources": {name: self._source_digest(name) for name in sources},
        }

    def key_parts(self, job: JobSpec, on: Machine | None = None) -> Json:
        return Project.key_parts(self._on(on), job)

    def data_behind(self, path: Path) -> list[str] | None:
        return data_behind(path)

    def _settings_and_values(self, job: JobSpec) -> tuple[Settings, Json]:
        if (key := canonical_json(job.overrides)) not in self._variant_settings:
            settings = with_objective_digests(overridden(self.settings, job.overrides), self.root)
            self._variant_settings[key] = settings, self.params | settings.model_dump()
        return self._variant_settings[key]

    def settings_for(self, job: JobSpec) -> Settings:
        """Return the study's settings as the job's variant changes them."""
        return self._settings_and_values(job)[0]

    def settings_of(self, job: JobSpec, on: Machine | None = None) -> Json:
        """Return those of the job's `params_of` that affect its outputs."""
        if not self.is_portable(job):
            return self.params_of(job, on)
        declared = self.params_of(job, Machine.any_node(self.settings))
        return {key: value for key, value in declared.items() if key not in ("device", "threads")}

    def params_of(self, job: JobSpec, on: Machine | None = None) -> Json:
        """Return the settings that the job declares, with `auto` resolved if it has a device."""
        values = self._settings_and_values(job)[1]
        if "device" in job.params:
            machine = on or self.machine
            values = values | {"device": machine.device, "precision": machine.precision}
        return {key: value_of(key, values, job.stage) for key in job.params}

    def entry(self, job: JobSpec, on: Machine | None = None) -> StoreEntry:
        return Project.entry(self._on(on), job)

    def entries(self, job: JobSpec) -> list[StoreEntry]:
        """Return where the job's outputs may be. On a cluster, any kind of node may have run it."""
        on_cluster = self.remote or ON_CLUSTER in os.environ
        varies = on_cluster and self._depends_on_hardware(job)
        return self.entries_on_any_machine(job) if varies else [self.entry(job)]

    def entries_on_any_machine(self, job: JobSpec) -> list[StoreEntry]:
        """Return what each kind of machine has built of the job, the most recently used first."""
        machines = recorded_machines(self.home, self.settings)
        entries = (self.entry(job, machine) for machine in machines)
        built = (entry for entry in entries if entry.folder.is_dir())
        return sorted(built, key=lambda entry: -entry.folder.stat().st_mtime_ns)
