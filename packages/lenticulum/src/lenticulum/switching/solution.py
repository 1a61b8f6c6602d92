"""The answers for a switching chain."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from lenticulum.switching.kernels.passes import smooth
from lenticulum.switching.recognition import SwitchingChain
from lenticulum.switching.regimes import NotAChain, require
from lenticulum_core import (
    Belief,
    CategoricalBelief,
    Choice,
    ContradictionError,
    Discrete,
    GaussianBelief,
    GaussianSite,
    ImproperBeliefError,
    MixtureBelief,
    Space,
    mix,
)
from lenticulum_core.arrays import Array, Integers, all_of, log_sum_exp, outer
from lenticulum_core.batching import lazy
from mycelium.branches.cases import given_data, option_of
from mycelium.branches.enumeration import shuffled
from mycelium.graphs.model import Group, Model
from mycelium.graphs.variables import Ids, as_array
from mycelium.results.posterior import Answers
from mycelium.routes.by_merging import Condition

_PATHS, _MOST_PATHS = 32, 256
_LEVEL = 1e8


class SwitchingSolution:
    """Each state is a mixture over its regime.

    Whatever else is asked, such as a gap or a joint, is averaged over paths of regimes that are
    drawn from this posterior. ``solve`` answers exactly for each.
    """

    def __init__(
        self, model: Model, chain: SwitchingChain, solve: Callable[[Model], Answers]
    ) -> None:
        self._model, self._chain, self._solve = model, chain, solve
        self._states, self._earlier = (
            np.empty(chain.packed.noises.shape),
            np.empty(chain.packed.tables.shape),
        )
        logs = np.empty(self._earlier.shape[:2])
        self._log_partition = (
            chain.log_scale
            + self._fill_prior()
            + smooth(chain.packed, self._states, logs, self._earlier)
        )
        if not self._log_partition > -np.inf:
            raise ContradictionError(
                "no path of the switch is possible. Correct its data or its tables."
            )
        # The regime after the last has been summed out, and is put back here.
        totals = log_sum_exp(chain.afterwards)
        pairs = (
            logs[-1, :, None] + chain.afterwards - np.where(totals > -np.inf, totals, 0.0)[:, None]
        )
        self._logs = np.vstack([logs, log_sum_exp(pairs.T)])
        self._earlier = np.concatenate([self._earlier, np.exp(pairs.T)[None]])
        chain.packed = None  # type: ignore[assignment]

    def marginal(self, space: Space, ids: Ids) -> Belief:
        chain, steps = self._chain, as_array(ids) - self._chain.first
        if isinstance(space, Discrete):
            logs = [log_sum_exp(self._logs_with(space, ids, k)) for k in range(space.size)]
            return CategoricalBelief.proportional(np.stack(logs, axis=-1), space)
        if space != chain.space or not all_of((steps >= 0) & (steps < chain.steps)):
            return mix([answers.marginal(space, ids) for answers in self._some_paths]).reduce(4)  # type: ignore[attr-defined,no-any-return]
        states = self._states[steps]
        return MixtureBelief.weighted(
            GaussianBelief.from_moments(states[..., -1, :], states[..., :-1, :], space),
            self._logs[steps],
        )

    def within(self, ids: Ids, condition: Condition | None) -> tuple[Array, Array, Array]:
        """The probability of a condition, and the means and covariances of states under it."""
        steps = as_array(ids) - self._chain.first
        logs = self._logs[steps] if condition is None else self._logs_with(*condition)
        weights = np.exp(logs - log_sum_exp(self._logs[steps])[:, None])
        totals = weights.sum(axis=-1)
        weights /= np.where(totals > 0, totals, 1.0)[:, None]
        states = np.where(weights[..., None, None] > 0, self._states[steps], 0.0)
        mean = np.einsum("tk,tki->ti", weights, states[..., -1, :])
        offsets = states[..., -1, :] - mean[:, None]
        spreads = states[..., :-1, :] + outer(offsets, offsets)
        return totals, mean, np.einsum("tk,tkij->tij", weights, spreads)

    def joint(self, group: Group) -> Belief:
        if len(group.ids) == 1:
            return self.marginal(group.spaces[0], group.ids[0])
        return mix([answers.joint(group) for answers in self._some_paths])

    def draw(self, rng: np.random.Generator, count: int) -> Mapping[Space, Array]:
        paths = self._paths(rng, min(max(count, 1), _MOST_PATHS))
        parts = [
            self._given(path).draw(rng, len(own))
            for path, own in zip(paths, np.array_split(range(count), len(paths)), strict=True)
        ]
        return shuffled(parts, count, rng)

    def mode(self) -> Mapping[Space, Array]:
        """Only a start for the climb: the best states under each step's likeliest regime."""
        path = np.empty(len(self._logs), dtype=int)
        path[-1] = self._logs[-1].argmax()
        for step in range(len(path) - 1, 0, -1):
            path[step - 1] = self._earlier[step, path[step]].argmax()
        return self._given(path).mode()

    def log_partition(self) -> float:
        return float(self._log_partition)

    def _logs_with(self, space: Space, ids: Ids, state: int) -> Array:
        """The log-weights of the regimes at some elements' steps, where those are in ``state``."""
        regimes, elements = self._chain.regimes, as_array(ids)
        logs = self._logs[regimes.step[space][elements]]
        return np.where(regimes.states(space, elements) == state, logs, -np.inf)

    def _fill_prior(self) -> float:
        """Give the kernel its first belief, and return the log-mass that this leaves out.

        The kernel cannot start flat. What the first state may be under any one branch, widened
        until it is level there, changes the answers far less than merging does.
        """
        chain, site = self._chain, self._chain.opening
        if not all_of(GaussianBelief.from_site(site, chain.space).proper()):
            plates = [
                option_of(p, p.factor, 0) if isinstance(p.factor, Choice) else p
                for p in self._model.plates
                if not isinstance(p.factor.spaces[-1], Discrete)
            ]
            spaces = {
                s: p for s, p in self._model.populations.items() if not isinstance(s, Discrete)
            }
            try:
                first = range(chain.first, chain.first + 1)
                mean, cov = (
                    self._solve(Model(spaces, plates)).marginal(chain.space, first).moments()
                )
            except (ContradictionError, ImproperBeliefError):
                raise NotAChain from None
            require(all_of(variances := _LEVEL * np.diag(cov[0])))
            level = GaussianSite(np.eye(len(variances)), mean[0], variances)
            site = site.multiply(level.scaled(-level.log_value(mean[0])))
        chain.packed[0][:] = np.vstack(GaussianBelief.from_site(site, chain.space).moments()[::-1])
        return float(site.log_integral())

    @lazy
    def _some_paths(self) -> list[Answers]:
        return [self._given(path) for path in self._paths(np.random.default_rng(0), _PATHS)]

    def _paths(self, rng: np.random.Generator, count: int) -> Integers:
        edges, paths = (
            np.cumsum(self._earlier, axis=-1),
            np.empty((len(self._logs), count), dtype=int),
        )
        paths[-1] = rng.choice(
            edges.shape[1], count, p=np.exp(self._logs[-1] - log_sum_exp(self._logs[-1]))
        )
        for step in range(len(paths) - 1, 0, -1):
            own = edges[step, paths[step]]
            paths[step - 1] = (own <= rng.random((count, 1)) * own[:, -1:]).sum(axis=1)
        return paths.T

    def _given(self, path: Integers) -> Answers:
        regimes, populations = self._chain.regimes, dict(self._model.populations)
        for space, steps in regimes.step.items():
            populations[space] = populations[space]._replace(
                values=regimes.values(space, path), watched=[range(len(steps))]
            )
        return self._solve(given_data(self._model._replace(populations=populations)))
