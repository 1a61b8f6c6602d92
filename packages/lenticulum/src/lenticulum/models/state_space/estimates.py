"""What a state-space model answers with."""

from __future__ import annotations

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from lenticulum.models.state_space.chain import Chain
from lenticulum.models.state_space.series import Series
from lenticulum_core import Belief, GaussianBelief, Real
from lenticulum_core.arrays import Array, all_of, diagonal, matvec
from lenticulum_core.batching import lazy


class Track:
    """A quantity through time, in the shape and the library that the readings came in.

    Where the readings do not determine it yet, its mean is NaN and its variance infinite.
    """

    def __init__(self, mean: Array, var: Array, series: Series, rows: slice) -> None:
        self._mean, self._var, self._series, self._rows = mean, var, series, rows

    @property
    def index(self) -> Any:
        """The time of each row."""
        return self._series.clock.index[self._rows]

    @property
    def mean(self) -> Any:
        return self._series.dress(self._mean.copy(), self._rows)

    @property
    def var(self) -> Any:
        return self._series.dress(self._var.copy(), self._rows)

    @property
    def std(self) -> Any:
        return self._series.dress(np.sqrt(self._var), self._rows)

    def interval(self, probability: float = 0.95) -> tuple[Any, Any]:
        """The lower and upper ends of a central interval."""
        if not 0 < probability < 1:
            raise ValueError(f"probability is {probability}; it must be between 0 and 1")
        reach = NormalDist().inv_cdf((1 + probability) / 2) * np.sqrt(self._var)
        low, high = (self._series.dress(self._mean + s, self._rows) for s in (-reach, reach))
        return low, high

    def __repr__(self) -> str:
        return f"<Track of shape {self._mean.shape}>"


class Estimates:
    """Beliefs about a series. ``estimates[name]`` is that component's share of the signal.

    ``state`` is a batch of Gaussians. ``signal`` is what the state says of the readings, and
    ``reading`` adds their noise: its interval is that of a new reading at the same time.
    """

    def __init__(
        self, state: Belief, evidence: Any, chain: Chain, noise: Array, series: Series, rows: slice
    ) -> None:
        self.state, self._evidence, self._chain = state, evidence, chain
        self._noise, self._series, self._rows = noise, series, rows
        self.index = series.clock.index[rows]
        self.graph = chain.graph

    @property
    def log_evidence(self) -> float:
        """Of all the readings, under a flat start for the components that have no other."""
        return float(self._evidence.log_evidence)

    @lazy
    def signal(self) -> Track:
        return self._track(slice(None))

    @lazy
    def reading(self) -> Track:
        signal = self.signal
        noise = np.broadcast_to(self._noise, self._series.values.shape)[..., self._rows, :]
        return Track(signal._mean, signal._var + noise, self._series, self._rows)

    def __getitem__(self, name: str) -> Track:
        return self._track(self._columns(name))

    def states_of(self, name: str) -> Belief:
        """One component's part of the state, such as the coefficients of a regression."""
        keep = np.arange(self.state.space.dimension)[self._columns(name)]
        return self.state.marginalize(keep, Real(len(keep)))

    def __repr__(self) -> str:
        return f"<Estimates of {', '.join(self._chain.columns)} at {len(self.index):,} times>"

    def _columns(self, name: str) -> slice:
        if name not in self._chain.columns:
            raise KeyError(f"there is no component {name!r}, only {list(self._chain.columns)}")
        return self._chain.columns[name]

    def _track(self, columns: slice) -> Track:
        whole = self._chain.loading
        whole = whole if whole.ndim == 2 else whole[..., self._rows, :, :]
        loading = np.zeros(whole.shape)
        loading[..., columns] = whole[..., columns]
        return Track(*_read(self.state, loading), self._series, self._rows)


class Forecast(Track):
    """The readings to come, noise included. ``estimates`` has the state and its components."""

    def __init__(self, estimates: Estimates) -> None:
        vars(self).update(vars(estimates.reading), estimates=estimates)


class Paths(NamedTuple):
    """Joint draws, each shaped (n, *series, rows, ...). A reading that was given stays as it is."""

    state: Array
    signal: Array
    reading: Array
    index: Any


def _read(state: Belief, loading: Array) -> tuple[Array, Array]:
    """The mean and variance of each row of loading · state, which may be flat in part."""
    proper = np.broadcast_to(state.proper(), state.batch_shape)
    if all_of(proper):
        mean, cov = state.moments()
        var = np.einsum("...ij,...ij->...i", loading @ cov, loading)
        return matvec(loading, mean), np.maximum(var, 0.0)
    assert isinstance(state, GaussianBelief)
    loading = np.broadcast_to(loading, (*proper.shape, *loading.shape[-2:]))
    mean, var = np.full(loading.shape[:-1], np.nan), np.full(loading.shape[:-1], np.inf)
    mean[proper], var[proper] = _read(state[proper], loading[proper])
    site, vague = state[~proper].unscaled_site(), np.nonzero(~proper)
    for row in range(loading.shape[-2]):
        image = GaussianBelief.from_site(site.image(loading[~proper][:, row, None]), Real(1))
        known = image.proper()
        where: tuple[Any, ...] = (*(axis[known] for axis in vague), row)
        own_mean, own_cov = image[known].moments()
        mean[where], var[where] = own_mean[..., 0], diagonal(own_cov)[..., 0]
    return mean, var
