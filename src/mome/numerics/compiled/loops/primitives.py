"""What the loops need beyond plain Python: pointers, a float's bits, and square roots."""

from collections.abc import Callable
from typing import Annotated, Any

from numba import njit, types
from numba.extending import intrinsic

Floats = Annotated[Any, types.CPointer(types.float32)]
Doubles = Annotated[Any, types.CPointer(types.float64)]
Ints = Annotated[Any, types.CPointer(types.int32)]
Longs = Annotated[Any, types.CPointer(types.int64)]
Number = Any

float32: Any = types.float32
float64: Any = types.float64
int32: Any = types.int32

EXPORTED: list[Callable] = []

_OPTIONS: Any = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
helper: Any = njit(**_OPTIONS)
inlined: Any = njit(forceinline=True, **_OPTIONS)
in_any_order: Any = njit(fastmath={"reassoc"}, **_OPTIONS)
instruction: Any = intrinsic


def exported(loop: Callable) -> Callable:
    """Offer a loop to the kernels. Its `float` arguments are fp32, and it returns 0 on success."""
    EXPORTED.append(loop)
    return loop


@instruction
def at(_: Any, pointer: Any, offset: Any) -> Any:
    """Return the pointer that lies `offset` elements further on."""
    return pointer(pointer, types.int64), lambda _, builder, __, args: builder.gep(
        args[0], args[1:]
    )


def _reinterpreted(source: Any, result: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(result))

    return instruction(lambda _, x: (result(source), generate))


as_floats = _reinterpreted(types.CPointer(types.float64), types.CPointer(types.float32))
bits_of_float = _reinterpreted(types.float32, types.int32)
float_from_bits = _reinterpreted(types.int32, types.float32)
bits_of_double = _reinterpreted(types.float64, types.int64)
double_from_bits = _reinterpreted(types.int64, types.float64)


@instruction
def sqrt(_: Any, x: Any) -> Any:
    """Take an fp32 square root with one instruction, where numba would call the C library."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.call(builder.module.declare_intrinsic("llvm.sqrt", [args[0].type]), args)

    return (x(x), generate) if x == types.float32 else None


def polynomial(coefficients: tuple[float, ...]) -> Any:
    """Return a function that evaluates an fp64 polynomial by Horner's rule, without a loop."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        result = args[0].type(coefficients[-1])
        for coefficient in coefficients[-2::-1]:
            result = builder.fadd(builder.fmul(result, args[0]), args[0].type(coefficient))
        return result

    return instruction(lambda _, x: (types.float64(types.float64), generate))


@inlined
def power_above(x: Number) -> Number:
    """Return `exact.power_above` of a normal fp32 number, or infinity in place of its NaN."""
    return float_from_bits(bits_of_float(x) & 0x7F800000) * float32(2)
