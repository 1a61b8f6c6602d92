"""The operations, each with its result by brute force: a ``Law``, a number, or None if flat."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special, stats

import lenticulum as ln
import lenticulum_distributions as ld
import lenticulum_particles as lp
from support.catalogue.specimens import FEW, GRID, SCALARS, STEP, VECTORS, Law


class Operation(NamedTuple):
    row: str
    call: str  # an expression in the beliefs a and b
    oracle: Callable
    specimens: dict = SCALARS

    @property
    def arity(self):
        return self.oracle.__code__.co_argcount

    def cases(self):
        return product(self.specimens, repeat=self.arity)

    def __call__(self, *beliefs):
        return eval(self.call, NAMES | dict(zip("ab", beliefs, strict=False)))


class Quotient(NamedTuple):
    """It need not have moments, so it is compared point by point."""

    above: Law
    below: Law


def curve(x):
    return x + 0.02 * x**3


def alone(belief):
    """A graph with one variable, which has this prior."""
    g = ln.FactorGraph()
    g.add(ln.Prior(belief), g.variable("x", belief.space))
    return g


TABLE = np.array([[0.9, 0.1], [0.3, 0.7]])
NAMES = vars(ln) | {
    "exp": ld.exp,
    "mode": lambda belief: ln.most_probable(alone(belief))["x"],
    "x0": ln.Normal(1, var=0.25),
    "curve": curve,
    "linear": ln.LinearGaussian(2, var=0.25),
    "function": ln.Function(curve, var=0.04),
    "table": ln.Conditional(TABLE),
    "switch": ln.Switch([ln.LinearGaussian(1, var=0.25), ln.LinearGaussian(2, var=1)]),
    "simulator": lp.Simulator(
        lambda rng, x: rng.normal(x, 0.5), lambda y, x: stats.norm.logpdf(y, x, 0.5), n=4000
    ),
}


def flat(law):
    return law.density is np.ones_like


def _product(a, b):
    if flat(a) and flat(b):
        return None
    if len(a.points) == 1 or len(b.points) == 1:  # samples only stand for a density
        return Law.even([1.0])
    if a.density and not b.density:
        a, b = b, a
    return Law(a.points, a.masses * b.at(a.points))


def _log_overlap(a, b):
    if (flat(a) and flat(b)) or (len(a.points) == len(b.points) == 1):
        return np.inf
    a, b = (b, a) if a.density else (a, b)
    return np.log(a.masses @ b.at(a.points))


def _coarse(law):
    """Few enough points to be paired with all those of another law."""
    kept = np.flatnonzero(law.masses > 1e-12)[:: 4 if law.density else 1]
    return Law(law.points[kept], law.masses[kept])


def _sum(a, b, sign=1):
    if flat(a) or flat(b):
        return None
    (mean_a, var_a), (mean_b, var_b) = a.moments(), b.moments()
    return Law.even(mean_a + sign * mean_b + np.sqrt(var_a + var_b) * np.array([-1, 1]))


def _image(f, a):
    return None if flat(a) else Law(f(a.points), a.masses)


def _through(kernel, a):
    """Σ kernel(x, ·) · a(x), on the grid."""
    if flat(a):
        return None
    a, to = _coarse(a), GRID[::4]
    return Law(to, a.masses @ kernel(a.points[:, None], to))


def _normal(x, mean, std):
    return np.exp(-(((x - mean) / std) ** 2) / 2) / std


def _mixture(a, b):
    if flat(a) or flat(b):
        other = b if flat(a) else a
        return Law(other.points, 0.25 + 0.5 * other.masses) if len(other.points) == 2 else None
    return Law(np.r_[a.points, b.points], np.r_[a.masses, b.masses])


def _states(law):
    return np.full(2, 0.5) if flat(law) else law.at(np.arange(2.0))


def _on_states(masses):
    return Law(np.arange(2.0), masses)


def _logic(table, subscripts):
    truth = np.eye(2)[np.array(table)]
    return lambda a, b: _on_states(np.einsum(subscripts, truth, _states(a), _states(b)))


def _branches(x, y):
    return np.array([_normal(y, x, 0.5), _normal(y, 2 * x, 1.0)])


def _to_switch(a, b):
    if flat(a) or flat(b):
        return _on_states(np.array([1, 1 if flat(b) else 0.5]))
    a, b = _coarse(a), _coarse(b)
    return _on_states(a.masses @ _branches(a.points[:, None], b.points) @ b.masses)


def _past_switch(a, b, forward):
    def kernel(given, to):
        return np.tensordot(_states(a), _branches(*((given, to) if forward else (to, given))), 1)

    return _through(kernel, b)


def _given(a, width):
    """The first coordinate, where the second is within about ``width`` of 1."""
    if a is None:
        return None
    kept = np.delete(a.points, 1, axis=1)
    return Law(kept, a.masses * _normal(a.points[:, 1], 1.0, width))


def _simulated_back(a):
    likelihood = _through(lambda y, x: _normal(y, x, 0.5), a) or Law.even(GRID)
    return Law(likelihood.points, likelihood.masses * _normal(likelihood.points, 1.0, 0.5))


def _entropy(a):
    return special.entr(a.masses).sum() + (np.log(STEP) if a.density else 0.0)


_GATES = {
    "And": [[0, 0], [0, 1]],
    "Or": [[0, 1], [1, 1]],
    "Xor": [[0, 1], [1, 0]],
    "Implies": [[1, 1], [0, 1]],
}
_POLARITIES = {
    '"z", x=a, y=b': "xyz,x,y->z",
    '"x", y=a, z=b': "xyz,y,z->x",
    '"y", x=a, z=b': "xyz,x,z->y",
}
_ROWS = {
    "identification": {
        'Equal().message("y", x=a)': lambda a: _image(np.positive, a),
        **{f"Equal(3).message({given})": lambda a, b: _product(a, b) for given in _POLARITIES},
    },
    "fusion": {"combine(a, b)": lambda a, b: _product(a, b), "log_overlap(a, b)": _log_overlap},
    "addition": {
        'Add().message("z", x=a, y=b)': lambda a, b: _sum(a, b),
        'Add().message("x", z=a, y=b)': lambda a, b: _sum(a, b, -1),
        'Add().message("y", z=a, x=b)': lambda a, b: _sum(a, b, -1),
        "pushforward(-2, a)": lambda a: _image(lambda x: -2 * x, a),
    },
    "function": {
        "pushforward(curve, a)": lambda a: _image(curve, a),
        "pushforward(exp, a)": lambda a: _image(np.exp, a),
        'function.message("y", x=a)': lambda a: _through(lambda x, y: _normal(y, curve(x), 0.2), a),
        'function.message("x", y=a)': lambda a: _through(lambda y, x: _normal(y, curve(x), 0.2), a),
    },
    "mixture": {
        "mix([a, b])": _mixture,
        'switch.message("switch", x=a, y=b)': _to_switch,
        'switch.message("y", switch=a, x=b)': lambda a, b: _past_switch(a, b, True),
        'switch.message("x", switch=a, y=b)': lambda a, b: _past_switch(a, b, False),
    },
    "marginalisation": {"marginalize(a, 1)": lambda a: a and Law(a.points[:, 1], a.masses)},
    "conditioning": {
        "condition(a, 1, 1)": lambda a: _given(a, 0.02),
        "condition(a, 1, Normal(1, var=0.04))": lambda a: _given(a, 0.2),
    },
    "logic": {
        'Not().message("y", x=a)': lambda a: _on_states(_states(a)[::-1]),
        'Not().message("x", y=a)': lambda a: _on_states(_states(a)[::-1]),
        **{
            f"{gate}().message({given})": _logic(table, subscripts)
            for gate, table in _GATES.items()
            for given, subscripts in _POLARITIES.items()
        },
    },
    "projection": {"project(a)": lambda a: a, "variable_entropy(a)": _entropy},
    "tempering": {
        "temper(a, 2)": lambda a: None if flat(a) else Law(a.points, a.masses**2),
        "divide(a, b)": lambda a, b: Quotient(a, b),
    },
    "kernel": {
        'linear.message("y", x=a)': lambda a: _through(lambda x, y: _normal(y, 2 * x, 0.5), a),
        'linear.message("x", y=a)': lambda a: _through(lambda y, x: _normal(y, 2 * x, 0.5), a),
        'table.message("y", x=a)': lambda a: _on_states(_states(a) @ TABLE),
        'table.message("x", y=a)': lambda a: _on_states(TABLE @ _states(a)),
        'simulator.message("y", x=a)': lambda a: _through(lambda x, y: _normal(y, x, 0.5), a),
        'combine(x0, simulator.message("x", y=a, x=x0))': _simulated_back,
    },
    "maximum": {"mode(a)": lambda a: a.points[a.masses.argmax()]},
}
_SPECIMENS = {"marginalisation": VECTORS, "conditioning": VECTORS, "mixture": FEW}
OPERATIONS = [
    Operation(row, call, oracle, _SPECIMENS.get(row, SCALARS))
    for row, calls in _ROWS.items()
    for call, oracle in calls.items()
]
