"""Linear-Gaussian models stated as plain data, and their dense posterior in 250 digits.

The oracle shares no code with the library. A hard row has variance 1e-70 and a flat direction
1e70, which at this precision leaves every digit of a double right.
"""

from dataclasses import dataclass, field

import mpmath
import numpy as np

import lenticulum as ln

HUGE = mpmath.mpf(10) ** 70


@dataclass
class Relation:
    """output = Σ maps·inputs + offset + root·noise; with no inputs, a prior."""

    inputs: list
    output: int
    maps: list
    offset: np.ndarray
    root: np.ndarray


@dataclass
class Spec:
    dims: list
    relations: list = field(default_factory=list)
    data: dict = field(default_factory=dict)

    def columns(self, variable):
        start = sum(self.dims[:variable])
        return list(range(start, start + self.dims[variable]))

    def build(self, units=None):
        """The graph and its variables, each coordinate multiplied by its entry of ``units``."""
        units = np.ones(sum(self.dims)) if units is None else units
        unit = [units[self.columns(v)] for v in range(len(self.dims))]
        g = ln.FactorGraph()
        xs = [g.variable(f"v{v}", ln.Real(d)) for v, d in enumerate(self.dims)]
        for r in self.relations:
            out = unit[r.output]
            root = out[:, None] * r.root
            maps = [out[:, None] * m / unit[v] for m, v in zip(r.maps, r.inputs, strict=True)]
            factor = (
                ln.LinearGaussian(*maps, offset=out * r.offset, cov=root @ root.T)
                if maps
                else ln.Prior(ln.Gaussian(out * r.offset, root @ root.T))
            )
            g.add(factor, *(xs[v] for v in [*r.inputs, r.output]))
        for v, values in self.data.items():
            g.observe(xs[v], values * unit[v])
        return g, xs


@dataclass
class Truth:
    mean: np.ndarray
    cov: np.ndarray
    free: np.ndarray  # which coordinates have no mean
    log_evidence: float | None  # None where it is undefined


@mpmath.workdps(250)
def solve(spec):
    """The exact posterior, or None if the hard constraints contradict each other."""
    first, second = (_solve(spec, HUGE * k) for k in (1, 100))
    if first.log_evidence < -1e20:
        return None
    if abs(first.log_evidence - second.log_evidence) > 1e-9 or first.free.any():
        first.log_evidence = None
    return first


def _solve(spec, huge):
    n = sum(spec.dims)
    precision, eta = mpmath.eye(n) / huge, mpmath.zeros(n, 1)
    constant = mpmath.mpf(0)
    for rows, target, root in _equations(spec, n):
        rows, target, root = (mpmath.matrix(a.tolist()) for a in (rows, target, root))
        cov = root * root.T + mpmath.eye(root.rows) / huge
        weight = cov**-1
        precision += rows.T * weight * rows
        eta += rows.T * weight * target
        constant += (target.T * weight * target)[0] + mpmath.log(mpmath.det(2 * mpmath.pi * cov))
    cov = precision**-1
    mean = cov * eta
    log_det = mpmath.log(mpmath.det(precision / (2 * mpmath.pi)))
    log_evidence = float(((eta.T * mean)[0] - constant - log_det) / 2)
    cov = np.array(cov.tolist(), dtype=float)
    mean = np.array(mean.tolist(), dtype=float)[:, 0]
    return Truth(mean, cov, np.diag(cov) > 1e50, log_evidence)


def _equations(spec, n):
    for r in spec.relations:
        rows = np.eye(n)[spec.columns(r.output)]
        for matrix, v in zip(r.maps, r.inputs, strict=True):
            rows[:, spec.columns(v)] -= matrix
        yield rows, r.offset, r.root
    for v, values in spec.data.items():
        for column, value in zip(spec.columns(v), values, strict=True):
            if not np.isnan(value):
                yield np.eye(n)[[column]], np.array([value]), np.zeros((1, 1))


def random_spec(seed, *, tree=False, size=6, hard=0.3):
    """A consistent model with flat, soft and hard directions, repeats and gaps.

    Its numbers are small multiples of 1/4, so that dependencies between rows are exact.
    """
    rng = np.random.default_rng(seed)

    def numbers(*shape):
        return rng.integers(-6, 7, shape) / 4 * (rng.random(shape) < 0.8)

    spec = Spec(rng.integers(1, 4, rng.integers(2, size + 1)).tolist())
    count = len(spec.dims)
    truth = [numbers(d) for d in spec.dims]
    scopes = [[v] for v in range(count) if rng.random() < 0.5]
    if tree:
        joined = 1
        while joined < count:
            new = list(range(joined, min(count, joined + rng.integers(1, 3))))
            scopes.append(rng.permutation([rng.integers(joined), *new]).tolist())
            joined += len(new)
    else:
        scopes += [rng.integers(0, count, rng.integers(2, 4)).tolist() for _ in range(count + 1)]
    for *inputs, output in scopes:
        d = spec.dims[output]
        maps = [numbers(d, spec.dims[v]) for v in inputs]
        root = np.tril(numbers(d, d), -1) + np.diag(rng.integers(1, 5, d) / 2)
        root *= rng.random(d) >= hard
        predicted = sum(m @ truth[v] for m, v in zip(maps, inputs, strict=True))
        offset = truth[output] - predicted - root @ numbers(d)
        spec.relations.append(Relation(inputs, output, maps, offset, root))
    for v in range(count):
        if rng.random() < 0.3:
            spec.data[v] = np.where(rng.random(spec.dims[v]) < 0.3, np.nan, truth[v])
    return spec


def assert_agrees(post, xs, spec, truth, units=None, tol=1e-8):
    """Every marginal, coordinate by coordinate where it is improper, and the evidence."""
    units = np.ones(sum(spec.dims)) if units is None else units
    for v, x in enumerate(xs):
        columns = np.array(spec.columns(v))
        belief, known = post[x], ~truth.free[columns]
        assert ln.isproper(belief) == known.all()
        if known.any():
            own = columns[known]
            belief = belief if known.all() else ln.marginalize(belief, np.flatnonzero(known))
            assert_moments(belief, truth, own, units[own], tol)
    if truth.log_evidence is None:
        try:
            post.log_evidence  # noqa: B018
        except ln.ImproperBeliefError:
            return
        raise AssertionError("the evidence should be undefined")
    # Each unknown coordinate is integrated over, and each relation is a density of its output.
    logs = np.log(units)
    shift = -sum(logs[spec.columns(r.output)].sum() for r in spec.relations) + logs.sum()
    shift -= sum(logs[spec.columns(v)][~np.isnan(d)].sum() for v, d in spec.data.items())
    np.testing.assert_allclose(post.log_evidence - shift, truth.log_evidence, rtol=tol, atol=tol)


def assert_moments(belief, truth, columns, unit=1.0, tol=1e-8):
    cov = truth.cov[np.ix_(columns, columns)]
    std = np.sqrt(np.diag(cov))
    mean = truth.mean[columns]
    assert (np.abs(belief.mean / unit - mean) <= tol * (np.abs(mean) + std) + 1e-11).all()
    error = np.abs(belief.cov / np.outer(unit, unit) - cov)
    assert (error <= tol * np.outer(std, std) + 1e-13 * np.add.outer(std, std) + 1e-22).all()
