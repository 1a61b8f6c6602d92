"""Uncertain numbers: one value for each particle, so that dependence takes care of itself."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike

from lenticulum_core import Belief, Real, SampleBelief
from lenticulum_core.arrays import Array, Seed, frozen
from lenticulum_core.beliefs.base import checked_count

PARTICLES = 2000


class Uncertain(NDArrayOperatorsMixin):
    """An array of uncertain numbers, from ``samples`` shaped (particles, *shape).

    Operators and numpy's functions act on each particle, and give another of these.
    """

    def __init__(self, samples: ArrayLike) -> None:
        self.samples = frozen(np.array(samples))
        if self.samples.ndim == 0 or not len(self.samples):
            raise ValueError("samples need a first axis with at least one particle")

    @property
    def shape(self) -> tuple[int, ...]:
        """That of one particle's value."""
        return self.samples.shape[1:]

    @property
    def mean(self) -> Array:
        """Over the particles. For a comparison, it is the probability."""
        return np.asarray(self.samples.mean(axis=0))[()]

    @property
    def var(self) -> Array:
        """Over the particles."""
        return np.asarray(self.samples.var(axis=0))[()]

    @property
    def std(self) -> Array:
        """Over the particles."""
        return np.sqrt(self.var)

    def quantile(self, q: ArrayLike) -> Array:
        """Over the particles."""
        return np.asarray(np.quantile(self.samples, np.asarray(q), axis=0))[()]

    def belief(self) -> SampleBelief:
        """The particles, with all the entries as the coordinates of one vector."""
        values = self.samples.astype(float)
        return (
            SampleBelief(values.reshape(len(values), -1))
            if self.shape
            else SampleBelief(values, space=Real())
        )

    def __repr__(self) -> str:
        return f"{np.round(self.mean, 12)} ± {np.round(self.std, 12)}"

    def __format__(self, spec: str) -> str:
        """The format applies to the mean and to the deviation, entry by entry."""
        if not spec:
            return repr(self)
        if self.shape:
            return f"[{', '.join(format(entry, spec) for entry in self)}]"
        return f"{self.mean:{spec}} ± {self.std:{spec.replace('+', '')}}"

    def __round__(self, ndigits: int | None = None) -> Uncertain:
        return self.round(ndigits or 0)

    def round(self, decimals: int = 0) -> Uncertain:
        """Each particle, rounded."""
        return Uncertain(self.samples.round(decimals))

    def sum(self, axis: int | tuple[int, ...] | None = None) -> Uncertain:
        """Over the entries, within each particle."""
        ndim = len(self.shape)
        axes = range(ndim) if axis is None else normalize_axis_tuple(axis, ndim)
        return Uncertain(self.samples.sum(axis=tuple(own + 1 for own in axes)))

    def __len__(self) -> int:
        return len(self.samples[0])

    def __iter__(self) -> Iterator[Uncertain]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> Uncertain:
        at = np.arange(self.samples[0].size).reshape(self.shape)[index]
        return Uncertain(self.samples.reshape(len(self.samples), -1)[:, at])

    def __bool__(self) -> bool:
        if self.samples.astype(bool).all() or not self.samples.any():
            return bool(self.samples.all())
        raise ValueError(
            "the particles disagree. Use .mean for the probability, or np.where to branch."
        )

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        raise TypeError(
            "an uncertain number is no plain array. Use .samples or .mean, or np.stack for several."
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        out = options.pop("out", ())  # x += y makes a new value, since others may share the old
        if not all(isinstance(target, Uncertain) for target in out):
            raise TypeError("a plain array cannot hold uncertain numbers; write a = a + x")
        if method != "__call__" or ufunc.signature:
            return _each(getattr(ufunc, method), inputs, options)
        return _broadcast(ufunc, inputs, options)

    def __array_function__(
        self, function: Callable[..., Any], types: Any, inputs: Any, options: Any
    ) -> Any:
        if (
            function in (np.where, np.clip)
            and len(inputs) == 3
            and not options
            and all(x is not None for x in inputs)
        ):
            return _broadcast(function, inputs, options)
        return _each(function, inputs, options)


def uncertain(belief: Belief, n: int = PARTICLES, rng: Seed = None) -> Uncertain:
    """``n`` particles of a belief. Separate calls are independent, unless they share a seed."""
    if not isinstance(belief, Belief):
        raise TypeError(
            f"uncertain takes a belief, such as Normal(1, var=0.01), not {type(belief).__name__}"
        )
    sampler = belief.spread if isinstance(belief, SampleBelief) else belief.draw
    return Uncertain(belief.space.decode(sampler(np.random.default_rng(rng), checked_count(n))))


def _found(value: Any) -> Iterator[Uncertain]:
    if isinstance(value, Uncertain):
        yield value
    elif isinstance(value, list | tuple):
        yield from (found for item in value for found in _found(item))


def _count(inputs: Any) -> int:
    counts = {len(value.samples) for value in _found(inputs)}
    if len(counts) > 1:
        raise ValueError(f"uncertain numbers of {sorted(counts)} particles cannot be paired")
    return counts.pop()


def _broadcast(function: Callable[..., Any], inputs: Any, options: Any) -> Any:
    """All the particles at once, along a last axis that no other operand has."""
    _count(inputs)
    arrays = [
        np.moveaxis(x.samples, 0, -1) if isinstance(x, Uncertain) else np.asarray(x)[..., None]
        for x in inputs
    ]
    result = function(*arrays, **options)
    parts = [
        Uncertain(np.moveaxis(part, -1, 0))
        for part in (result if isinstance(result, tuple) else [result])
    ]
    return tuple(parts) if isinstance(result, tuple) else parts[0]


def _each(function: Callable[..., Any], inputs: Any, options: Any) -> Any:
    """One call for each particle, which suits any function."""

    def pick(value: Any, index: int) -> Any:
        if isinstance(value, Uncertain):
            return value.samples[index]
        return (
            type(value)(pick(item, index) for item in value)
            if isinstance(value, list | tuple)
            else value
        )

    results = [
        function(
            *pick(inputs, index), **{name: pick(value, index) for name, value in options.items()}
        )
        for index in range(_count([inputs, *options.values()]))
    ]
    return (
        tuple(map(Uncertain, zip(*results, strict=True)))
        if isinstance(results[0], tuple)
        else Uncertain(results)
    )
