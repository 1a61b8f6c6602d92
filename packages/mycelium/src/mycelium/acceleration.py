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
_RIDGE = 1e-6  # about the rounding of products in single precision
_ENTRY_SIZE = 4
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
    saved, start = iteration.save(), iteration.point()
    failed = not _extrapolate(iteration, start, progress)
    if failed or (
        progress.converged and not iteration.one_fixed_point and _repels(iteration, start)
    ):
        progress.restart()
        iteration.restore(saved)


def _extrapolate(iteration: Iteration, point: Array, progress: Progress) -> bool:
    mixer, step, best, since_best = _Anderson(len(point)), 0.0, np.inf, 0
    while progress.running:
        if (image := iteration.image()) is None:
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
        best, since_best = (
            (mixer.residual, 0) if mixer.residual < 0.9 * best else (best, since_best + 1)
        )
        if since_best > _PATIENCE:
            return False
    return True


class _Anderson:
    """Mixes the last images in the proportions under which their residuals cancel best.

    The history is single precision: it steers the search, and has no say in where that ends.
    """

    def __init__(self, size: int) -> None:
        self._residual_steps, self._image_steps = np.empty((2, _DEPTH, size), dtype=np.float32)
        self._gram = np.zeros((_DEPTH, _DEPTH))
        self._overlaps = np.zeros(_DEPTH)  # of each step with the latest residual
        self._last: tuple[Array, Array] | None = None
        self._count = self._seen = 0
        self._gain = 0.0
        self.residual = np.inf

    def forget(self) -> None:
        """Drop the history, which no longer describes the map."""
        self._count = 0

    def distance(self) -> float:
        """How far the beliefs may yet move: the residual, times the most that one has moved them.

        Steps alone would not tell, for they pause whenever a slow direction is being rediscovered.
        """
        return 2 * self._gain * self.residual if self._seen > 2 or not self.residual else np.inf

    def mix(self, point: Array, image: Array, step: float) -> Array:
        """The next point. ``step`` is how far the beliefs moved on the way to this one."""
        residual = image - point
        last, self._last = self._last, (residual, image)
        before, self.residual = self.residual, _norm(residual)
        if last is None or not (length := _norm(change := residual - last[0])):
            return image
        self._gain, self._seen = max(self._gain, step / length), self._seen + 1
        if self.residual > 2 * before:
            self.forget()
        slot, self._count = self._count % _DEPTH, self._count + 1
        used = min(self._count, _DEPTH)
        products = self._remember(slot, used, change, length, image, last[1])
        self._gram[slot, :used] = self._gram[:used, slot] = products
        self._overlaps[:used] += length * products
        self._overlaps[slot] = np.einsum("i,i", change, residual) / length
        gram = self._gram[:used, :used] + _RIDGE * np.eye(used)
        return self._corrected(image, np.linalg.solve(gram, self._overlaps[:used]))

    def _remember(
        self, slot: int, used: int, change: Array, length: float, image: Array, old: Array
    ) -> Array:
        """Store a step at unit length, and return its products with all those in use."""
        steps, products = self._residual_steps, {}

        def work(part: slice) -> None:
            steps[slot, part] = change[part] / length
            self._image_steps[slot, part] = (image[part] - old[part]) / length
            products[part.start or 0] = np.einsum("ij,j", steps[:used, part], steps[slot, part])

        in_pieces(work, len(image), _ENTRY_SIZE)
        return np.sum([products[start] for start in sorted(products)], axis=0, dtype=float)

    def _corrected(self, image: Array, weights: Array) -> Array:
        mixed, steps = np.empty(len(image)), self._image_steps[: len(weights)]
        single = weights.astype(np.float32)

        def work(part: slice) -> None:
            np.subtract(image[part], np.einsum("i,ij", single, steps[:, part]), out=mixed[part])

        in_pieces(work, len(image), _ENTRY_SIZE)
        return mixed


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
