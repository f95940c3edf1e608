"""A study: a folder with a `params.yaml`, and what each of its jobs is a function of."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import mome
from mome.base.digest_cache import DigestCache
from mome.base.errors import InputError, Problems
from mome.base.files import Json, canonical, digest_json, expanded, read_text
from mome.base.places import workspace_of
from mome.cluster import environment
from mome.cluster.launch import ON_CLUSTER, launcher_of
from mome.cluster.machines import Machine, noted
from mome.config.params import load_settings, overridden, uncovered
from mome.config.schema import Settings
from mome.config.validation import validate
from mome.config.values import lookup, parse_yaml
from mome.config.variants import FUNCTION
from mome.deletion.ledger import Ledger
from mome.engine import custom
from mome.engine.graph import Graph, JobSpec
from mome.engine.source import code_of
from mome.engine.store import Entry, digest_folder
from mome.models.hub import weight_files
from mome.study.forgetting import Forgetting, forgetting_of, ledger_of, require_undrawn
from mome.study.narrowing import definition
from mome.study.variants import families_of

if TYPE_CHECKING:
    from mome.datasets.manifest import Image
    from mome.deletion.scan import Survey

_WEIGHTS = (".bin", ".ckpt", ".pt", ".pth", ".safetensors")


class Study:
    def __init__(self, root: Path, *, remote: bool | None = None) -> None:
        """`remote` says that jobs compute on other machines; by default, if there is a launcher."""
        self.root = root.resolve()
        for name in ("params.yaml", "dvc.yaml"):
            if not (self.root / name).is_file():
                raise InputError(
                    f"{self.root} has no {name}. "
                    "Run this in a study, or make one with `mome init DIR`."
                )
        self.home = workspace_of(self.root)
        params = parse_yaml(read_text(self.root / "params.yaml"), "params.yaml")
        self.settings = validate(Settings, params, "params.yaml")
        if self.settings.model.is_custom:
            file, _ = custom.locate(self.settings.model.backbone, self.root, "model.backbone")
            self.settings = overridden(self.settings, {"model.source_digest": custom.trust(file)})
        stages = definition(self.root, self.settings.research)
        self.graph = Graph(stages, params, families_of(self.settings))
        self.remote = bool(launcher_of(self.settings)) if remote is None else remote
        self.private = self.home / ".mome"
        self._varied: dict[str, tuple[Settings, Json]] = {}
        self._digests = DigestCache(self.private / "digests.json")

    def path(self, setting: str) -> Path:
        """A path in the settings is relative to the study."""
        return self.home / expanded(setting)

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
        from mome.datasets.readers import image_root

        data = self.settings.data
        if data.format == "generated" and self.home != self.root:
            # An experiment that draws other people must not draw them over the workspace's.
            same = load_settings(self.home / "params.yaml").data.generated == data.generated
            return image_root(self.home if same else self.root, data)
        return image_root(self.home, data)

    @cached_property
    def ledger(self) -> Ledger:
        return ledger_of(self)

    @cached_property
    def survey(self) -> Survey:
        from mome.deletion.scan import survey

        require_undrawn(self.ledger)
        cache = DigestCache(self.private / "images.json")
        return survey(self.image_root, self.settings.data, cache, self.home, self.ledger)

    @property
    def manifest(self) -> list[Image]:
        if self.survey.problems:
            raise Problems(self.survey.problems)
        return self.survey.images

    @cached_property
    def forgetting(self) -> Forgetting:
        return forgetting_of(self)

    @cached_property
    def request(self) -> Path | None:
        if (name := self.settings.split.request) is None:
            if not self.settings.research and not self.ledger.people:
                raise InputError("split.request is required when research is false. Name the file.")
            return None
        if not self.path(name).is_file():
            remedy = "Correct the path"
            if self.settings.research:
                remedy += ", or set it to null to draw identities at random"
            elif self.ledger.people:
                remedy += ", or set it to null if the ledger holds everyone who has asked"
            raise InputError(f"split.request: there is no file {self.path(name)}. {remedy}.")
        return self.path(name)

    @cached_property
    def local_pretrained(self) -> Path | None:
        """The file that `model.pretrained` names, unless it is null or on the hub."""
        if (name := self.settings.model.pretrained) is None:
            return None
        path = self.path(name)
        inside = (path / file for file in weight_files(self.settings.model.backbone))
        if found := next((file for file in (path, *inside) if file.is_file()), None):
            return found
        if name.endswith(_WEIGHTS) or not re.fullmatch(r"\w[\w.-]*/[\w.-]+(@\w+)?", name):
            raise InputError(
                f"model.pretrained: {name} is neither an existing file of weights nor a "
                "repository such as timm/resnet18.a1_in1k. Correct it."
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
        from mome.study.scaffold import changed_from

        if (preset := self.settings.tables.paper) is None:
            return []
        return changed_from(preset, self.settings)

    @cached_property
    def undeclared(self) -> dict[str, bool]:
        """Settings that came after this study's `dvc.yaml` did, and whether each is in use."""
        declared = {key for stage in self.graph.declared for key in stage.template.params}
        return uncovered(self.settings, declared)

    def environment(self, job: JobSpec, on: Machine | None = None) -> Json:
        """What a job depends on that an engine cannot see: code, outside files and the machine."""
        if not (script := self.root / job.script).is_file():
            raise InputError(
                f"{job.script} is missing. Restore it; `mome init` writes a fresh one."
            )
        sources = job.meta.get("sources", [])
        code = code_of(script, *(self._methods(job) if "method" in sources else ()))
        return {
            "code": code.digest,
            "libraries": environment.versions(code.libraries),
            "hardware": (on or self.machine).hardware if "device" in job.params else None,
            "sources": {name: self._source(name) for name in sources if name != "method"},
        }

    def _methods(self, job: JobSpec) -> Iterator[Path | str]:
        """They are found by name, so following the script's imports does not reach them."""
        for name, own in self.settings_for(job).baselines.items():
            if FUNCTION in own:
                yield custom.locate(own[FUNCTION], self.root, f"baselines.{name}.{FUNCTION}")[0]
            else:
                yield f"mome.baselines.{name}"

    def _source(self, name: str) -> str | None:
        if name == "preset":
            return digest_json(self.departures)
        if name == "version":
            return mome.__version__
        if name == "images":
            return self._manifest_digest
        if name == "forgetting":
            return self.forgetting.digest if self.request or self.ledger.people else None
        path = getattr(self, "local_pretrained" if name == "pretrained" else name)
        return self.digest(path) if path else None

    @cached_property
    def _manifest_digest(self) -> str:
        return digest_json(self.manifest)

    def digest(self, path: Path) -> str:
        return digest_folder(path) if path.is_dir() else self._digests.digest(path)

    def remember_digests(self) -> None:
        self._digests.save()

    def key_parts(self, job: JobSpec, on: Machine | None = None) -> Json:
        """All that a job's outputs are a function of. Its inputs must exist.

        An input counts by content and not by name, so the same work is done once however it is
        reached. Inside a folder that the job reads, the names count too.
        """
        meta: Json = {key: job.meta[key] for key in ("seed", "variant") if key in job.meta}
        return {
            **self.environment(job, on),
            **meta,
            "settings": self.settings_of(job, on),
            "inputs": self.input_digests(job),
        }

    def input_digests(self, job: JobSpec) -> list[list[list[str]]]:
        return [
            [[f.removeprefix(dep), self.digest(self.root / f)] for f in self.graph.files(dep)]
            for dep in job.deps
        ]

    def _settings_and_values(self, job: JobSpec) -> tuple[Settings, Json]:
        if (key := canonical(job.overrides)) not in self._varied:
            settings = overridden(self.settings, job.overrides)
            self._varied[key] = settings, settings.model_dump()
        return self._varied[key]

    def settings_for(self, job: JobSpec) -> Settings:
        """The study's, as the job's variant changes them."""
        return self._settings_and_values(job)[0]

    def settings_of(self, job: JobSpec, on: Machine | None = None) -> Json:
        """With defaults filled in, and `auto` replaced by what it comes to on this machine."""
        values = self._settings_and_values(job)[1]
        if {"device", "precision"} & set(job.params):
            machine = on or self.machine
            values = values | {"device": machine.device, "precision": machine.precision}
        return {key: lookup(values, key) for key in job.params}

    def entries(self, job: JobSpec) -> list[Entry]:
        """Where its outputs may be: a cluster's job can have run on any kind of node."""
        on_cluster = self.remote or ON_CLUSTER in os.environ
        return self.anywhere(job) if on_cluster and "device" in job.params else [self.entry(job)]

    def anywhere(self, job: JobSpec) -> list[Entry]:
        """What each kind of machine has built of it; the one last used comes first."""
        entries = (self.entry(job, machine) for machine in noted(self.home, self.settings))
        built = (entry for entry in entries if entry.folder.is_dir())
        return sorted(built, key=lambda entry: -entry.folder.stat().st_mtime_ns)

    def entry(self, job: JobSpec, on: Machine | None = None) -> Entry:
        fingerprint = digest_json([self.key_parts(job, on), len(job.outputs)])
        return Entry(self.private / "store", job.script, fingerprint, job.outputs)

    def is_current(self, job: JobSpec) -> bool:
        """Whether the outputs on disk are what this job gives for the inputs on disk."""
        outputs = [self.root / output.path for output in job.outputs]
        inputs = [self.root / file for file in self.graph.inputs(job)]
        if not all(path.exists() for path in inputs + outputs):
            return False
        found = [self.digest(path) for path in outputs]
        return any(entry.digests() == found for entry in self.entries(job))
