"""Climbing to a maximum of the evidence, and making sure that it is one."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lenticulum.learning.evidence import Evidence
from lenticulum_core.arrays import Array, Mask

_ROUNDS = 8
_FARTHEST = 80.0  # e-foldings from the first value
_NOTICEABLE = 1e-3  # a change in the log evidence
_CURVATURE_STEP = 0.02
_PINNED = 0.3  # a standard error of a logarithm
_FLAT = 1e-5  # a curvature, in units of the scales


class Summit(NamedTuple):
    """Where a search ended."""

    point: Array
    value: float
    gradient: Array
    scales: Array
    idle: Mask  # coordinates that can go on without end in some direction, to no effect
    converged: bool


def climb(evidence: Evidence, value: float, method: str, tol: float) -> Summit:
    """From the first values, where the evidence is ``value``.

    An optimiser can stall on a plateau, as where a variance is far too small, or on a ridge. So
    each run is followed by long steps along the axes and by a Newton estimate of what is left.
    """
    point: Array = np.zeros(len(evidence.names))
    scales = np.ones(len(point))
    for index in np.flatnonzero(~evidence.logarithmic).tolist():
        scales[index] = _look_along(evidence, point, value, index, 1.0, leap=False).scale
    for attempt in range(_ROUNDS):
        (point, value, gradient), errors = _optimise(evidence, point, scales, method, tol)
        pinned = evidence.logarithmic & (errors < _PINNED)  # and so on no plateau
        views = [
            _View(point, value, errors[i], False)
            if pinned[i]
            else _look_along(evidence, point, value, i, s)
            for i, s in enumerate(scales)
        ]
        scales, idle = np.array([v.scale for v in views]), np.array([v.idle for v in views])
        summit = Summit(point, value, gradient, scales, idle, False)
        best = max(views, key=lambda view: view.value)
        if best.value > value + _NOTICEABLE / 10:
            point = best.point
            continue
        # On a ridge the slope by some logarithm stays near 1, however far the search has gone.
        level = np.abs(gradient).max() < 1e-2 and np.sum((gradient * scales) ** 2) < tol / 10
        if level and evidence.logarithmic.all():
            return summit._replace(converged=True)
        curvature = curvature_at(evidence, summit, _CURVATURE_STEP)
        strengths, axes = np.linalg.eigh(curvature)
        pulls = axes.T @ (gradient * scales * ~idle)
        left = np.sum(pulls**2 / np.maximum(np.abs(strengths), _FLAT)) / 2
        allowed = tol * (1e3 if attempt else 1)  # what a second run leaves is rounding
        summit = summit._replace(converged=left < allowed)
        if summit.converged:
            break
    return summit


def curvature_at(evidence: Evidence, summit: Summit, step: float) -> Array:
    """The negated Hessian in units of the scales, from one side. Idle coordinates get none."""
    point, scales, busy = summit.point, summit.scales, ~summit.idle
    rows = np.zeros((len(point), len(point)))
    for index in np.flatnonzero(busy):
        for signed in (step, -step):  # the other side, if this one is outside the model
            moved = point + signed * scales * (np.arange(len(point)) == index)
            value, gradient = evidence.with_gradient(moved, scales)
            if value > -np.inf:
                rows[index] = (summit.gradient - gradient) * scales * busy / signed
                break
    return (rows + rows.T) / 2


def covariance_root(evidence: Evidence, summit: Summit) -> tuple[Array, Mask]:
    """R with R·Rᵀ the coordinates' covariance, in units of the scales; and those that have none."""
    ahead, behind = (curvature_at(evidence, summit, s) for s in (_CURVATURE_STEP, -_CURVATURE_STEP))
    curvature = (ahead + behind) / 2 + np.diag(summit.idle.astype(float))
    strengths, axes = np.linalg.eigh(curvature)
    firm = strengths > 10 * _FLAT
    root = axes[:, firm] / np.sqrt(strengths[firm]) * ~summit.idle[:, None]
    return root, np.abs(axes[:, ~firm]).max(axis=1, initial=0.0) > 0.02


def _optimise(
    evidence: Evidence, origin: Array, scales: Array, method: str, tol: float
) -> tuple[tuple[Array, float, Array], Array]:
    """The best point that scipy visits, with its value and gradient; and rough errors."""
    from scipy.optimize import minimize

    visited: list[tuple[Array, float, Array]] = []
    smooth = method.lower() not in ("nelder-mead", "powell", "cobyla", "cobyqa")
    limit = np.where(evidence.logarithmic, _FARTHEST, np.inf)

    def loss(steps: Array) -> tuple[float, Array]:
        point, value, gradient = origin + steps * scales, -np.inf, np.zeros_like(scales)
        if np.all(np.abs(point) <= limit) and (smooth or not visited):
            value, gradient = evidence.with_gradient(point, scales)
        elif np.all(np.abs(point) <= limit):
            value = evidence.value(point)
        if value == -np.inf and visited:  # a wall that line searches can back away from
            worst = min(own for _, own, _ in visited)
            return visited[0][1] - worst + 1.0, gradient
        visited.append((point, value, gradient))
        return visited[0][1] - value, -gradient * scales

    def stop_when_level(intermediate_result: object) -> None:
        gains.append(max(value for _, value, _ in visited))
        before, last = np.diff([-np.inf, np.nan, *gains][-3:])
        # Gains that shrink fast leave about last² / before to come.
        if smooth and max(last * min(last / (before + 1e-300), 1.0), 1e-4 * before) < tol / 10:
            raise StopIteration

    gains: list[float] = []
    options = {"ftol": 0.0} if method == "L-BFGS-B" else {}
    result = minimize(  # type: ignore[call-overload]
        loss if smooth else lambda steps: loss(steps)[0],
        np.zeros(len(origin)),
        jac=smooth or None,
        method=method,
        callback=stop_when_level,
        options=options,
    )
    point, value, gradient = max(visited, key=lambda visit: visit[1])
    if not smooth:
        value, gradient = evidence.with_gradient(point, scales)
    inverse = result.get("hess_inv")  # a matrix only under BFGS, where it starts as the identity
    variances = np.abs(np.diag(inverse)) if isinstance(inverse, np.ndarray) else np.inf
    return (point, value, gradient), np.where(
        variances < _PINNED**2, np.sqrt(variances) * scales, np.inf
    )


class _View(NamedTuple):
    point: Array  # the best that was seen
    value: float
    scale: float  # about a standard error, with the other coordinates held
    idle: bool


def _look_along(
    evidence: Evidence, point: Array, value: float, index: int, step: float, *, leap: bool = True
) -> _View:
    """Step both ways along one axis, ever further until the evidence takes notice."""
    logarithmic, axis = evidence.logarithmic[index], np.arange(len(point)) == index
    seen = {0.0: value}

    def drop(offset: float) -> float:
        if offset not in seen:
            seen[offset] = evidence.value(point + offset * axis)
        return value - seen[offset]

    def bend(step: float) -> float:
        return abs(drop(step) + drop(-step))

    growth, longest = (3.0, 30.0) if logarithmic else (30.0, 1e15)
    while bend(step) > 1e3 and step > 1e-15:
        step /= 30
    while bend(step) < _NOTICEABLE and step < longest:
        step *= growth
    scale = step / np.sqrt(np.clip(bend(step), _NOTICEABLE, 1e3))
    idle = False
    for reach in (step, -step) if leap else ():
        while abs(drop(reach)) < _NOTICEABLE and abs(reach) < longest:
            reach *= growth
        idle |= abs(drop(reach)) < _NOTICEABLE
    best = max(seen, key=seen.__getitem__)
    scale = min(scale, 1.0) if logarithmic or step >= longest else scale
    return _View(point + best * axis, seen[best], scale, idle)
