"""Back-substitution with many right-hand sides, for samples and for free directions."""

from __future__ import annotations

from lenticulum.compiled.compiling import kernel, wide
from lenticulum.compiled.interrupts import allow_interrupt
from lenticulum.compiled.lanes import at
from lenticulum.gaussian.kernels.records import Records, Terms, Tree, padded, span_of
from lenticulum.gaussian.kernels.rotations import TARGET, VARIANCE
from lenticulum_core.arrays import Array, Integers


@kernel
def substitute(
    terms: Terms,
    tree: Tree,
    spans: Records,
    stored: Array,
    values: Array,
    rounding: float,
    sides: Array,
    coordinates: Integers,
    weights: Array,
) -> None:
    """Solve (unit triangle) · x = values in place, for ``values`` shaped (coordinates, n).

    An entry that cancels to ``rounding`` of its terms becomes exactly 0. ``sides`` receives the
    target and variance of each conditional; the last two arguments are scratch.
    """
    count = values.shape[1]
    for index in range(len(tree.fronts) - 1, -1, -1):
        front, column = tree.fronts[index], 0
        for member in range(front.members_at, front.members_at + front.member_count):
            node = wide(tree.members[member])
            size = wide(terms.sizes[node])
            for coordinate in range(size):
                coordinates[column] = (
                    span_of(spans, node).coordinate_base + node * size + coordinate
                )
                column += 1
        side = padded(wide(front.width))
        for i in range(front.pivots - 1, -1, -1):
            allow_interrupt(side * count)
            row, out = (
                at(stored, front.stored_at + i * (side + 2)),
                at(values, coordinates[i] * count),
            )
            sides[TARGET, coordinates[i]] = row[side + TARGET]
            sides[VARIANCE, coordinates[i]] = row[side + VARIANCE]
            for n in range(count):
                weights[n] = 0.0
            for j in range(i + 1, front.width):
                entry, later = row[j], at(values, coordinates[j] * count)
                if entry != 0:
                    for n in range(count):
                        out[n] -= entry * later[n]
                        weights[n] += abs(entry * later[n])
            for n in range(count):
                if abs(out[n]) <= rounding * weights[n]:
                    out[n] = 0.0
