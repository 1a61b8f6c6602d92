"""Poses in the plane: (x, y, θ)."""

from __future__ import annotations

import numpy as np

from lenticulum_core.manifolds.groups.series import Number, Tuple, cotangent_terms, sinc, wrapped


def turn(angle: Number, x: Number, y: Number) -> Tuple:
    """A vector, rotated."""
    cos, sin = np.cos(angle), np.sin(angle)
    return cos * x - sin * y, sin * x + cos * y


def compose(a: Tuple, b: Tuple) -> Tuple:
    x, y = turn(a[2], b[0], b[1])
    return a[0] + x, a[1] + y, wrapped(a[2] + b[2])


def inverse(a: Tuple) -> Tuple:
    x, y = turn(-a[2], a[0], a[1])
    return -x, -y, wrapped(-a[2])


def exp(v: Tuple) -> Tuple:
    """The chord of an arc points half-way round it."""
    shrink = sinc(v[2] / 2)
    x, y = turn(v[2] / 2, v[0], v[1])
    return shrink * x, shrink * y, wrapped(v[2])


def log(g: Tuple) -> Tuple:
    half, along = g[2] / 2, 1 - g[2] * g[2] * bends(g)[0]
    return along * g[0] + half * g[1], along * g[1] - half * g[0], g[2]


def adjoint(g: Tuple, v: Tuple) -> Tuple:
    x, y = turn(g[2], v[0], v[1])
    return x + g[1] * v[2], y - g[0] * v[2], v[2]


def bends(xi: Tuple) -> Tuple:
    return cotangent_terms(xi[2] * xi[2])


def log_slope(xi: Tuple, terms: Tuple, v: Tuple) -> Tuple:
    """(1 + ad/2 + G·ad²)·v, where ad is the bracket with ξ."""
    x, y = xi[1] * v[2] - xi[2] * v[1], xi[2] * v[0] - xi[0] * v[2]
    bend = terms[0] * xi[2]
    return v[0] + x / 2 - bend * y, v[1] + y / 2 + bend * x, v[2]
