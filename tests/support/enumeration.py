"""Random discrete models, and their answers by listing every assignment."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

import lenticulum as ln

GATES = {
    ln.And: lambda bits: bits[:-1].all() == bits[-1],
    ln.Or: lambda bits: bits[:-1].any() == bits[-1],
    ln.Xor: lambda bits: bits[:-1].sum() % 2 == bits[-1],
    ln.Parity: lambda bits: bits.sum() % 2 == 0,
}


class Case(NamedTuple):
    graph: ln.FactorGraph
    variables: list
    logs: np.ndarray  # of the joint with the data, one axis for each variable

    @property
    def log_evidence(self):
        return logsumexp(self.logs)

    def marginal(self, *axes):
        joint = np.exp(self.logs - self.log_evidence)
        return np.einsum(joint, range(joint.ndim), list(axes))


def random_case(seed, *, tree=False, spread=1.0, zeros=0.15):
    """Tables, conditionals and gates with zeros and data; ``spread`` scales the log-weights."""
    rng, g = np.random.default_rng(seed), ln.FactorGraph()
    sizes = rng.choice([1, 2, 2, 2, 2, 3, 4], rng.integers(2, 8)).tolist()
    variables = [g.variable(f"v{v}", ln.Discrete(size)) for v, size in enumerate(sizes)]
    states, logs = np.indices(sizes), np.zeros(sizes)
    scopes = [[v] for v in range(len(sizes)) if rng.random() < 0.4]
    joined = 1
    while tree and joined < len(sizes):
        new = list(range(joined, min(len(sizes), joined + rng.integers(1, 4))))
        scopes.append([rng.integers(joined), *new])
        joined += len(new)
    if not tree:
        scopes += [rng.integers(0, len(sizes), rng.integers(2, 5)).tolist() for _ in sizes[1:]]
    for scope in scopes:
        shape = [sizes[v] for v in scope]
        table = np.where(rng.random(shape) < zeros, -np.inf, spread * rng.normal(size=shape))
        if set(shape) == {2} and len(shape) > 1 and zeros and rng.random() < 0.7:
            gate = list(GATES)[rng.integers(4)]
            holds = [GATES[gate](np.array(bits)) for bits in itertools.product(*map(range, shape))]
            factor, table = gate(), np.where(holds, 0.0, -np.inf).reshape(shape)
        elif spread == 1 and rng.random() < 0.5:
            table[..., 0] = 0.0
            table -= logsumexp(table, axis=-1, keepdims=True)
            factor = ln.Conditional(np.exp(table))
        else:
            factor = ln.Table(log=table) if spread > 1 or seed % 2 else ln.Table(np.exp(table))
        g.add(factor, *(variables[v] for v in scope))
        logs = logs + table[tuple(states[scope])]
    for v, size in enumerate(sizes):
        if rng.random() < 0.2:
            g.observe(variables[v], state := int(rng.integers(size)))
            logs = np.where(states[v] == state, logs, -np.inf)
    return Case(g, variables, logs)
