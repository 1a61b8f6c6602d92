"""``learn``, and what its result can be asked."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from lenticulum.inference import infer
from lenticulum.learning.constraints import Constraint, Fixed, constraint_of
from lenticulum_core import ConvergenceError, ImproperBeliefError
from lenticulum_core.arrays import Array, any_of
from lenticulum_core.batching import lazy
from mycelium import FactorGraph
from mycelium.graphs.model import listing

if TYPE_CHECKING:
    from lenticulum.learning.evidence import Evidence
    from lenticulum.learning.search import Summit

MOST_COORDINATES = 2_000
_RUNAWAY = 1e4  # a factor by which a parameter has moved


def learn(
    build: Callable[..., FactorGraph],
    initial: Mapping[str, Any],
    *,
    fixed: Collection[str] = (),
    method: str = "BFGS",
    gain: float = 1e-7,
    **options: Any,
) -> Learned:
    """The parameters that maximise the evidence of the graph ``build(**params)``.

    Args:
        initial: a first value for each parameter, perhaps within ``Positive``, ``Covariance``,
            ``Probabilities``, ``Free`` or ``Fixed``. A bare value keeps to whichever of these sets
            the factors insist on.
        fixed: the names of parameters that keep their first value.
        method: one of ``scipy.optimize.minimize`` that needs no Hessian.
        gain: the search ends when the log evidence grows by less than this.
        options: for ``infer``.

    Raises ImproperBeliefError if the evidence has no maximum, and ConvergenceError, whose
    ``posterior`` is the result so far, if none was reached.
    """
    from lenticulum.learning.evidence import Evidence
    from lenticulum.learning.search import climb

    if not gain > 0:
        raise ValueError(f"gain is {gain}; it must be positive")
    evidence = Evidence(build, _constraints(build, initial, fixed), options)
    first = evidence.begin()
    _refuse_rescaling(evidence, first)
    learned = Learned(evidence, climb(evidence, first, method, gain), options)
    if not any_of(np.abs(learned._summit.point) > 1e-6) and all(learned._summit.idle):
        raise ValueError("the evidence does not depend on the parameters: there are too few data")
    if not learned.converged:
        raise _failure(evidence, learned)
    return learned


class Learned:
    """The best ``params``, with the ``graph`` that they build and its ``posterior``."""

    def __init__(self, evidence: Evidence, summit: Summit, options: Mapping[str, Any]) -> None:
        self._evidence, self._summit = evidence, summit
        self.params = evidence.params(summit.point)
        self.graph = evidence.graph(summit.point)
        self.posterior = infer(self.graph, **{**options, "start": evidence.last})
        self.log_evidence = self.posterior.log_evidence
        self.converged, self.evaluations = bool(summit.converged), evidence.evaluations

    @lazy
    def std_errors(self) -> dict[str, Any]:
        """From the curvature of the log evidence, shaped like each parameter.

        It is NaN at the edge of a parameter's set, such as a variance of 0, and infinite where the
        data do not determine it. Fixed parameters have none.
        """
        from lenticulum.learning.search import covariance_root

        evidence, summit = self._evidence, self._summit
        root, loose = covariance_root(evidence, summit)
        steps = 1e-5 * summit.scales * np.eye(len(summit.point))
        ahead, behind = ([evidence.params(summit.point + s) for s in d] for d in (steps, -steps))
        errors = {}
        for name in dict.fromkeys(evidence.names.tolist()):
            slopes = np.stack([a[name] - b[name] for a, b in zip(ahead, behind, strict=True)], -1)
            error = np.linalg.norm(slopes / 2e-5 @ root, axis=-1)
            error = np.where(np.abs(slopes) @ loose > 0, np.inf, error)
            at_edge = (slopes != 0).any(axis=-1) & (np.abs(slopes) @ ~summit.idle == 0)
            errors[name] = np.where(at_edge, np.nan, error)[()]
        return errors

    def __getstate__(self) -> dict[str, Any]:
        """``build`` is often a local function, which cannot be pickled."""
        self.std_errors  # noqa: B018
        return {name: value for name, value in vars(self).items() if name != "_evidence"}

    def __repr__(self) -> str:
        values = (
            f"{name}={value:.4g}" if isinstance(value, float) else f"{name}=..."
            for name, value in self.params.items()
        )
        return (
            f"<Learned {listing(values, len(self.params))}: log evidence {self.log_evidence:.6g}>"
        )


def _constraints(
    build: Callable[..., FactorGraph], initial: Mapping[str, Any], fixed: Collection[str]
) -> dict[str, Constraint]:
    if not callable(build) or not isinstance(initial, Mapping):
        raise TypeError("learn takes a function that builds a graph, and a dict of its arguments")
    fixed = [fixed] if isinstance(fixed, str) else list(fixed)
    if strangers := [name for name in fixed if name not in initial]:
        raise ValueError(f"{strangers[0]!r} is fixed, but has no initial value")
    values = {k: _plain(v.initial) if isinstance(v, Constraint) else v for k, v in initial.items()}

    def accepts(name: str, value: Array) -> bool:
        try:
            with np.errstate(all="ignore"):
                build(**{**values, name: _plain(value)})
        except (ValueError, ArithmeticError, TypeError):
            return False
        return True

    constraints: dict[str, Constraint] = {}
    for name, given in initial.items():
        if name in fixed or isinstance(given, Constraint):
            constraints[name] = Fixed(values[name]) if name in fixed else given
            continue
        try:
            constraints[name] = constraint_of(given, partial(accepts, name))
        except (TypeError, ValueError) as error:
            raise type(error)(f"{name}: {error}") from None
    count = sum(constraint.size for constraint in constraints.values())
    if not 0 < count <= MOST_COORDINATES:
        raise ValueError(f"there are {count:,} numbers to learn; give 1 to {MOST_COORDINATES:,}")
    return constraints


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.ndarray) and not value.ndim else value


def _refuse_rescaling(evidence: Evidence, first: float) -> None:
    """Such a parameter enters the evidence as a power, so each doubling adds the same amount."""
    slopes = evidence.with_gradient(np.zeros(len(evidence.names)), np.ones(len(evidence.names)))[1]
    for name, constraint in evidence.constraints.items():
        own = evidence.names == name
        if not any_of(own) or np.size(constraint.initial) != constraint.size:
            continue

        def gain(factor: float, own: Any = own, constraint: Constraint = constraint) -> float:
            point, given = np.zeros(len(own)), np.ravel(constraint.initial)
            point[own] = math.log(factor) if constraint.logarithmic else (factor - 1) * given
            return evidence.value(point) - first

        direction = 1.0 if constraint.logarithmic else np.ravel(constraint.initial)
        power = 2 * float(np.sum(slopes[own] * direction))
        if not round(power) or abs(power - round(power)) > 1e-3:
            continue
        if all(abs(gain(2.0**k) - k * round(power) * math.log(2) / 2) < 1e-4 for k in (-20, 1, 20)):
            raise ImproperBeliefError(
                f"the evidence has no maximum: {name} only rescales a direction that has no prior, "
                "or a noise that the data do not show. Fix it, or give that variable a prior."
            )


def _failure(evidence: Evidence, learned: Learned) -> Exception:
    runaways = []
    for name in dict.fromkeys(evidence.names.tolist()):
        sizes = np.abs([evidence.constraints[name].initial, learned.params[name]])
        if any_of((sizes.max(axis=0) > _RUNAWAY * sizes.min(axis=0)) & (sizes[0] > 0)):
            runaways.append(name)
    if runaways:
        return ImproperBeliefError(
            f"the evidence has no maximum: it keeps growing with extreme {' and '.join(runaways)}. "
            "A parameter may only rescale a direction that has no prior, or the model may fit the "
            "data exactly. Fix one of them, add a prior, or start elsewhere."
        )
    return ConvergenceError(
        f"no maximum was reached in {learned.evaluations} evaluations; the best so far is "
        f"{learned!r}. Start elsewhere, or constrain the parameters.",
        learned,
    )
