"""The compiled code is made once, kept outside the package, and never needed for a right result."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import mome
from errors import codes_in
from mome.base.progress import collect_warnings
from mome.base.user_cache import user_cache
from mome.numerics.compiled import cache

JOB = """
import sys
from mome.base.progress import log_to_terminal
from mome.numerics.compiled import cache
log_to_terminal()
assert cache.load_loops().total
assert "numba" not in sys.modules
print(cache.__file__, cache.cache_file().name)
"""


def test_jobs_that_start_together_from_a_read_only_copy_compile_once(tmp_path):
    package = shutil.copytree(Path(mome.__file__).parent, tmp_path / "site/mome")
    before = sorted(package.rglob("*"))
    folders = [package, *filter(Path.is_dir, before)]
    variables = os.environ | {"PYTHONPATH": str(package.parent), "PYTHONDONTWRITEBYTECODE": "1"}
    variables |= {"XDG_CACHE_HOME": str(tmp_path / "cache"), "NUMBA_DISABLE_JIT": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    try:
        for folder in folders:
            folder.chmod(0o555)
        jobs = [
            subprocess.Popen([sys.executable, "-c", JOB], env=variables, **pipes) for _ in "abc"
        ]
        printed, logged = zip(*(job.communicate() for job in jobs), strict=True)
    finally:
        for folder in folders:
            folder.chmod(0o755)
    assert [job.returncode for job in jobs] == [0, 0, 0], logged
    assert sum(map(bool, logged)) == 1
    assert sorted(package.rglob("*")) == before
    module, file = printed[0].split()
    assert Path(module).is_relative_to(package)
    assert file == cache.cache_file().name, "copies of mome share their machine code"


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """An empty cache, and a compiler that copies the real cache's file into it."""
    cache.load_loops()
    content, calls = cache.cache_file().read_bytes(), []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(
        cache, "_run_compiler", lambda: calls.append(cache.cache_file().write_bytes(content))
    )
    return calls


load_again = cache.load_loops.__wrapped__


def test_a_damaged_file_is_compiled_again(compilations):
    assert load_again()
    assert load_again()
    assert len(compilations) == 1
    cache.cache_file().write_bytes(cache.cache_file().read_bytes()[:-1000])
    assert load_again()
    assert len(compilations) == 2


def test_other_loops_or_another_processor_get_another_file(tmp_path, monkeypatch):
    files = {cache.cache_file()}
    monkeypatch.setattr(cache, "_LOOPS", shutil.copytree(cache._LOOPS, tmp_path / "loops"))
    assert cache.cache_file() in files
    (tmp_path / "loops/sums.py").write_text("")
    files.add(cache.cache_file())
    monkeypatch.setenv("NUMBA_CPU_NAME", "another")
    assert len(files | {cache.cache_file()}) == 3


def test_without_a_writable_home_a_private_temporary_folder_serves(compilations, tmp_path):
    (tmp_path / "cache").touch()
    assert load_again()
    assert load_again()
    assert len(compilations) == 1
    assert user_cache().parent == tmp_path


def test_code_in_a_folder_that_others_can_write_is_not_run(compilations, tmp_path):
    (tmp_path / "cache").touch()
    assert load_again()
    user_cache().chmod(0o777)
    with collect_warnings(warnings := []):
        assert load_again() is None
    assert codes_in(*warnings) == {"kernels-not-compiled"}


def test_a_compiler_that_fails_leaves_the_tensor_kernels(tmp_path, monkeypatch):
    (tmp_path / "numba.py").write_text("raise ImportError('numba needs an older numpy')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with collect_warnings(warnings := []):
        assert load_again() is None
    assert codes_in(*warnings) == {"kernels-not-compiled"}
    assert "numba needs an older numpy" in warnings[0]
