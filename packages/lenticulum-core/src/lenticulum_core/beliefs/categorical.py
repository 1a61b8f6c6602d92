"""Beliefs over finitely many states."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core.arrays import (
    Array,
    Integers,
    Shape,
    all_of,
    any_of,
    finite_array,
    log,
    log_array,
    log_sum_exp,
    subscript,
)
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.discrete import Discrete
from lenticulum_core.display import are_few, rounded
from lenticulum_core.errors import ContradictionError
from lenticulum_core.sites.table import TableSite
from lenticulum_core.spaces import Space

_BINARY = Discrete(2)


class CategoricalBelief(Belief):
    """Probabilities along the last axis, which are normalised for you; or their ``log``.

    A belief keeps the form that it was given, so that a probability below the smallest float
    survives as a logarithm and an exact zero stays exact.
    """

    event_ndims: ClassVar[Mapping[str, int]] = {"_values": 1}
    space: Discrete

    def __init__(
        self,
        probs: ArrayLike | None = None,
        labels: Iterable[Hashable] | None = None,
        *,
        log: ArrayLike | None = None,
    ) -> None:
        values, self._logarithmic = checked_weights(probs, log, "probs")
        if values.ndim == 0 or values.shape[-1] == 0:
            raise ValueError("probs needs an axis of states; BernoulliBelief takes one probability")
        self.space = Discrete(values.shape[-1] if labels is None else labels)
        if self.space.size != values.shape[-1]:
            raise ValueError(f"there are {self.space.size} labels for {values.shape[-1]} states")
        top = values.max(axis=-1, keepdims=True)
        if any_of(empty := top[..., 0] == (-np.inf if self._logarithmic else 0)):
            raise ValueError(f"probs{subscript(empty)} gives every state probability zero")
        if self._logarithmic:
            self._values = _normalised(values)
        else:
            self._values = values / top / (values / top).sum(axis=-1, keepdims=True)

    @classmethod
    def trusted(cls, values: Array, space: Discrete, *, logarithmic: bool) -> CategoricalBelief:
        """From normalised values (..., states), which are not copied."""
        belief = object.__new__(CategoricalBelief)
        belief._values, belief._logarithmic, belief.space = values, logarithmic, space
        return belief

    @classmethod
    def proportional(cls, logs: Array, space: Discrete) -> CategoricalBelief:
        """From log-weights (..., states). Raises ContradictionError where all are zero."""
        if any_of(empty := logs.max(axis=-1) == -np.inf):
            raise ContradictionError(
                f"no state{subscript(empty)} is possible: what one belief allows, another rules "
                "out. Correct the evidence, or replace a zero by a small probability."
            )
        return cls.trusted(_normalised(logs), space, logarithmic=True)

    @property
    def probs(self) -> Array:
        values = self._full(np.exp(self._values) if self._logarithmic else self._values, 1)
        return values.reshape(self.batch_shape + self.space.shape) if self.space.axes else values

    @property
    def p(self) -> Array:
        """The probability of the second of two states: of true."""
        self.space.require_false_then_true()
        return self.probs[..., 1][()]

    def __repr__(self) -> str:
        if self.batch_shape or self.space.size > 8 or self.space.axes:
            return super().__repr__()
        labels = "" if self.space.numbered else f", {list(self.space.labels)}"
        return f"CategoricalBelief({rounded(self.probs)}{labels})"

    def _shown(self) -> Mapping[str, object]:
        return {"probs": self.probs} if are_few(self._values) else {}

    def reshape(self, shape: Shape) -> Self:
        # A network's variables are read one by one, so this is worth a short cut.
        values = self._values.reshape(*shape, self.space.size)
        return self.trusted(values, self.space, logarithmic=self._logarithmic)  # type: ignore[return-value]

    def log_table(self) -> Array:
        return self._values if self._logarithmic else log(self._values)

    def site(self) -> TableSite:
        shape, logarithmic = self.space.shape, self._logarithmic
        return TableSite(self._values, shape, logarithmic=logarithmic, normalised=len(shape) == 1)

    def moments(self) -> tuple[Array, Array]:
        states = np.array(self.space.labels)
        if self.space.axes or states.dtype.kind not in "biuf":
            raise self._no_rule(
                "mean unless its labels are numbers",
                "Use probs, or pushforward(f, belief) to number them.",
            )
        mean = (self.probs @ states)[..., None]
        return mean, (self.probs * (states - mean) ** 2).sum(axis=-1)[..., None, None]

    def log_density(self, points: Array) -> Array:
        return self.site().replace(shape=(self.space.size,)).log_value(points)

    def entropy(self) -> Array:
        return -self.expected_log(self.site())

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        edges = np.cumsum(np.exp(self.log_table()), axis=-1)
        levels = rng.random((count, *self.batch_shape)) * edges[..., -1]
        codes = np.zeros(levels.shape)
        if not self.batch_shape:
            codes += np.searchsorted(edges, levels, side="right")
        else:
            for state in range(self.space.size - 1):
                codes += levels >= edges[..., state]
        return codes[..., None]

    def marginalize(self, keep: Integers, space: Space) -> Belief:
        axes, logs = self.space.axes or (self.space,), self._as_table()
        kept = Discrete.product([axes[axis] for axis in keep])
        logs = np.moveaxis(
            logs, (keep - len(axes)).tolist(), range(-len(axes), len(keep) - len(axes))
        )
        return self.proportional(log_sum_exp(logs.reshape(*self.batch_shape, kept.size, -1)), kept)

    def condition(self, given: Integers, values: Any, rest: Integers, space: Space) -> Belief:
        axes, logs = self.space.axes, self._as_table()
        for position, axis in enumerate(given):
            codes = axes[axis].codes(values[..., position], "the value")[..., None]
            clamp = np.where(np.isnan(codes) | (codes == np.arange(axes[axis].size)), 0.0, -np.inf)
            logs = logs + np.expand_dims(
                clamp, [a - len(axes) for a in range(len(axes)) if a != axis]
            )
        flat = logs.reshape(*logs.shape[: -len(axes)], self.space.size)
        return self.proportional(flat, self.space).marginalize(rest, space)

    def temper(self, exponent: float) -> Belief:
        if exponent < 0 and not all_of(self.log_table() > -np.inf):
            raise self._no_rule("reciprocal while it has zeros", "Combine the other beliefs.")
        return self.proportional(self.site().power(exponent).logs, self.space)

    def transform(self, function: Callable[[Array], ArrayLike]) -> Belief:
        images = np.asarray(function(self.space.decode(np.arange(float(self.space.size))[:, None])))
        if images.shape != (self.space.size,):
            raise ValueError(f"the function must give one label for each state, not {images.shape}")
        labels, which = np.unique(images, return_inverse=True)
        logs = np.full((len(labels), *self.batch_shape), -np.inf)
        np.logaddexp.at(logs, which, np.moveaxis(self.log_table(), -1, 0))
        return self.proportional(np.moveaxis(logs, 0, -1), Discrete(labels))

    def expected_log(self, site: TableSite) -> Array:
        probs = np.exp(self.log_table())
        total: Array = (probs * np.where(probs > 0, site.logs, 0.0)).sum(axis=-1)
        return total

    def _as_table(self) -> Array:
        return self.log_table().reshape(self.batch_shape + self.space.shape)


class BernoulliBelief(CategoricalBelief):
    """State 1, or true, with probability ``p``. Every axis of ``p`` is a batch axis."""

    def __init__(self, p: ArrayLike) -> None:
        true = finite_array(p, "p")
        if any_of(bad := (true < 0) | (true > 1)):
            raise ValueError(f"p{subscript(bad)} is {true[bad][0]}; it must lie from 0 to 1")
        self._values, self._logarithmic = np.stack([1 - true, true], axis=-1), False
        self.space = _BINARY

    def on(self, space: Space) -> Self:
        if isinstance(space, Discrete):
            space.require_false_then_true()
        return super().on(space)


def tabled(belief: Belief) -> Belief:
    """A belief of any type on a discrete space as its table. Others stay as they are."""
    if isinstance(belief, CategoricalBelief) or not isinstance(belief.space, Discrete):
        return belief
    return CategoricalBelief.proportional(belief.log_table(), belief.space)


def checked_weights(
    weights: ArrayLike | None, logs: ArrayLike | None, name: str
) -> tuple[Array, bool]:
    """A copy of whichever was given, and whether that was the logarithms."""
    if weights is None and logs is not None:
        return log_array(logs, "log"), True
    if weights is None or logs is not None:
        raise TypeError(f"give either {name} or log")
    values = finite_array(weights, name)
    if any_of(bad := values < 0):
        raise ValueError(f"{name}{subscript(bad)} is {values[bad][0]}; it must be >= 0")
    return values, False


def _normalised(logs: Array) -> Array:
    shifted: Array = logs - logs.max(axis=-1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return shifted
