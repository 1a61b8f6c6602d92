"""Arithmetic on four numbers at once, and bare pointers to feed it.

Fronts are mostly a few numbers wide, where the set-up of an auto-vectorised loop costs more than
the loop. Rows are therefore padded to whole lanes and the vectors are spelled out. LLVM maps them
to whatever the processor has. A plain number in place of a vector fills every lane.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 4
Pointer: TypeAlias = Any

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(32)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="lenticulum.Lanes")


register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
_LANES = _LanesType()
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def _vector(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(None), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))


def _call(builder: Any, name: str, *values: Any, flags: tuple[str, ...] = ()) -> Any:
    signature = ir.FunctionType(_VECTOR, [_VECTOR] * len(values))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}f64")
    return builder.call(function, values, fastmath=flags)


def _lanewise(result: Any, kinds: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_vector(builder, value) for value in values))

    return result(*(kind if kind == _LANES else types.float64 for kind in kinds)), generate


def _address(builder: Any, pointer: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [offset]), _VECTOR.as_pointer())


@_intrinsic
def at(typing: Any, base: Any, offset: Any) -> Any:
    """A pointer ``offset`` items into a contiguous array, or past another pointer."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = values[0]
        if isinstance(base, types.Array):
            start = context.make_array(base)(context, builder, start).data
        return builder.gep(start, [values[1]])

    return types.CPointer(base.dtype)(base, types.intp), generate


@_intrinsic
def load(typing: Any, pointer: Any, offset: Any) -> Any:
    """pointer[offset : offset + LANES]."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(builder, *values), align=8)

    return _LANES(pointer, types.intp), generate


@_intrinsic
def store(typing: Any, pointer: Any, offset: Any, value: Any) -> Any:
    """pointer[offset : offset + LANES] = value."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(_vector(builder, values[2]), _address(builder, *values[:2]), align=8)
        return context.get_dummy_value()

    return types.void(pointer, types.intp, value), generate


@_intrinsic
def lanes(typing: Any, value: Any) -> Any:
    """A number in every lane."""
    return _lanewise(_LANES, (value,), lambda builder, vector: vector)


@_intrinsic
def times(typing: Any, a: Any, b: Any) -> Any:
    """a · b."""
    return _lanewise(_LANES, (a, b), lambda builder, a, b: builder.fmul(a, b))


@_intrinsic
def times_plus(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a · b + c."""
    return _lanewise(_LANES, (a, b, c), lambda builder, *abc: _call(builder, "fmuladd", *abc))


@_intrinsic
def magnitude(typing: Any, a: Any) -> Any:
    """|a|."""
    return _lanewise(_LANES, (a,), lambda builder, a: _call(builder, "fabs", a))


@_intrinsic
def unless_cancelled(typing: Any, result: Any, term: Any, share: Any) -> Any:
    """``result``, or exactly 0 where it is below about ``share`` of a term that went into it."""

    def emit(builder: Any, result: Any, term: Any, share: Any) -> Any:
        # Scaled so that ``share`` of the term is half its last digit: is the sum just the term?
        scale = builder.fdiv(_VECTOR([2.0**-53] * LANES), share)
        noise = builder.fcmp_ordered("==", _call(builder, "fmuladd", result, scale, term), term)
        return builder.select(noise, _VECTOR(None), result)

    return _lanewise(_LANES, (result, term, share), emit)


@_intrinsic
def total(typing: Any, a: Any) -> Any:
    """The sum of the lanes."""

    def emit(builder: Any, a: Any) -> Any:
        p, q, r, s = (builder.extract_element(a, _INDEX(lane)) for lane in range(LANES))
        return builder.fadd(builder.fadd(p, r), builder.fadd(q, s))

    return _lanewise(types.float64, (a,), emit)


@_intrinsic
def no_memset(typing: Any) -> Any:
    """Keeps LLVM from turning a loop of a few stores into a library call, which is slower."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "~{memory}", [], side_effect=True)
        return context.get_dummy_value()

    return types.void(), generate


@_intrinsic
def short_loops(typing: Any) -> Any:
    """Tells LLVM not to unroll or vectorise this function's loops, which mostly run a few times."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.function.attributes.add("optsize")
        return context.get_dummy_value()

    return types.void(), generate


@_intrinsic
def plus(typing: Any, a: Any, b: Any) -> Any:
    """a + b."""
    return _lanewise(_LANES, (a, b), lambda builder, a, b: builder.fadd(a, b))


@_intrinsic
def larger(typing: Any, a: Any, b: Any) -> Any:
    """max(a, b), where neither is NaN. A select would become a masked store, which is slow."""
    return _lanewise(
        _LANES, (a, b), lambda builder, *ab: _call(builder, "maxnum", *ab, flags=("nnan", "nsz"))
    )


@_intrinsic
def least_positive(typing: Any, least: Any, a: Any) -> Any:
    """min(least, a), ignoring the zeros of ``a``."""

    def emit(builder: Any, least: Any, a: Any) -> Any:
        a = builder.select(builder.fcmp_ordered(">", a, _VECTOR(None)), a, least)
        return builder.select(builder.fcmp_ordered("<", a, least), a, least)

    return _lanewise(_LANES, (least, a), emit)


@_intrinsic
def is_type(typing: Any, value: Any, kind: Any) -> Any:
    """Whether a named tuple is of a given class: a constant."""
    answer = value.instance_class is kind.instance_class
    return types.boolean(value, kind), lambda context, *_: context.get_constant(
        types.boolean, answer
    )


@_intrinsic
def minus_product(typing: Any, high: Any, low: Any, a: Any, b: Any) -> Any:
    """(high + low) − a · b as a new pair, in twice the precision. Compilers must not fuse this."""
    pair = types.UniTuple(types.float64, 2)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        high, low, a, b = values
        kind = ir.FunctionType(a.type, [a.type] * 3)
        fma = cgutils.get_or_insert_function(builder.module, kind, "llvm.fma.f64")
        product = builder.fmul(a, b)
        product_error = builder.call(fma, [a, b, builder.fneg(product)])
        rounded = builder.fsub(high, product)
        taken = builder.fsub(high, rounded)
        kept = builder.fsub(high, builder.fadd(rounded, taken))
        error = builder.fadd(kept, builder.fsub(taken, product))
        low = builder.fadd(low, builder.fsub(error, product_error))
        return context.make_tuple(builder, pair, [rounded, low])

    return pair(*(types.float64,) * 4), generate


@_intrinsic
def lane(typing: Any, a: Any, index: Any) -> Any:
    """a[index]."""
    return types.float64(a, types.intp), lambda _, builder, __, values: builder.extract_element(
        *values
    )


@_intrinsic
def gather(typing: Any, pointer: Any, offsets: Any) -> Any:
    """pointer[offsets[0 : LANES]]."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _VECTOR(None)
        for index in map(_INDEX, range(LANES)):
            offset = builder.load(builder.gep(values[1], [index]))
            vector = builder.insert_element(
                vector, builder.load(builder.gep(values[0], [offset])), index
            )
        return vector

    return _LANES(pointer, offsets), generate
