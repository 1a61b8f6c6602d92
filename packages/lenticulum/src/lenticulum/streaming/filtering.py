"""What was known at each step of a chain, in one call."""

from __future__ import annotations

import math
from typing import NamedTuple

from lenticulum.streaming.chains import Chains
from lenticulum_core import Belief, Discrete, NoRuleError, Real
from mycelium import FactorGraph, Variable
from mycelium.graphs.graph import resolve


class Filtered(NamedTuple):
    """Beliefs shaped like the chain: given the readings up to each step, and before each step.

    ``log_evidence`` is that of the whole graph, or NaN where ``infer`` would call it undefined.
    """

    filtered: Belief
    predicted: Belief
    log_evidence: float


def filtered(graph: FactorGraph, x: Variable | str) -> Filtered:
    """Filter a linear-Gaussian or discrete chain exactly. The last axis of ``x`` is time.

    Leading axes are independent chains. A factor may join neighbouring steps, or read one step.
    A factor on the first step alone, with no other variable, is the start and not a reading.
    Without one the earliest beliefs are improper: slice them off, as in ``.filtered[5:].mean``.
    """
    from lenticulum.streaming.sweeps import filter_gaussians, filter_states  # loads numba

    if not isinstance(graph, FactorGraph):
        raise TypeError(f"expected a FactorGraph, not {type(graph).__name__}")
    handle = resolve(x, graph.identity, graph.handles())
    if not handle.shape or not handle.size:
        raise ValueError(f"{handle!r} is not a chain: it needs a last axis of one step or more")
    model, space = graph.freeze(), handle.space
    if not isinstance(space, Real | Discrete):
        raise NoRuleError(
            f"{handle.name} is in {space}; only Real and Discrete chains have filters"
        )
    chains = Chains(model, handle)
    now, ahead, evidence = (
        filter_states(chains, space) if isinstance(space, Discrete) else filter_gaussians(chains)
    )
    evidence += model.past.log_scale
    return Filtered(now, ahead, float(evidence) if math.isfinite(evidence) else math.nan)
