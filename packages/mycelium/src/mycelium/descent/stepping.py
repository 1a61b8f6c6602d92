"""Gauss–Newton on points alone. No covariance is needed until they have settled."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from lenticulum_core import Space
from lenticulum_core.arrays import EPSILON, Array
from lenticulum_core.spaces import is_continuous
from mycelium.convergence import Progress
from mycelium.descent.chart import in_steps
from mycelium.descent.terrain import Points, Survey, Term, has_exact_rows, survey
from mycelium.fusing.fusion import Fuser, stepper
from mycelium.fusing.relinearising import SHORTEST, searched
from mycelium.graphs.model import Group, Model

_MEMORY = 5  # steps that are mixed
_QUICK = 0.15  # a ratio of successive steps
_COOLING = 2.0


class Descent:
    """Lowers the cost of some terms. Their symbolic work is done once."""

    def __init__(self, model: Model, terms: Sequence[Term], fuser: Fuser, first: Survey) -> None:
        self.terms, self._model, self._blur = terms, model, 0.0
        groups = [
            Group(tuple(s.tangent for s in term.plate.factor.spaces), term.plate.ids, None)
            for term in terms
        ]
        populations = in_steps(model, everywhere=True)
        flat = Model({s: own for s, own in populations.items() if is_continuous(s)}, [])
        self.fused = stepper(fuser, flat, groups, first.sites)

    def of(self, terms: Sequence[Term]) -> Descent:
        """The descent of other terms on the same elements, with the same symbolic work."""
        other = copy.copy(self)
        other.terms = terms
        return other

    def anneal(self, here: Survey) -> Survey:
        """From a heat at which doubtful terms are plain squares, down to their own shape."""
        squares = [
            float(np.max(term.survey(here.points, 1e100)[1]))
            for term in self.terms
            if term.doubtful
        ]
        heat = 2 * max(squares, default=0.0)
        while heat > 1:
            here = survey(self.terms, here.points, heat)
            step, length = self._step(here, fresh=True)
            here = self._along(here, step, length, heat)[0]
            heat /= _COOLING
        return survey(self.terms, here.points)

    def run(self, here: Survey, progress: Progress, patience: float = math.inf) -> Survey:
        """Step until ``progress`` is satisfied. The cost never rises, exact rows aside.

        A step's length is in the posterior's metric, so no coordinate moves by more deviations.
        While steps shrink quickly, the last factorisation serves again. Slow ones are mixed.
        """
        self._refuse_undefined(here)
        lengths: list[float] = []
        past: list[tuple[Array, Array]] = []
        fresh, was_fresh, slow = True, False, False
        while progress.running and not _hopeless(lengths, patience):
            step, length = self._step(here, fresh=fresh)
            blur = self._blur = self._blur if lengths and lengths[-1] < 1 else _blur(here)
            quick = not lengths or length <= _QUICK * lengths[-1]
            mixing = length < 1 and bool(lengths) and (slow or (fresh and was_fresh and not quick))
            there, taken = self._mixed(here, step, past) if mixing else (None, step)
            if there is None and (fresh or quick or slow):
                there, share = self._along(here, step, length, whole=not fresh)
                past, taken = [], share * step
            if there is None or (there is here and not fresh):
                fresh = True  # the last factorisation no longer serves
                continue
            slow, was_fresh = mixing, fresh
            lengths.append(length)
            left = _distance_left(lengths, blur, here.cost)
            past = [*past[-_MEMORY:], (step, taken)]
            gain, promise = here.cost - there.cost, length**2 / 2
            predicted = gain >= promise / 2 - _rounding(here.cost, blur)
            progress.record(length, left=left)
            if there is here and fresh and not progress.converged:
                progress.failure = "no step, however short, lowers the cost"
            fresh = not predicted or _far(step, here) or (slow and len(lengths) % _MEMORY == 0)
            here = there
        return here

    def _step(self, here: Survey, *, fresh: bool) -> tuple[Array, float]:
        offsets, square = self.fused.step(here.sites, refactor=fresh)
        flat = np.concatenate([offsets[space.tangent].ravel() for space in here.points])
        return flat, math.sqrt(max(square, 0.0))

    def _moved(self, here: Survey, step: Array, heat: float = 1.0) -> Survey:
        steps = _by_space(step, here.points)
        points = {space: space.retract(own, steps[space]) for space, own in here.points.items()}
        return survey(self.terms, points, heat, here)

    def _along(
        self, here: Survey, step: Array, length: float, heat: float = 1.0, *, whole: bool = False
    ) -> tuple[Survey, float]:
        """The longest share of a step that gains enough, if any; perhaps only the ``whole``."""
        tried: list[Survey] = []  # the last alone, as each holds every Jacobian
        exact, slack = has_exact_rows(here.sites), _rounding(here.cost, self._blur)

        def gain(share: float) -> float:
            tried.clear()
            tried.append(there := self._moved(here, share * step, heat))
            return math.inf if exact and there.cost < math.inf else here.cost - there.cost + slack

        share = searched(gain, length**2 / 2, 0.5 if whole else SHORTEST)
        return (here, 0.0) if share is None else (tried[0], share)

    def _mixed(
        self, here: Survey, step: Array, past: list[tuple[Array, Array]]
    ) -> tuple[Survey | None, Array]:
        """Anderson's combination of the last steps, if it does not raise the cost."""
        if not past or has_exact_rows(here.sites):
            return None, step
        changes = np.diff([*(proposed for proposed, _ in past), step], axis=0)
        gram, overlap = np.einsum("in,jn->ij", changes, changes), np.einsum("in,n", changes, step)
        weights = np.linalg.lstsq(gram, overlap, rcond=1e-12)[0]
        mixed = step - np.einsum("i,in->n", weights, changes + [taken for _, taken in past])
        there = self._moved(here, mixed)
        lower = there.cost <= here.cost + _rounding(here.cost, self._blur)
        return there if lower else None, mixed

    def _refuse_undefined(self, here: Survey) -> None:
        for term, site in zip(self.terms, here.sites, strict=True) if here.cost == np.inf else ():
            if (bad := ~np.isfinite(site.targets**2).all(axis=-1)).any():
                raise ValueError(
                    f"{self._model.describe(term.plate, int(bad.argmax()))} is not finite where "
                    "the search begins. Give start= within its domain."
                )


def _hopeless(lengths: list[float], patience: float) -> bool:
    """In the right valley, each step is a third of the last at most."""
    left = patience - len(lengths)
    return len(lengths) > 2 and left < 99 and lengths[-1] > max(3 ** max(left, 0), lengths[-3] / 9)


def _by_space(step: Array, points: Points) -> Mapping[Space, Array]:
    steps, first = {}, 0
    for space, own in points.items():
        part = step[first : (first := first + len(own) * space.dimension)]
        steps[space] = part.reshape(len(own), space.dimension)
    return steps


def _far(step: Array, here: Survey) -> bool:
    """Whether a step turns anything so far that the last factorisation is out of date."""
    steps = _by_space(step, here.points)
    turns = (np.abs(steps[s][:, getattr(s, "shifts", 0) :]).max() for s in steps if s.curved)
    return bool(max(turns, default=0.0) > 0.03)


def _blur(here: Survey) -> float:
    """The length of a step that only the rounding of the points would cause."""
    size = max(float(np.abs(own).max(initial=0.0)) for own in here.points.values())
    total = 0.0
    for site in here.sites:  # a sample of a long batch tells enough
        stride = max(site.targets.size // 1000, 1) if site.batch_shape else 1
        some = site.take(slice(None, None, stride))
        lengths = np.einsum("...ij,...ij->...i", some.rows, some.rows)
        total += stride * float(
            (np.broadcast_to(lengths * some.weights(), some.targets.shape)).sum()
        )
    return 2 * EPSILON * size * math.sqrt(total)


def _rounding(cost: float, blur: float) -> float:
    return 1e-12 * (1 + abs(cost)) + blur * (blur + math.sqrt(2 * abs(cost)))


def _distance_left(lengths: list[float], blur: float, cost: float) -> float:
    """After the last step. Steps that neither shrink nor show in the cost are rounding."""
    last = lengths[-1]
    if last <= blur or (
        len(lengths) > 4 and min(lengths[-5:-1]) <= last < 1e-7 * (1 + abs(cost)) ** 0.5
    ):
        return 0.0
    if len(lengths) < 2:
        return 1e3 * last
    recent = lengths[-3:]
    rate = max(0.1, *(b / max(a, 1e-300) for a, b in itertools.pairwise(recent)))
    return last * 2 * rate / (1 - rate) if rate < 0.99 else 1e3 * last
