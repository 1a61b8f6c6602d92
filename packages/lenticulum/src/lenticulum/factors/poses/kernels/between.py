"""The residual of a relative pose and its derivatives, from core's own formulas, compiled."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from numba.extending import register_jitable
from numba.np.unsafe.ndarray import to_fixed_tuple

from lenticulum.compiled.compiling import kernel
from lenticulum_core.arrays import Array
from lenticulum_core.manifolds.groups import circle, planar, rotations, series, spatial
from lenticulum_core.manifolds.spaces import Motions

for _module in (series, circle, planar, rotations, spatial):
    for _, _formula in inspect.getmembers(_module, inspect.isfunction):
        if _formula.__module__ == _module.__name__:
            register_jitable(error_model="numpy", forceinline=True, _nrt=False)(_formula)


@cache
def kernel_for(space: Motions) -> Callable[..., Any]:
    """With r = Log(z⁻¹·x⁻¹·y), ∂r/∂y is Log's slope, and ∂r/∂x is that times −Ad(y⁻¹·x)."""
    width, size, group = space.width, space.dimension, space.group
    compose, inverse, log, adjoint = group.compose, group.inverse, group.log, group.adjoint
    bends, log_slope = group.bends, group.log_slope
    axes = tuple(tuple(float(i == j) for j in range(size)) for i in range(size))

    @kernel
    def linearise(
        xs: Array, ys: Array, zs: Array, mixings: Array, rows: Array, targets: Array
    ) -> None:
        for n in range(len(rows)):
            x = to_fixed_tuple(xs[min(n, len(xs) - 1)], width)
            y = to_fixed_tuple(ys[min(n, len(ys) - 1)], width)
            z = to_fixed_tuple(zs[min(n, len(zs) - 1)], width)
            mixing, seen = mixings[min(n, len(mixings) - 1)], compose(inverse(x), y)
            residual, back = log(compose(inverse(z), seen)), inverse(seen)
            terms = bends(residual)
            for j in range(size):
                by_x = log_slope(residual, terms, adjoint(back, axes[j]))
                by_y = log_slope(residual, terms, axes[j])
                target = 0.0
                for i in range(size):
                    first = second = 0.0
                    for k in range(size):
                        first -= mixing[i, k] * by_x[k]
                        second += mixing[i, k] * by_y[k]
                    rows[n, i, j], rows[n, i, size + j] = first, second
                    target -= mixing[j, i] * residual[i]
                targets[n, j] = target

    return linearise
