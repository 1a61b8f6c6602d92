"""Rotations in space: unit quaternions (x, y, z, w), whose steps are rotation vectors."""

from __future__ import annotations

import numpy as np

from lenticulum_core.manifolds.groups.series import Number, Tuple, cotangent_terms, sinc


def cross(a: Tuple, b: Tuple) -> Tuple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def dot(a: Tuple, b: Tuple) -> Number:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def plus(a: Tuple, weight: Number, b: Tuple) -> Tuple:
    """a + weight·b."""
    return a[0] + weight * b[0], a[1] + weight * b[1], a[2] + weight * b[2]


def compose(a: Tuple, b: Tuple) -> Tuple:
    x, y, z = plus(plus(cross(a, b), a[3], b), b[3], a)
    return x, y, z, a[3] * b[3] - dot(a, b)


def inverse(a: Tuple) -> Tuple:
    return -a[0], -a[1], -a[2], a[3]


def exp(v: Tuple) -> Tuple:
    half = np.sqrt(dot(v, v)) / 2
    scale = sinc(half) / 2
    return scale * v[0], scale * v[1], scale * v[2], np.cos(half)


def log(g: Tuple) -> Tuple:
    """The shorter way round, as q and −q are one rotation."""
    sine = np.sqrt(dot(g, g))
    scale = (2.0 - 4.0 * (g[3] < 0)) * np.arctan2(sine, np.abs(g[3])) / (sine + (sine == 0))
    return scale * g[0], scale * g[1], scale * g[2]


def adjoint(g: Tuple, v: Tuple) -> Tuple:
    """The vector, rotated."""
    return plus(v, 2.0, cross(g, plus(cross(g, v), g[3], v)))


def bends(xi: Tuple) -> Tuple:
    return cotangent_terms(dot(xi, xi))


def log_slope(xi: Tuple, terms: Tuple, v: Tuple) -> Tuple:
    """(1 + ad/2 + G·ad²)·v, where ad is the cross product with ξ."""
    once = cross(xi, v)
    return plus(plus(v, 0.5, once), terms[0], cross(xi, once))
