"""Vector instructions for the matrix products, whose tiles LLVM would not keep in registers.

They are written in LLVM's portable form, and each processor's backend picks its own instructions.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from mome.numerics.compiled.loops.primitives import instruction


class _Vector(types.Type):
    def __init__(self, element: ir.Type, lanes: int) -> None:
        self.llvm_type = ir.VectorType(element, lanes)
        super().__init__(str(self.llvm_type))


register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm_type))
_INT32 = ir.IntType(32)
_EIGHT_DOUBLES, _SIXTEEN_INTS = _Vector(ir.DoubleType(), 8), _Vector(_INT32, 16)


def _vector_of(builder: Any, values: list) -> Any:
    vector = ir.Constant(ir.VectorType(values[0].type, len(values)), None)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INT32(lane))
    return vector


def _load(builder: Any, pointer: Any, kind: ir.Type) -> Any:
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=4)


def _store(builder: Any, pointer: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=4)


def _zeros(kind: _Vector) -> Any:
    return instruction(lambda _: (kind(), lambda *_: ir.Constant(kind.llvm_type, None)))


zero_doubles, zero_ints = _zeros(_EIGHT_DOUBLES), _zeros(_SIXTEEN_INTS)


@instruction
def add_scaled(_: Any, sums: Any, factor: Any, doubles: Any) -> Any:
    """Return `sums + factor * doubles[:8]`. It may be fused, so use it only for exact sums."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        kind = args[0].type
        signature = ir.FunctionType(kind, [kind] * 3)
        fused = cgutils.get_or_insert_function(builder.module, signature, "llvm.fmuladd.v8f64")
        factors, row = _vector_of(builder, [args[1]] * 8), _load(builder, args[2], kind)
        return builder.call(fused, [factors, row, args[0]])

    return _EIGHT_DOUBLES(_EIGHT_DOUBLES, types.float64, doubles), generate


@instruction
def add_pair_products(_: Any, sums: Any, pair: Any, pairs: Any) -> Any:
    """Add to each of 16 sums the dot product of `pair` and its lane's pair of 16-bit integers."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        shorts, ints = ir.VectorType(ir.IntType(16), 32), ir.VectorType(_INT32, 32)
        left = builder.bitcast(_vector_of(builder, [args[1]] * 16), shorts)
        right = _load(builder, args[2], shorts)
        products = builder.mul(builder.sext(left, ints), builder.sext(right, ints))
        lanes = (args[0].type([*range(first, 32, 2)]) for first in (0, 1))
        dots = builder.add(*(builder.shuffle_vector(products, products, half) for half in lanes))
        return builder.add(args[0], dots)

    return _SIXTEEN_INTS(_SIXTEEN_INTS, types.int32, pairs), generate


@instruction
def store_as_floats(_: Any, floats: Any, ints: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, args: Any) -> None:
        _store(builder, args[0], builder.sitofp(args[1], ir.VectorType(ir.FloatType(), 16)))

    return types.void(floats, _SIXTEEN_INTS), generate


@instruction
def store_with_bias(_: Any, floats: Any, doubles: Any, bias: Any) -> Any:
    """Round 8 sums to fp32, add `bias[:8]`, and store them."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> None:
        kind = ir.VectorType(ir.FloatType(), 8)
        rounded = builder.fptrunc(args[1], kind)
        _store(builder, args[0], builder.fadd(rounded, _load(builder, args[2], kind)))

    return types.void(floats, _EIGHT_DOUBLES, bias), generate


@instruction
def store_on_grid(_: Any, doubles: Any, floats: Any, stride: Any, last: Any, shift: Any) -> Any:
    """Store `(floats[min(lane, last) * stride] + shift) - shift` in each of `doubles[:8]`."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> None:
        target, source, stride, last, shift = args
        lanes = (last.type(lane) for lane in range(8))
        kept = (builder.select(builder.icmp_signed("<", n, last), n, last) for n in lanes)
        values = [builder.load(builder.gep(source, [builder.mul(n, stride)])) for n in kept]
        shifts = _vector_of(builder, [shift] * 8)
        rounded = builder.fsub(builder.fadd(_vector_of(builder, values), shifts), shifts)
        _store(builder, target, builder.fpext(rounded, _EIGHT_DOUBLES.llvm_type))

    return types.void(doubles, floats, types.int64, types.int64, types.float32), generate
