"""Importing torch takes seconds, so jobs and commands that run no model must not do it."""

import subprocess
import sys

from inprocess import make
from mome.study.study import Study

# These stages list no device, but they build a backbone or read its weights.
WITH_MODELS = {"digests", "pretrained", "release", "distances"}


def test_no_job_can_reach_torch_unless_it_has_a_model(tmp_path):
    study = Study(make(tmp_path / "study", "quick-all"))
    jobs = {job.script: job for job in study.graph.jobs() if "device" not in job.params}
    reaching = {job.stage for job in jobs.values() if "torch" in study.code_of(job).libraries}
    assert len(jobs) > 2 * len(WITH_MODELS)
    assert reaching <= WITH_MODELS


def heavy_modules_after(code):
    heavy = "torch", "torch._dynamo", "sympy", "numba", "llvmlite", "timm", "scipy", "pandas"
    program = f"import sys\n{code}\nprint(*sys.modules.keys() & {heavy})"
    return set(subprocess.check_output([sys.executable, "-c", program], text=True).split())


def test_the_runner_and_the_command_line_load_nothing_heavy():
    assert not heavy_modules_after("import mome.cli, mome.study.runner")


def test_only_a_portable_step_loads_the_compiled_code_and_none_loads_numba():
    assert heavy_modules_after("""
from mome.certify.golden.runs import RUNS, Runtime, trained_digest
trained_digest(next(iter(RUNS)), Runtime(precision="fp32"), 1)
assert "llvmlite" not in sys.modules
trained_digest(next(iter(RUNS)), Runtime(precision="portable"), 1)
""") == {"torch", "llvmlite"}
