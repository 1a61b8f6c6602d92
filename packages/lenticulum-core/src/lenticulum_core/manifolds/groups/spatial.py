"""Poses in space: a position and a quaternion. A step is a translation and a rotation vector."""

from __future__ import annotations

from lenticulum_core.manifolds.groups import rotations
from lenticulum_core.manifolds.groups.rotations import cross, dot, plus
from lenticulum_core.manifolds.groups.series import Tuple, cotangent_terms, sinc


def compose(a: Tuple, b: Tuple) -> Tuple:
    return plus(a, 1.0, rotations.adjoint(a[3:], b)) + rotations.compose(a[3:], b[3:])


def inverse(a: Tuple) -> Tuple:
    back = rotations.inverse(a[3:])
    return rotations.adjoint(back, (-a[0], -a[1], -a[2])) + back


def exp(v: Tuple) -> Tuple:
    """v + a·ω×v + b·ω×ω×v, where b = (θ − sin θ)/θ³ is written so that nothing cancels."""
    spin = v[3:]
    square = dot(spin, spin)
    a = sinc(square**0.5 / 2) ** 2 / 2
    g = cotangent_terms(square)[0]
    cot = 1 - g * square
    b = 2 * a * (0.25 - g * cot)
    once = cross(spin, v)
    return plus(plus(v, a, once), b, cross(spin, once)) + rotations.exp(spin)


def log(g: Tuple) -> Tuple:
    spin = rotations.log(g[3:])
    back = (-spin[0], -spin[1], -spin[2])
    return rotations.log_slope(back, rotations.bends(spin), g) + spin


def adjoint(g: Tuple, v: Tuple) -> Tuple:
    spin = rotations.adjoint(g[3:], v[3:])
    return plus(rotations.adjoint(g[3:], v), 1.0, cross(g, spin)) + spin


def bends(xi: Tuple) -> Tuple:
    return rotations.bends(xi[3:])


def log_slope(xi: Tuple, terms: Tuple, v: Tuple) -> Tuple:
    """The rotations' slope on each half, and its derivative along ξ's translation between them."""
    spin, turning = xi[3:], v[3:]
    once, moved = cross(spin, turning), cross(xi, turning)
    shift = plus(rotations.log_slope(spin, terms, v), 0.5, moved)
    shift = plus(shift, terms[0], plus(cross(xi, once), 1.0, cross(spin, moved)))
    shift = plus(shift, 2 * terms[1] * dot(xi, spin), cross(spin, once))
    return shift + rotations.log_slope(spin, terms, turning)
