"""``StateSpace``: smoothing, filtering, forecasting, sampling and fitting a series."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from lenticulum.inference import infer
from lenticulum.learning.constraints import Constraint, Positive
from lenticulum.learning.learn import Learned, learn
from lenticulum.models.state_space.chain import Chain, Readings, build
from lenticulum.models.state_space.clock import Step
from lenticulum.models.state_space.components import Component
from lenticulum.models.state_space.estimates import Estimates, Forecast, Paths
from lenticulum.models.state_space.series import Series
from lenticulum.streaming.filtering import filtered
from lenticulum_core import Belief, ImproperBeliefError, marginalize
from lenticulum_core.arrays import Array, Seed, all_of, diagonal, matvec
from lenticulum_core.sites.noise import checked_covariance, checked_variances


class StateSpace:
    """reading = the sum of some components + N(0, noise). It never changes.

    ``noise`` is a variance, a vector of them or a covariance. It, and any parameter of a component,
    is learned by :meth:`fit` if it is None or a constraint such as ``Positive(first_guess)``.
    Variances and periods count in a ``step``: by default 1 for numbers given as ``time``, and the
    usual gap for dates and indexes.

    Methods take readings with time on the last axis, or the one before it where there are several
    at a time; or a pandas or polars series or frame. NaN is a gap. ``time`` has the time of each
    row, and ``inputs`` (rows, columns) feed ``Regression`` and the ``control`` of ``Matrices``.
    """

    learned: Learned | None = None

    def __init__(self, components: Component, noise: Any = None, *, step: Any = None) -> None:
        if not isinstance(components, Component):
            raise TypeError(f"expected components such as Level() + Season(12), not {components!r}")
        self.components = _named_apart(components.parts())
        if not (noise is None or isinstance(noise, Constraint)):
            square = np.ndim(noise) > 1
            noise = (
                checked_covariance(noise, "noise")[0]
                if square
                else checked_variances(noise, "noise")
            )
            noise = noise if noise.ndim else float(noise)
        self.noise = noise
        self.step = None if step is None else Step.of(step)

    @property
    def params(self) -> dict[str, Any]:
        """Every parameter, as "noise" or "component.parameter"."""
        own = {f"{c.name}.{key}": value for c in self.components for key, value in c.params.items()}
        return {**own, "noise": self.noise}

    def fit(self, y: Any, *, time: Any = None, inputs: Any = None, **options: Any) -> StateSpace:
        """The model with its open parameters at the maximum of the evidence, shared by all series.

        Its ``learned`` has their standard errors. ``options`` go to ``learn``.
        """
        series = self._series(y, time)
        readings, roughness = self._readings(series, inputs), _roughness(series.values)
        initial = {}
        for name, value in self._open().items():
            owner, _, key = name.rpartition(".")
            if value is None and owner:
                component = next(c for c in self.components if c.name == owner)
                value = component.guess(key, float(roughness.mean()), series.values.shape[-2])
            initial[name] = value or Positive(np.squeeze(roughness) / 4)
        if not initial:
            raise ValueError("every parameter is given. Leave those to learn as None.")

        def graph(**params: Any) -> Any:
            model = self._with(params)
            return build(model.components, model.noise, readings).graph

        try:
            learned = learn(graph, initial, **options)
        except ImproperBeliefError:  # which names variables that the caller has never seen
            first = {name: constraint.initial for name, constraint in initial.items()}
            self._with(first)._smoothed(series, inputs, slice(None))
            raise
        model = self._with(learned.params)
        model.learned, model.step = learned, self.step or series.clock.step
        return model

    def smooth(self, y: Any, *, time: Any = None, inputs: Any = None) -> Estimates:
        """Beliefs at each time, given all the readings."""
        return self._smoothed(self._series(y, time), inputs, slice(None))

    def filter(
        self, y: Any, *, time: Any = None, inputs: Any = None, predict: bool = False
    ) -> Estimates:
        """Beliefs at each time, given the readings up to it or, with ``predict``, before it."""
        series = self._series(y, time)
        chain = self._chain(series, inputs)
        result = filtered(chain.graph, chain.graph["state"])
        state = result.predicted if predict else result.filtered
        return Estimates(state, result, chain, self._noise_variances(), series, slice(None))

    def forecast(self, y: Any, steps: Any, *, time: Any = None, inputs: Any = None) -> Forecast:
        """The readings at that many further steps, or at some later times.

        ``inputs``, and matrices that vary, must cover those rows too.
        """
        series = self._series(y, time)
        later = slice(series.values.shape[-2], None)
        return Forecast(self._smoothed(series.extended(steps), inputs, later))

    def sample(
        self,
        y: Any,
        rng: Seed = None,
        n: int | None = None,
        *,
        steps: Any = 0,
        time: Any = None,
        inputs: Any = None,
    ) -> Paths:
        """Whole paths given the readings, and ``steps`` beyond them. Without ``n``, a single one.

        A count in place of readings simulates that many, if every component has a start.
        """
        if isinstance(y, Integral):
            y = np.full((int(y), self._height()), np.nan)
        series = self._series(y, time).extended(steps)
        chain = self._chain(series, inputs)
        draws = infer(chain.graph).sample(rng, n)
        signal = matvec(chain.loading, draws["state"])
        signal = signal[..., 0] if self._height() == 1 else signal
        return Paths(draws["state"], signal, draws["reading"], series.clock.index)

    def __repr__(self) -> str:
        noise = f", noise={self.noise:.4g}" if isinstance(self.noise, float) else ""
        return f"StateSpace({' + '.join(map(repr, self.components))}{noise})"

    def _open(self) -> dict[str, Constraint | None]:
        return {k: v for k, v in self.params.items() if v is None or isinstance(v, Constraint)}

    def _with(self, params: Mapping[str, Any]) -> StateSpace:
        model = copy.copy(self)
        model.noise = params.get("noise", self.noise)
        model.components = [
            c.with_params(
                {k: params[f"{c.name}.{k}"] for k in c.params if f"{c.name}.{k}" in params}
            )
            for c in self.components
        ]
        return model

    def _height(self) -> int:
        return max(component.height for component in self.components)

    def _series(self, y: Any, time: Any) -> Series:
        return Series.of(y, self._height(), time, self.step)

    def _readings(self, series: Series, inputs: Any) -> Readings:
        takers = [c.name for c in self.components if c.takes_inputs]
        if bool(takers) != (inputs is not None):
            raise ValueError(
                f"{takers[0]} needs inputs="
                if takers
                else "no component uses inputs: add Regression()"
            )
        aligned = None if inputs is None else series.aligned(inputs)
        return Readings(series.values, series.clock.spans(), aligned)

    def _chain(self, series: Series, inputs: Any) -> Chain:
        if unknown := list(self._open()):
            raise ValueError(f"{', '.join(unknown)} must be given, or learned: use fit(y)'s result")
        return build(self.components, self.noise, self._readings(series, inputs))

    def _smoothed(self, series: Series, inputs: Any, rows: slice) -> Estimates:
        chain = self._chain(series, inputs)
        posterior = infer(chain.graph)
        state = posterior[chain.graph["state"][..., rows]]
        if not all_of(state.proper()):
            raise _undetermined(chain, state)
        return Estimates(state, posterior, chain, self._noise_variances(), series, rows)

    def _noise_variances(self) -> Array:
        noise = np.asarray(self.noise)
        if noise.ndim == 1 and self._height() == 1:
            return noise[:, None]
        return diagonal(noise) if noise.ndim > 1 else noise


def _undetermined(chain: Chain, state: Belief) -> ImproperBeliefError:
    where = np.unravel_index(np.argmin(state.proper()), state.batch_shape)
    vague, size = state[where], state.space.dimension
    names = [
        name
        for name, own in chain.columns.items()
        if not marginalize(vague, np.arange(size)[own]).proper()
    ]
    series = f" in series {', '.join(map(str, where[:-1]))}" if where[:-1] else ""
    return ImproperBeliefError(
        f"the readings do not determine the state of {' and '.join(names)}{series}. There may be "
        "too few of them, or components may overlap, as do a level and a constant input, or two "
        "seasons whose periods have a common divisor."
    )


def _named_apart(components: list[Component]) -> list[Component]:
    """A second season is "season2"."""
    named: dict[str, Component] = {}
    for component in map(copy.copy, components):
        stem, count = component.name, 1
        while component.name in named:
            component.name = f"{stem}{(count := count + 1)}"
        named[component.name] = component
    return list(named.values())


def _roughness(values: Array) -> Array:
    """For each reading, the variance of its changes; 1 where that says nothing."""
    columns = (column[~np.isnan(column)] for column in np.moveaxis(values, -1, 0))
    found = np.array([np.diff(column).var() if len(column) > 2 else 0.0 for column in columns])
    return np.where(found > 0, found, 1.0)
