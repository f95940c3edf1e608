"""Driving a study as a user does: through its files and the real engines."""

import os
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ruamel.yaml import YAML

import inprocess
from mome.config.params import with_overrides
from mome.study.study import Study

RELEASED = Path(__file__).parent / "released"
ENGINES = ("snakemake", "dvc")
TRAINING = ("teachers", "references", "original", "core", "shadows", "cotrain", "consolidate")
TRAINING += ("violations", "baselines")
FEWEST_INSTRUCTIONS = {
    "ATEN_CPU_CAPABILITY": "default",
    "ONEDNN_MAX_CPU_ISA": "SSE41",
    "NUMBA_CPU_NAME": "generic",
    "MKL_CBWR": "COMPATIBLE",
    "OPENBLAS_CORETYPE": "Nehalem",
    "NPY_DISABLE_CPU_FEATURES": " ".join(np._core._multiarray_umath.__cpu_dispatch__),
}
TINY = [
    "device=cpu",
    "cluster.jobs=1",  # test_parallel_repro.py covers the default.
    "precision=fp32",
    "data.generated={train_identities: 20, test_identities: 6, images: 6, cameras: 2}",
    "data.height=16",
    "data.width=8",
    "split.fraction=0.65",
    "split.controls=5",
    "model.transreid={width: 8, depth: 2, heads: 1, patch: 8, stride: 4, parts: 2, shift: 2}",
    "train.batch_identities=4",
    "teachers.seeds=[1001]",
    "references.seeds=[2001, 2002]",
    "shadows.seeds=[3001, 3002]",
    "attacks.draws=20",
    "violations.percents=[25]",
    "audit={permutations: 199, redraws: 2, draws: 99}",
    *(f"{s}.recipe.steps=3" for s in ("teachers", "references", "original", "consolidate")),
    "core.recipe.steps=12",
    "relearning.steps=1",
    "baselines={ga: {steps: 2, lr: 1e-4}}",
]


@dataclass
class Workspace:
    root: Path
    site: Path  # where the package is installed

    @classmethod
    def init(cls, root, site, settings):
        options = [word for setting in settings for word in ("--set", setting)]
        cls(root.parent, site).run("mome", "init", root, *options)
        return cls(root, site)

    def copy(self, root):
        shutil.copytree(self.root, root)
        return Workspace(root, self.site)

    def start(self, module, *arguments, **options):
        environment = {
            "PYTHONPATH": str(self.site),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "DVC_SITE_CACHE_DIR": str(self.root.parent / "dvc-site"),
        }
        command = [module] if module.endswith(".py") else ["-m", module]
        return subprocess.Popen(
            [sys.executable, *command, *map(str, arguments)],
            cwd=self.root,
            env=os.environ | environment,
            text=True,
            **options,
        )

    def run(self, module, *arguments, status=0, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = self.start(module, *arguments, **pipes, **options)
        said = process.communicate()
        done = subprocess.CompletedProcess(process.args, process.returncode, *said)
        assert status is None or done.returncode == status, done.stdout + done.stderr
        return done

    def build(self, engine, scripts=None, status=0):
        """Everything, or only the jobs of some scripts."""
        jobs, wholes = [], {}
        if scripts:
            graph = Study(self.root).graph
            jobs = [job for job in graph.jobs() if Path(job.script).stem in scripts]
            wholes = {job.name: whole for whole, parts in graph.groups for job in parts}
        if engine == "dvc":
            names = dict.fromkeys(wholes.get(job.name, job).name for job in jobs)
            return self.run("dvc", "repro", *names, status=status)
        targets = [job.outputs[0].path for job in jobs] or ["results/tables/"]
        return self.run("snakemake", "-j4", *targets, status=status)

    def build_from_store(self, engine):
        """As `build`, in less time: the engine restores what this process has computed."""
        inprocess.build(self.root)
        shutil.rmtree(self.root / "results")
        return self.build(engine)

    def rebuild(self, engine, scripts=None):
        """Build, and return the jobs that took training steps and the jobs that did any work."""
        marks = (" trained ", " started\n")
        before = [self.logged(mark) for mark in marks]
        self.build(engine, scripts)
        return [set(self.logged(mark) - old) for mark, old in zip(marks, before, strict=True)]

    def logged(self, mark):
        return +Counter({p.stem: p.read_text().count(mark) for p in self.root.glob("logs/*.log")})

    def set(self, *settings):
        params = self.root / "params.yaml"
        params.write_text(with_overrides(params.read_text(), settings))

    def edit_source(self, module, old=None, new="\nEDITED = True\n"):
        """Replace some text in a module of this study's own copy of mome, or else add to it."""
        if self.site != (edited := self.root.parent / "edited"):
            self.site = shutil.copytree(self.site, edited)
        text = (file := self.site / "mome" / module).read_text()
        assert old is None or old in text
        file.write_text(text + new if old is None else text.replace(old, new))

    def add_stages(self, text, **files):
        """`text` is YAML for the top of dvc.yaml. A file's name has `__` for each slash."""
        yaml = YAML()
        graph, own = yaml.load(self.root / "dvc.yaml"), yaml.load(text)
        graph["stages"].update(own.pop("stages"))
        yaml.dump({**graph, **own}, self.root / "dvc.yaml")
        for name, content in files.items():
            (file := self.root / f"{name.replace('__', '/')}.py").parent.mkdir(exist_ok=True)
            file.write_text(content)

    def git(self, *arguments):
        who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        subprocess.run(["git", *who, *arguments], cwd=self.root, check=True, capture_output=True)

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-m", "Results")

    def results(self):
        files = (path for path in (self.root / "results").rglob("[!.]*") if path.is_file())
        return {
            path.relative_to(self.root).as_posix(): path.read_bytes()
            for path in files
            if path.parent.name != "digests"
        }
