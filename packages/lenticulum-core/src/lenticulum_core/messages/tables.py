"""Messages in every polarity, and the log-partition, for any factor with one discrete site."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from lenticulum_core.arrays import Array, log_sum_exp
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.categorical import CategoricalBelief
from lenticulum_core.beliefs.trivial import TrivialBelief
from lenticulum_core.discrete import Discrete
from lenticulum_core.errors import NoRuleError
from lenticulum_core.reads import Reads
from lenticulum_core.sites.table import GateSite, TableSite

if TYPE_CHECKING:
    from lenticulum_core.factor import Factor


def send(factor: Factor, target: int, cavities: Sequence[Belief]) -> Belief:
    """Multiply the site by the other cavities and sum their channels out."""
    space = factor.spaces[target]
    assert isinstance(space, Discrete)
    return CategoricalBelief.proportional(
        _log_message(factor, target, _logs(factor, cavities)), space
    )


def integrate(factor: Factor, cavities: Sequence[Belief]) -> Array:
    """The logarithm of the sum, over all states, of the site times the cavities."""
    incoming = _logs(factor, cavities)
    return log_sum_exp(_log_message(factor, 0, incoming) + incoming[0])


def _logs(factor: Factor, cavities: Sequence[Belief]) -> list[Array]:
    return [
        np.zeros(space.size) if isinstance(cavity, TrivialBelief) else cavity.log_table()
        for space, cavity in zip(factor.spaces, cavities, strict=True)
        if isinstance(space, Discrete)
    ]


def _log_message(factor: Factor, target: int, incoming: list[Array]) -> Array:
    sites = factor.sites() or ()
    site = sites[0] if len(sites) == 1 and factor.reads is Reads.NOTHING else None
    if isinstance(site, GateSite):
        return site.log_message(target, incoming)
    if not isinstance(site, TableSite):
        raise NoRuleError(f"{factor!r} must define send() and integrate(), or one fixed table site")
    arity = len(site.shape)
    logs = np.moveaxis(site.logs.reshape(site.batch_shape + site.shape), target - arity, -arity)
    for channel in reversed([c for c in range(arity) if c != target]):
        arity -= 1
        logs = log_sum_exp(logs + np.expand_dims(incoming[channel], tuple(range(-arity - 1, -1))))
    return logs
