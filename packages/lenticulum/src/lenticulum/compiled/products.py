"""Dense matrix products, in tiles that stay in the processor's registers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic

from lenticulum.compiled.compiling import step, subroutine, wide
from lenticulum.compiled.lanes import LANES, Pointer, at, short_loops

TILE_ROWS = 4
# Four rows of sixteen numbers would not fit into narrower registers.
_ROOMY = "+avx512f" in (config.CPU_FEATURES or codegen.get_host_cpu_features())


class Matrix(NamedTuple):
    """Entry (i, j) is start[i · down + j · across]."""

    start: Pointer
    down: int
    across: int


def _tile(width: int) -> Callable[..., Any]:
    """out[:rows, column:][:, :width] −= a · b[:depth, column:], for at most TILE_ROWS rows."""
    vector, index = ir.VectorType(ir.DoubleType(), width), ir.IntType(64)
    everywhere = ir.VectorType(ir.IntType(32), width)(None)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        out, a, b = (cgutils.unpack_tuple(builder, matrix) for matrix in values[:3])
        rows, column, depth = values[3:]

        def entry(matrix: Any, i: Any, j: Any) -> Any:
            offset = builder.add(builder.mul(i, matrix[1]), builder.mul(j, matrix[2]))
            return builder.gep(matrix[0], [offset])

        def run(matrix: Any, i: Any) -> Any:
            start = builder.gep(entry(matrix, i, index(0)), [column])
            return builder.bitcast(start, vector.as_pointer())

        # A missing row repeats the first, and so stores the same result again without a branch.
        lines = [
            builder.select(builder.icmp_signed("<", index(i), rows), index(i), index(0))
            for i in range(TILE_ROWS)
        ]
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in lines]
        with cgutils.for_range(builder, depth) as loop:
            right = builder.load(run(b, loop.index), align=8)
            for line, total in zip(lines, sums, strict=True):
                left = builder.load(entry(a, line, loop.index))
                left = builder.insert_element(vector(None), left, index(0))
                left = builder.shuffle_vector(left, left, everywhere)
                term = builder.fmul(left, right, flags=("contract",))
                builder.store(builder.fadd(builder.load(total), term, flags=("contract",)), total)
        olds = [builder.load(run(out, line), align=8) for line in lines]
        for line, old, total in zip(lines, olds, sums, strict=True):
            builder.store(builder.fsub(old, builder.load(total)), run(out, line), align=8)
        return context.get_dummy_value()

    def tile(typing: Any, out: Any, a: Any, b: Any, rows: Any, column: Any, depth: Any) -> Any:
        return types.void(out, a, b, *(types.int64,) * 3), generate

    return intrinsic(tile)  # type: ignore[no-any-return]


_narrow_tile, _middle_tile, _broad_tile = _tile(LANES), _tile(2 * LANES), _tile(4 * LANES)


@step
def corner(matrix: Matrix, row: int, column: int) -> Matrix:
    """matrix[row:, column:]."""
    start = at(matrix.start, row * matrix.down + column * matrix.across)
    return Matrix(start, matrix.down, matrix.across)


@step
def subtract_strip(out: Matrix, a: Matrix, b: Matrix, rows: int, columns: int, depth: int) -> None:
    """out −= a · b for at most TILE_ROWS rows, with ``columns`` rounded up to whole lanes.

    The rows of ``out`` and ``b`` must be contiguous.
    """
    short_loops()
    column = 0
    while _ROOMY and columns - column > 3 * LANES:
        _broad_tile(out, a, b, rows, column, depth)
        column += 4 * LANES
    while columns - column > LANES:
        _middle_tile(out, a, b, rows, column, depth)
        column += 2 * LANES
    if column < columns:
        _narrow_tile(out, a, b, rows, column, depth)


@subroutine
def subtract_product(
    out: Matrix, a: Matrix, b: Matrix, rows: int, columns: int, depth: int
) -> None:
    """:func:`subtract_strip` for any number of rows."""
    short_loops()
    for row in range(0, rows, TILE_ROWS):
        subtract_strip(
            corner(out, row, wide(0)), corner(a, row, wide(0)), b, rows - row, columns, depth
        )
