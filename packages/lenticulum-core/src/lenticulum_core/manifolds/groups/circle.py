"""Angles: (θ,)."""

from __future__ import annotations

from lenticulum_core.manifolds.groups.series import Tuple, wrapped


def compose(a: Tuple, b: Tuple) -> Tuple:
    return (wrapped(a[0] + b[0]),)


def inverse(a: Tuple) -> Tuple:
    return (wrapped(-a[0]),)


def exp(v: Tuple) -> Tuple:
    return (wrapped(v[0]),)


def log(g: Tuple) -> Tuple:
    return g


def adjoint(g: Tuple, v: Tuple) -> Tuple:
    return v


def bends(xi: Tuple) -> Tuple:
    return xi


def log_slope(xi: Tuple, terms: Tuple, v: Tuple) -> Tuple:
    return v
