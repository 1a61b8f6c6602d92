"""Anderson acceleration of a slow iteration, with a check that its fixed point is a stable one.

Products go through einsum: BLAS would wake its threads, which then spin on the solver's cores.
"""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from lenticulum_core.arrays import Array
from lenticulum_core.threads import in_pieces
from mycelium.convergence import Progress

_DEPTH = 20
_PATIENCE = 60  # sweeps without a tenth off the residual
_SKETCH = 8191  # a prime, which no array's period shares
_RIDGE = 1e-8
_ENTRY_SIZE = 4
_OFF_THE_CHART = 1e10
_PROBE = 1e-4
_PROBES = 20


class Iteration(Protocol):
    """An iteration whose state is a vector, scaled so that its entries are comparable."""

    one_fixed_point: bool

    def point(self) -> Array:
        """The present state."""

    def image(self) -> Array | None:
        """Where one plain sweep takes the state; None if there is no such vector."""

    def move(self, point: Array, *, probing: bool = False) -> float | None:
        """Go there, and return how far the beliefs moved; None if the point is not admissible."""

    def save(self) -> Any:
        """What :meth:`restore` needs to come back here."""

    def restore(self, saved: Any) -> None:
        """Come back."""


def accelerate(iteration: Iteration, progress: Progress) -> None:
    """Run until ``progress`` is satisfied. If that fails, come back, so that plain sweeps go on."""
    saved, unique = iteration.save(), iteration.one_fixed_point
    start = None if unique else iteration.point()
    failed = not _extrapolate(iteration, progress)
    if failed or (progress.converged and start is not None and _repels(iteration, start)):
        progress.restart()
        iteration.restore(saved)


def _extrapolate(iteration: Iteration, progress: Progress) -> bool:
    point = iteration.point()
    mixer, step, best, since_best = _Anderson(len(point)), 0.0, np.inf, 0
    while progress.running:
        if (image := iteration.image()) is None or not _norm(image) < _OFF_THE_CHART:
            return False
        point, recent = mixer.mix(point, image, step), step
        moved = iteration.move(point)
        if moved is None:
            mixer.forget()
            point, moved = image, iteration.move(image)
        if moved is None or not np.isfinite(moved):
            return False
        step = moved
        progress.record(step, left=max(mixer.distance(), step, recent))
        residual = mixer.residuals[-1]
        best, since_best = (residual, 0) if residual < 0.9 * best else (best, since_best + 1)
        if since_best > _PATIENCE:
            return False
    return True


class _Anderson:
    """Mixes the last images in the proportions under which their residuals cancel best.

    The history only steers the search, and has no say in where that ends. So images are kept in
    single precision, and long residuals as a random sketch, which keeps their angles.
    """

    def __init__(self, size: int) -> None:
        self._width = min(size, _SKETCH)
        self._signs = np.random.default_rng(0).choice(np.array([-1, 1], np.int8), size)
        self._residual_steps = np.empty((_DEPTH, self._width))
        self._image_steps = np.empty((_DEPTH, size), dtype=np.float32)
        self._gram = np.zeros((_DEPTH, _DEPTH))
        self._last: tuple[Array, Array] | None = None
        self._count, self._gain = 0, 0.0
        self.residuals: list[float] = []

    def forget(self) -> None:
        """Drop the history, which no longer describes the map."""
        self._count = 0

    def distance(self) -> float:
        """How far the beliefs may yet move: the residual, times the most that one has moved them.

        Steps alone would not tell, for they pause while a slow direction is being discovered. The
        residual pauses too, and that is the sign that the worst direction has not been seen yet.
        """
        *earlier, residual = self.residuals[-4:]
        if len(earlier) < 3 or not all(earlier):
            return np.inf if residual else 0.0
        rate = max((residual / earlier[-back]) ** (1 / back) for back in (2, 3))
        return float(self._gain * residual / (1 - min(max(rate, 0.5), 0.995)))

    def mix(self, point: Array, image: Array, step: float) -> Array:
        """The next point. ``step`` is how far the beliefs moved on the way to this one."""
        residual = self._sketch(image - point)
        last, self._last = self._last, (residual, image)
        self.residuals.append(_norm(residual))
        if last is None or not (length := _norm(residual - last[0])):
            return image
        self._gain = max(self._gain, step / length)
        if self.residuals[-1] > 2 * self.residuals[-2]:
            self.forget()
        slot, self._count = self._count % _DEPTH, self._count + 1
        steps = self._residual_steps[: self._count]
        steps[slot], used = (residual - last[0]) / length, len(steps)
        self._gram[slot, :used] = self._gram[:used, slot] = np.einsum("ij,j", steps, steps[slot])
        gram = self._gram[:used, :used] + _RIDGE * np.eye(used)
        weights = np.linalg.solve(gram, np.einsum("ij,j", steps, residual)).astype(np.float32)
        mixed, history = np.empty(len(image)), self._image_steps[:used]

        def combine(part: slice) -> None:
            history[slot, part] = (image[part] - last[1][part]) / length
            np.subtract(image[part], np.einsum("i,ij", weights, history[:, part]), out=mixed[part])

        in_pieces(combine, len(image), _ENTRY_SIZE)
        return mixed

    def _sketch(self, vector: Array) -> Array:
        vector *= self._signs
        rest = len(vector) % self._width
        sketch: Array = vector[rest:].reshape(-1, self._width).sum(axis=0)
        sketch[:rest] += vector[:rest]
        return sketch


def _repels(iteration: Iteration, start: Array) -> bool:
    """Whether plain sweeps, however damped, would leave this fixed point.

    Arnoldi's method looks for an eigenvalue of the sweep whose real part exceeds 1. It begins with
    the way that the acceleration came, which holds any growing direction that was cancelled.
    """
    saved, point, centre = iteration.save(), iteration.point(), iteration.image()
    basis, hessenberg = [point - start], np.zeros((_PROBES + 1, _PROBES))
    length = _norm(basis[0])
    while centre is not None and length > 1e-6 and (size := len(basis)) <= _PROBES:
        basis[-1] = basis[-1] / length
        admissible = iteration.move(point + _PROBE * basis[-1], probing=True) is not None
        if not admissible or (image := iteration.image()) is None:
            break
        response = (image - centre) / _PROBE
        for row, vector in enumerate(basis):
            hessenberg[row, size - 1] = np.einsum("i,i", vector, response)
            response -= hessenberg[row, size - 1] * vector
        length = hessenberg[size, size - 1] = _norm(response)
        basis.append(response)
    iteration.restore(saved)
    size = len(basis) - 1
    if not size:
        return False
    values, vectors = np.linalg.eig(hessenberg[:size, :size])
    return bool((values.real - hessenberg[size, size - 1] * np.abs(vectors[-1]) > 1 + _PROBE).any())


def _norm(vector: Array) -> float:
    return float(np.sqrt(np.einsum("i,i", vector, vector)))
