"""Turns the exported loops into one object file that needs neither numba nor Python to run."""

from collections.abc import Callable
from typing import get_type_hints

import numba
from llvmlite import binding as llvm

from mome.numerics.compiled.loops import (  # noqa: F401  each exports its loops
    activations,
    large_products,
    losses,
    normalisation,
    optimisers,
    rounding,
    small_products,
    sums,
)
from mome.numerics.compiled.loops.primitives import EXPORTED

_NUMBERS = {int: numba.int64, float: numba.float32}


def compile_loops(processor: str, features: str) -> tuple[dict[str, list[str]], bytes]:
    """Return the kinds of each loop's arguments, and the machine code for a processor."""
    signatures, module = {}, llvm.parse_assembly("")
    for loop in EXPORTED:
        hints = get_type_hints(loop, include_extras=True)
        arguments = [hint for name, hint in hints.items() if name != "return"]
        signatures[loop.__name__] = [a.__name__ if a in _NUMBERS else "address" for a in arguments]
        module.link_in(_as_module(loop, [_NUMBERS.get(a) or a.__metadata__[0] for a in arguments]))
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and not symbol.name.startswith("mome_"):
            symbol.linkage = "internal"

    llvm.set_option("", "-force-vector-interleave=1")  # Most rows are too short to unroll.
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(processor, features, opt=3, jit=True)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    builder.getModulePassManager().run(module, builder)
    # Loading code with an unknown symbol would abort the job, so it is refused here.
    needed = [f.name for f in module.functions if f.is_declaration and f.name[:5] != "llvm."]
    if needed:
        raise RuntimeError(f"the loops call {', '.join(needed)}")
    return signatures, machine.emit_object(module)


def _as_module(loop: Callable, arguments: list) -> llvm.ModuleRef:
    compiled = numba.cfunc(numba.int64(*arguments), error_model="numpy")(loop)
    module = llvm.parse_assembly(compiled.inspect_llvm())
    module.get_function(compiled.native_name).name = f"mome_{loop.__name__}"
    return module
