"""What the loops need beyond plain Python: pointers, a float's bits, and vectors of eight."""

from collections.abc import Callable
from typing import Annotated, Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

Floats = Annotated[Any, types.CPointer(types.float32)]
Doubles = Annotated[Any, types.CPointer(types.float64)]
Ints = Annotated[Any, types.CPointer(types.int32)]
Longs = Annotated[Any, types.CPointer(types.int64)]
Number = Any

float32: Any = types.float32
float64: Any = types.float64
int32: Any = types.int32

EXPORTED: list[Callable] = []
LANES = 8

_OPTIONS: Any = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
helper: Any = njit(**_OPTIONS)
inlined: Any = njit(forceinline=True, **_OPTIONS)
in_any_order: Any = njit(fastmath={"reassoc"}, **_OPTIONS)
_intrinsic: Any = intrinsic


def exported(loop: Callable) -> Callable:
    """Offer a loop to the kernels. Its `float` arguments are fp32, and it returns 0 on success."""
    EXPORTED.append(loop)
    return loop


@_intrinsic
def at(_: Any, pointer: Any, offset: Any) -> Any:
    """Return the pointer that lies `offset` elements further on."""
    return pointer(pointer, types.int64), lambda _, builder, __, args: builder.gep(
        args[0], args[1:]
    )


def _reinterpreted(source: Any, result: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(result))

    return _intrinsic(lambda _, x: (result(source), generate))


bits_of_float = _reinterpreted(types.float32, types.int32)
float_from_bits = _reinterpreted(types.int32, types.float32)
bits_of_double = _reinterpreted(types.float64, types.int64)
double_from_bits = _reinterpreted(types.int64, types.float64)


@_intrinsic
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

    return _intrinsic(lambda _, x: (types.float64(types.float64), generate))


@inlined
def power_above(x: Number) -> Number:
    """Return `exact.power_above` of a normal fp32 number, or infinity in place of its NaN."""
    return float_from_bits(bits_of_float(x) & 0x7F800000) * float32(2)


# LLVM does not keep a tile of a matrix product in registers by itself, so that code names vectors.

_SINGLES, _DOUBLES = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.DoubleType(), LANES)


class _VectorType(types.Type):
    pass


_VECTOR = _VectorType("eight doubles")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _DOUBLES))


def _vector_of(builder: Any, values: list) -> Any:
    vector = ir.Constant(ir.VectorType(values[0].type, LANES), None)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


@_intrinsic
def zero_vector(_: Any) -> Any:
    return _VECTOR(), lambda *_: ir.Constant(_DOUBLES, None)


@_intrinsic
def add_scaled(_: Any, sums: Any, factor: Any, doubles: Any) -> Any:
    """Return `sums + factor * doubles[:8]`. It may be fused, so use it only for exact sums."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        row = builder.load(builder.bitcast(args[2], _DOUBLES.as_pointer()), align=8)
        kind = ir.FunctionType(_DOUBLES, [_DOUBLES] * 3)
        fused = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f64")
        return builder.call(fused, [_vector_of(builder, [args[1]] * LANES), row, args[0]])

    return _VECTOR(_VECTOR, types.float64, doubles), generate


@_intrinsic
def store_as_floats(_: Any, floats: Any, vector: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, args: Any) -> None:
        target = builder.bitcast(args[0], _SINGLES.as_pointer())
        builder.store(builder.fptrunc(args[1], _SINGLES), target, align=4)

    return types.void(floats, _VECTOR), generate


@_intrinsic
def store_on_grid(_: Any, doubles: Any, floats: Any, stride: Any, last: Any, shift: Any) -> Any:
    """Store `(floats[min(lane, last) * stride] + shift) - shift` in each `doubles[lane]`."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> None:
        target, source, stride, last, shift = args
        lanes = (last.type(lane) for lane in range(LANES))
        kept = (builder.select(builder.icmp_signed("<", n, last), n, last) for n in lanes)
        values = [builder.load(builder.gep(source, [builder.mul(n, stride)])) for n in kept]
        shifts = _vector_of(builder, [shift] * LANES)
        rounded = builder.fsub(builder.fadd(_vector_of(builder, values), shifts), shifts)
        target = builder.bitcast(target, _DOUBLES.as_pointer())
        builder.store(builder.fpext(rounded, _DOUBLES), target, align=8)

    return types.void(doubles, floats, types.int64, types.int64, types.float32), generate
