"""The route through a fuser's shortcut, with the parameters of its readings learned around it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Protocol, cast

import numpy as np

from lenticulum_core import (
    Belief,
    Choice,
    Factor,
    FamilySpace,
    GaussianBelief,
    NaturalSite,
    Reads,
    Real,
    Space,
    belief_distance,
)
from lenticulum_core.arrays import Array, any_of, join
from lenticulum_core.mixtures.messages import columns_of
from lenticulum_core.site_factor import SiteFactor
from mycelium.branches.cases import data_of, option_of
from mycelium.fusing.families import FamilyFuser
from mycelium.fusing.fusion import Fusion
from mycelium.graphs.model import Model, Plate, groups_of
from mycelium.graphs.variables import Ids
from mycelium.results.independent import Independent
from mycelium.results.posterior import Answers, Posterior
from mycelium.routes.request import Request

_SWING = 0.5  # a step back by this share of the last one is no overshoot that dies away

Condition = tuple[Space, Ids, int]  # that some switches are in one state


class Merged(Answers, Protocol):
    """What a shortcut gives."""

    def within(self, ids: Ids, condition: Condition | None) -> tuple[Array, Array, Array]:
        """The probability of a condition, and the means and covariances of states under it."""


def by_merging(request: Request, as_written: Model) -> Posterior | None:
    """None unless a fuser knows the shape of the model."""
    if any(isinstance(space, FamilySpace) for space in as_written.populations):
        answers = None if request.summing else _learn(request, as_written)
    elif answers := _shortcut(request, as_written):
        request.progress.record(0.0)
    if answers is None:
        return None
    progress = request.progress
    return Posterior(
        request.graph,
        answers,
        method="merging",
        exact=False,
        converged=progress.converged,
        sweeps=len(progress.steps),
        history=progress.history,
    )


def _shortcut(request: Request, model: Model) -> Answers | None:
    found = (f.shortcut(model, partial(Fusion, fusers=request.fusers)) for f in request.fusers)
    return next((answers for answers in found if answers), None)


def _learn(request: Request, as_written: Model) -> Answers | None:
    """Mean field between the parameters and the rest, which the shortcut keeps joint."""
    model, progress = request.model, request.progress
    priors = [
        p for p in model.plates if all(_parameters(p)) and p.factor.sites() and p.factor.exact
    ]
    plates = [p for p in model.plates if any(_parameters(p)) and not any(p is q for q in priors)]
    readers = [list(_readers(model, plate)) for plate in plates]
    flat = [reader for own in readers for reader in own]
    if not (all(readers) and all(reader.readable for reader in flat)):
        return None
    rest = [plate for plate in as_written.plates if not any(_parameters(plate))]
    spaces = {s: p for s, p in model.populations.items() if not isinstance(s, FamilySpace)}
    fixed = [site for plate in priors for site in plate.factor.sites() or ()]
    groups = [*(reader.group for reader in flat), *(g for p in priors for g in groups_of(p))]
    sites: list[Any] = [(reader.plate.factor.sites() or ())[1] for reader in flat]
    fused = FamilyFuser().fuse(model, groups, [*sites, *fixed])
    solution, answers, damper = fused.solve([*sites, *fixed]), None, _Damper()
    while progress.running:
        beliefs = [solution.group_belief(index) for index in range(len(flat))]
        given = iter(beliefs)
        linear = [_linear(plate, own, given) for plate, own in zip(plates, readers, strict=True)]
        if (states := _shortcut(request, Model(spaces, [*rest, *linear]))) is None:
            return None
        pairs = list(zip(flat, beliefs, sites, strict=True))
        counted = sum(reader.total(belief.expected_log(site)) for reader, belief, site in pairs)
        answers = Independent(states, solution, _is_parameter, counted)
        wanted = [reader.site(cast(Merged, states), belief) for reader, belief, _ in pairs]
        sites = damper.towards(wanted, sites)
        solution = fused.solve([*sites, *fixed])
        moves = (belief_distance(b, solution.group_belief(i)) for i, b in enumerate(beliefs))
        progress.record(max((float(np.max(move)) for move in moves), default=0.0))
    return answers


def _parameters(plate: Plate) -> list[bool]:
    return list(map(_is_parameter, plate.factor.spaces))


def _is_parameter(space: Space) -> bool:
    return isinstance(space, FamilySpace)


class _Damper:
    """Merging can jump as a parameter moves. Halving each swing then closes in on the jump."""

    def __init__(self) -> None:
        self._share, self._last = 1.0, np.zeros(1)

    def towards(self, new: Sequence[NaturalSite], old: Sequence[NaturalSite]) -> list[NaturalSite]:
        """The sites to go on with."""
        pairs = list(zip(new, old, strict=True))
        change = join([(a.natural - b.natural).sum(axis=0) for a, b in pairs], 1) if pairs else 0.0
        if np.sum(change * self._last) < -_SWING * np.sum(self._last**2):
            self._share /= 2
        self._last = np.asarray(change)
        return [a.power(self._share).multiply(b.power(1 - self._share)) for a, b in pairs]


class _Reader:
    """Variational factors on a state, some data and a parameter, which hold on a condition."""

    def __init__(self, model: Model, plate: Plate, condition: Condition | None) -> None:
        self.plate, self.condition, factor = plate, condition, plate.factor
        self.group, self._data = groups_of(plate)[-1], data_of(model, plate)[:-1]
        predicted = factor.output if getattr(factor, "predicting", False) else None
        self._hidden = [
            at
            for at, values in enumerate(self._data)
            if any_of(np.isnan(values)) and factor.channels[at] != predicted
        ]
        self.readable = (
            factor.reads is Reads.POSTERIORS
            and len(factor.groups) == 2
            and all(isinstance(space, Real) for space in factor.spaces[:-1])
            and len(self._hidden) == 1
        )

    def linear(self, parameter: Belief) -> Factor:
        """The factor as the rest of the graph sees it."""
        factor = self.plate.factor
        return SiteFactor(self._sites(parameter, 0.0, 0.0)[0], factor.spaces[:-1], factor.name)

    def site(self, states: Merged, parameter: Belief) -> NaturalSite:
        """What it tells the parameter."""
        weights, mean, cov = states.within(self.plate.ids[self._hidden[0]], self.condition)
        site = self._sites(parameter, mean, cov)[1]
        return NaturalSite(site.natural * weights[:, None], site.space)

    def total(self, terms: Array) -> float:
        """Their sum over the plate."""
        return float(np.broadcast_to(terms, self.plate.size).sum())

    def _sites(self, parameter: Belief, mean: Array | float, cov: Array | float) -> Sequence[Any]:
        columns = columns_of(self.plate.factor.spaces[:-1])[self._hidden[0]]
        means = np.nan_to_num(join(self._data, 1))
        covs = np.zeros((*means.shape, means.shape[-1]))
        means[:, columns], covs[:, columns[:, None], columns] = mean, cov
        inputs = GaussianBelief.from_moments(means, covs, Real(means.shape[-1]))
        return self.plate.factor.sites([inputs, parameter]) or ()


def _readers(model: Model, plate: Plate) -> Iterator[_Reader]:
    if not isinstance(choice := plate.factor, Choice):
        yield _Reader(model, plate, None)
        return
    for code in range(choice.count):
        if any(_parameters(option := option_of(plate, choice, code))):
            yield _Reader(model, option, (choice.spaces[0], plate.ids[0], code))


def _linear(plate: Plate, readers: list[_Reader], beliefs: Iterator[Belief]) -> Plate:
    """The plate without its parameters, taking a belief for each of its readers."""
    factors, kept = (
        [reader.linear(next(beliefs)) for reader in readers],
        _parameters(plate).index(True),
    )
    if not isinstance(choice := plate.factor, Choice):
        return plate._replace(factor=factors[0], ids=plate.ids[:kept])
    own = {r.condition[2]: f for r, f in zip(readers, factors, strict=True) if r.condition}
    options = [own.get(code, option) for code, option in enumerate(choice.options)]
    factor = Choice(options, choice.channels[:kept], labelled=True)
    return plate._replace(factor=factor.replace(spaces=choice.spaces[:kept]), ids=plate.ids[:kept])
