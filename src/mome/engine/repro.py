"""Finds the `dvc repro` that is running this stage, and asks DVC what that command will build.

DVC tells a stage nothing but its name, so the command is read from the parent process.
"""

import os
from argparse import Namespace
from contextlib import chdir, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

from mome.engine.dvc import STAGE


class PlannedStage(NamedTuple):
    name: str | None
    """A stage of another `dvc.yaml` has no name in this study."""
    upstream: frozenset[str | None]
    """These are the names of all the stages that it depends on, directly or not."""


@dataclass(frozen=True)
class Repro:
    """A running `dvc repro` or `dvc exp run`."""

    id: str
    """No other process on this machine, at any time, has the same id."""
    options: Namespace
    folder: Path

    @property
    def forces(self) -> bool:
        return self.options.force or self.options.force_downstream

    @property
    def decides_stage_by_stage(self) -> bool:
        """Whether DVC may skip a stale stage: on the user's answer, or by pulling its outputs."""
        return self.options.interactive or self.options.pull or self.options.allow_missing

    def plan(self, root: Path) -> list[PlannedStage]:
        """Return the stages with a command that DVC will consider, dependencies first."""
        from dvc.repo import Repo
        from dvc.repo.reproduce import collect_stages, get_active_graph, plan_repro
        from networkx import descendants

        options = self.options
        with chdir(self.folder), Repo() as repo:
            graph, stages = get_active_graph(repo.index.graph), []
            if not options.all_pipelines:
                glob = getattr(options, "glob", False)
                stages = collect_stages(
                    repo, options.targets or ["dvc.yaml"], options.recursive, glob
                )
            if options.pipeline or options.all_pipelines:
                stages = plan_repro(graph, stages, pipeline=options.pipeline)
            elif not options.single_item:
                stages = plan_repro(graph, stages, downstream=options.downstream)
        names = {
            stage: stage.name if Path(stage.path) == root / "dvc.yaml" else None
            for stage in graph
            if stage.cmd and not stage.frozen
        }
        upstream = {stage: descendants(graph, stage) & names.keys() for stage in stages}
        return [
            PlannedStage(names[stage], frozenset(map(names.get, upstream[stage])))
            for stage in sorted(stages, key=lambda stage: len(upstream[stage]))
            if stage in names
        ]


def running_repro() -> Repro | None:
    """Return the command that runs this stage, unless it is not DVC's or cannot be read."""
    with suppress(psutil.Error):
        for parent in psutil.Process().parents() if STAGE in os.environ else ():
            words = parent.cmdline()
            programs = [Path(word).name for word in words[:3]]
            if "dvc" in programs:
                from dvc.cli import parse_args

                options = parse_args(words[programs.index("dvc") + 1 :])
                if not hasattr(options, "force_downstream"):  # A queue's worker has no options.
                    return None
                return Repro(f"{parent.pid}-{parent.create_time()}", options, Path(parent.cwd()))
    return None
