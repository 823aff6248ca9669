"""SIMD vectors as a Numba type, for kernels that process a tile of samples at once.

A tile is an array of shape (n_features, LANES) that holds `LANES` samples, so one load reads one
feature of all of them. LLVM maps the vectors onto the CPU's registers. Lane-wise operations
broadcast scalar operands, provided that at least one operand is a vector.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.extending import lower_builtin, models, register_model, type_callable

from ..common.arrays import FloatArray
from ..common.jit import jit_helper
from ..common.numba_internals import cgutils, get_cpu_features
from ..common.threads import divide_ceil

# Affects results (summation order only): float64 values per register, and samples per tile. Four
# accumulators of `LANES` values fill half of the CPU's registers (benchmarks/peers/mixture.py).
REGISTER_WIDTH, LANES = (8, 32) if "+avx512f" in get_cpu_features() else (4, 8)
# Affects results (summation order only): the features in a vector of `row_kernels.py`, and the
# samples in a float32 tile. Each fills two registers, so four accumulators hide the FMA latency.
BLOCK_WIDTH, FLOAT32_LANES = 2 * REGISTER_WIDTH, 4 * REGISTER_WIDTH
# Speed only, in bytes: the cache line size of x86-64.
_CACHE_LINE_BYTES = 64


def allocate_aligned(*shape: int, dtype: type = np.float64) -> FloatArray:
    """Return zeros aligned to a cache line, so that vector loads cross as few lines as possible."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(n_bytes + _CACHE_LINE_BYTES, np.uint8)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES
    return buffer[start : start + n_bytes].view(dtype).reshape(shape)


def count_tiles(n_samples: int) -> int:
    return divide_ceil(n_samples, LANES)


def round_up(value: int, multiple: int) -> int:
    return divide_ceil(value, multiple) * multiple


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Apply Numba's decorator, whose own annotation wrongly keeps the typing context parameter."""
    return extending.intrinsic(definition)


class Vector(types.Type):
    """The Numba type of `count` values of `dtype` that are held in registers."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}, {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: Vector) -> None:
        element_type = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element_type, vector_type.count))


def _get_vector_pointer(
    context: Any, builder: Any, signature: Any, arguments: Any, vector_type: Vector
) -> Any:
    """Return the address of ``array[index]``, the first two `arguments`, as a vector pointer."""
    array_type, index_types = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    index_values = cgutils.unpack_tuple(builder, arguments[1])
    index = [
        context.cast(builder, value, value_type, types.intp)
        for value, value_type in zip(index_values, index_types, strict=True)
    ]
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, context.get_value_type(vector_type).as_pointer())


def _get_tile_type(dtype: Any) -> Vector:
    return Vector(dtype, FLOAT32_LANES if dtype == types.float32 else LANES)


def _make_load(n_values: int | None = None) -> Any:
    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        """Return `n_values`, or a tile's lanes, from ``array[index]`` on, with no bounds check."""
        vector_type = Vector(array.dtype, n_values) if n_values else _get_tile_type(array.dtype)

        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = _get_vector_pointer(context, builder, signature, arguments, vector_type)
            return builder.load(pointer, align=1, typ=context.get_value_type(vector_type))

        return (vector_type(array, index), generate_code) if array.layout == "C" else None

    return load


load, load_register, load_block = _make_load(), _make_load(REGISTER_WIDTH), _make_load(BLOCK_WIDTH)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector` from ``array[index]`` on, rounded to its dtype, without a bounds check."""
    stored_type = Vector(array.dtype, vector.count)

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _get_vector_pointer(context, builder, signature, arguments, stored_type)
        value_type = context.get_value_type(stored_type)
        is_exact = stored_type == vector
        value = arguments[2] if is_exact else builder.fptrunc(arguments[2], value_type)
        builder.store(value, pointer, align=1)

    is_compatible = array.layout == "C" and array.dtype in (vector.dtype, types.float32)
    return (types.none(array, index, vector), generate_code) if is_compatible else None


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to load the cache line of ``array[index]``."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _get_vector_pointer(context, builder, signature, arguments, Vector(types.int8, 1))
        # The options are: for reading, into all cache levels, as data.
        operands = [pointer, *map(cgutils.int32_t, (0, 3, 1))]
        function_type = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, operands)

    return types.none(array, index), generate_code


def _find_vector_type(*operand_types: Any) -> Any:
    return next((type_ for type_ in operand_types if isinstance(type_, Vector)), None)


def _make_code_generator(
    emit_ir: Callable[..., Any], vector_type: Vector | None = None
) -> Callable[..., Any]:
    """Return a code generator that broadcasts scalar operands and then calls `emit_ir`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target_type = vector_type or _find_vector_type(*signature.args)
        undefined = context.get_value_type(target_type)(ir.Undefined)
        broadcast_mask = ir.VectorType(cgutils.int32_t, target_type.count)(None)
        operands = []
        for value, value_type in zip(arguments, signature.args, strict=True):
            if value_type != target_type:
                scalar = context.cast(builder, value, value_type, target_type.dtype)
                in_first_lane = builder.insert_element(undefined, scalar, cgutils.int32_t(0))
                value = builder.shuffle_vector(in_first_lane, undefined, broadcast_mask)
            operands.append(value)
        return emit_ir(builder, *operands)

    return generate_code


def _define_lanewise(
    emit_ir: Callable[..., Any], *operand_types: Any, return_type: Any = None
) -> Any:
    """Return the signature and the code generator of a lane-wise intrinsic."""
    signature = (return_type or _find_vector_type(*operand_types))(*operand_types)
    return signature, _make_code_generator(emit_ir)


def _call_llvm(
    builder: Any, name: str, *operands: Any, return_type: Any = None, **options: Any
) -> Any:
    """Emit a call of the LLVM intrinsic `name`, overloaded for the last operand's vector type."""
    vector_type = operands[-1].type
    function_type = ir.FunctionType(
        return_type or vector_type, [operand.type for operand in operands]
    )
    symbol = f"llvm.{name}.v{vector_type.count}{vector_type.element.intrinsic_name}"
    function = cgutils.get_or_insert_function(builder.module, function_type, symbol)
    return builder.call(function, operands, **options)


def _define_operator(operation: Any, emit_ir: Callable[..., Any]) -> None:
    type_callable(operation)(lambda _: lambda a, b: _find_vector_type(a, b))
    for operand_types in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(operation, *operand_types)(_make_code_generator(emit_ir))


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)


@intrinsic
def broadcast(_: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in each lane of a tile."""
    vector_type = _get_tile_type(scalar)
    return vector_type(scalar), _make_code_generator(lambda _, value: value, vector_type)


@intrinsic
def make_vector(_: Any, scalars: Any) -> Any:
    """Return a float64 vector of the numbers in the tuple `scalars`."""
    vector_type = Vector(types.float64, len(scalars))

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # Converting float32 values as a vector takes one instruction for all of them.
        dtype = types.float32 if scalars.dtype == types.float32 else types.float64
        vector = context.get_value_type(Vector(dtype, len(scalars)))(ir.Undefined)
        for lane, scalar in enumerate(cgutils.unpack_tuple(builder, arguments[0])):
            value = context.cast(builder, scalar, scalars.dtype, dtype)
            vector = builder.insert_element(vector, value, cgutils.int32_t(lane))
        return builder.fpext(vector, context.get_value_type(vector_type))

    return vector_type(scalars), generate_code


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a·b + c, fused where the CPU supports it."""
    return _define_lanewise(
        lambda builder, *values: _call_llvm(builder, "fmuladd", *values), a, b, c
    )


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    return _define_lanewise(lambda builder, value: _call_llvm(builder, "sqrt", value), a)


@intrinsic
def select_greater(_: Any, a: Any, b: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` in the lanes where a > b, and `if_false` in the others."""

    def emit_ir(builder: Any, a: Any, b: Any, if_true: Any, if_false: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), if_true, if_false)

    return _define_lanewise(emit_ir, a, b, if_true, if_false)


@intrinsic
def mask_greater(_: Any, a: Any, b: Any) -> Any:
    """Return an int64 mask with a bit set for each lane where a > b."""

    def emit_ir(builder: Any, a: Any, b: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(a.type.count))
        return builder.zext(mask, ir.IntType(64))

    return _define_lanewise(emit_ir, a, b, return_type=types.int64)


@intrinsic
def count_lanes(_: Any, mask: Any) -> Any:
    """Return the number of bits set in `mask`."""
    return mask(mask), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@intrinsic
def find_first_lane(_: Any, mask: Any) -> Any:
    """Return the index of the lowest bit set in `mask`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return mask(mask), generate_code


@intrinsic
def reduce_add(_: Any, a: Any) -> Any:
    """Return the sum of the lanes, in an order that LLVM chooses."""

    def emit_ir(builder: Any, value: Any) -> Any:
        element_type = value.type.element
        options = {"return_type": element_type, "fastmath": ("reassoc",)}
        return _call_llvm(builder, "vector.reduce.fadd", element_type(0), value, **options)

    return _define_lanewise(emit_ir, a, return_type=a.dtype)


@intrinsic
def _add_to_exponent(_: Any, a: Any, increment: Any) -> Any:
    """Return a·2ⁿ for the integer n in the low mantissa bits of `increment`."""

    def emit_ir(builder: Any, a: Any, increment: Any) -> Any:
        int_type = ir.VectorType(ir.IntType(64), a.type.count)
        exponent = builder.shl(builder.bitcast(increment, int_type), int_type([52] * a.type.count))
        return builder.bitcast(builder.add(builder.bitcast(a, int_type), exponent), a.type)

    return _define_lanewise(emit_ir, a, increment)


# Adding this to a float64 leaves the nearest integer in the low mantissa bits.
_ROUNDING_OFFSET = 1.5 * 2.0**52
# log 2, as the nearest float64 and the remainder.
_LOG_2_HIGH, _LOG_2_LOW = math.log(2), 2.3190468138462996e-17
# Affects results (rounding only): degree 12 reaches float64 precision for |x| ≤ log(2) / 2
# (test_fit_matches_sklearn).
_TAYLOR_COEFFICIENTS = np.array([1 / math.factorial(power) for power in range(12, -1, -1)])


@jit_helper
def exp(x: Any) -> Any:
    """Return eˣ to a few units in the last place, for float64 lanes with |x| ≤ 700."""
    # With x = n·log 2 + remainder, eˣ = 2ⁿ·exp(remainder).
    offset_exponent = fma(x, 1 / _LOG_2_HIGH, _ROUNDING_OFFSET)
    neg_exponent = _ROUNDING_OFFSET - offset_exponent
    remainder = fma(neg_exponent, _LOG_2_LOW, fma(neg_exponent, _LOG_2_HIGH, x))
    series = broadcast(_TAYLOR_COEFFICIENTS[0])
    for term in range(1, len(_TAYLOR_COEFFICIENTS)):
        series = fma(series, remainder, _TAYLOR_COEFFICIENTS[term])
    return _add_to_exponent(series, offset_exponent)


@jit_helper
def multiply_four_rows(
    matrix: FloatArray, biases: FloatArray, row: int, tiles: FloatArray, tile: int, width: int
) -> Any:
    """Return rows `row` to `row + 3` of ``matrix[:, :width] @ tiles[tile, :width] + biases``.

    `matrix` has shape (n_rows, n_features), `biases` (n_rows,), and `tiles` (n_tiles, n_features,
    LANES). Each of the four results is a vector.
    """
    y0, y1 = broadcast(biases[row]), broadcast(biases[row + 1])
    y2, y3 = broadcast(biases[row + 2]), broadcast(biases[row + 3])
    for feature in range(np.uint64(width)):
        x = load(tiles, (tile, feature, 0))
        y0 = fma(x, matrix[np.uint64(row), feature], y0)
        y1 = fma(x, matrix[np.uint64(row + 1), feature], y1)
        y2 = fma(x, matrix[np.uint64(row + 2), feature], y2)
        y3 = fma(x, matrix[np.uint64(row + 3), feature], y3)
    return y0, y1, y2, y3
