"""Compiles the loops once for each user and kind of processor, and loads the machine code.

Importing numba costs a job 0.6 seconds and 130 MB, even when numba's own cache is warm. So another
process runs numba and leaves an object file, which jobs load with llvmlite alone.
"""

import ctypes
import hashlib
import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from filelock import FileLock

from mome.base.files import atomic_write, digest_file, digest_json
from mome.base.progress import log, warn
from mome.base.user_cache import user_cache

Loops = SimpleNamespace
"""The compiled functions of `loops/`, by name. They take addresses in place of arrays."""

_C_TYPES = {"address": ctypes.c_void_p, "int": ctypes.c_int64, "float": ctypes.c_float}
_LOOPS, _SERIES = Path(__file__).with_name("loops"), Path(__file__).parents[1] / "functions.py"


@cache
def load_loops() -> Loops | None:
    """Return the compiled loops, or warn and return `None` if this machine cannot provide them."""
    try:
        return _link(_read_or_compile())
    except (ImportError, OSError) as error:
        warn(
            f"The compiled kernels are not available ({error}). Portable arithmetic will give the "
            "same results, but more slowly.",
            "kernels-not-compiled",
        )
        return None


def _processor() -> tuple[str, str]:
    """Return LLVM's name and features for this processor, unless numba's variable names another."""
    from llvmlite import binding as llvm

    if name := os.environ.get("NUMBA_CPU_NAME"):
        return name, ""
    try:
        return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list the features on every system.
        return "generic", ""


def cache_file() -> Path:
    """Return where the machine code is kept. Identical copies of mome share the file."""
    import llvmlite
    from llvmlite import binding as llvm

    sources = [digest_file(file) for file in (*sorted(_LOOPS.glob("*.py")), _SERIES)]
    key = digest_json([sources, llvmlite.__version__, llvm.get_process_triple(), _processor()])
    return user_cache() / f"kernels-{key[:24]}.bin"


def _read(file: Path) -> bytes | None:
    """Return a cache file's content, unless the file is missing or fails its checksum."""
    stored = file.read_bytes() if file.exists() else b""
    return stored[32:] if hashlib.sha256(stored[32:]).digest() == stored[:32] else None


def _read_or_compile() -> bytes:
    if content := _read(file := cache_file()):
        return content
    with FileLock(file.with_suffix(".lock")):  # Jobs that start together wait for one compiler.
        if not _read(file):
            log.info("compiling the portable kernels for this processor; this happens once")
            _run_compiler()
    if content := _read(file):
        return content
    raise OSError(f"the compiler did not write {file}")


def _run_compiler() -> None:
    # The compiler must find this copy of mome, and no module of the working folder.
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    command = [sys.executable, "-P", "-m", __name__]
    compiler = subprocess.run(command, env=variables, capture_output=True, text=True)
    if compiler.returncode:
        lines = compiler.stderr.strip().splitlines() or [f"status {compiler.returncode}"]
        raise OSError(f"the compiler failed: {lines[-1]}")


def _link(content: bytes) -> Loops:
    from llvmlite import binding as llvm

    header, _, machine_code = content.partition(b"\n")
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.check_jit_execution()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(machine_code))
    engine.finalize_object()
    loops = Loops(engine=engine)  # The engine owns the memory that holds the code.
    for name, kinds in json.loads(header).items():
        prototype = ctypes.PYFUNCTYPE(ctypes.c_int64, *(_C_TYPES[kind] for kind in kinds))
        setattr(loops, name, prototype(engine.get_function_address(f"mome_{name}")))
    return loops


def _compile() -> None:
    file, processor = cache_file(), _processor()
    # A user's settings for numba must not change our code, which `compile_loops` optimises itself.
    for variable in [name for name in os.environ if name.startswith("NUMBA_")]:
        del os.environ[variable]
    os.environ["NUMBA_OPT"] = "0"
    from mome.numerics.compiled.loops.build import compile_loops

    signatures, machine_code = compile_loops(*processor)
    content = json.dumps(signatures).encode() + b"\n" + machine_code
    with atomic_write(file) as draft:
        draft.write_bytes(hashlib.sha256(content).digest() + content)


if __name__ == "__main__":
    _compile()
