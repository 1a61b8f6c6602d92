"""A reaction network whose enzymes are joined by logic: its data, its graph and its oracles."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import special

import lenticulum as ln

EXPRESSED, SUPPLY, SUPPLY_VAR, RATE, BASAL, NOISE = 0.7, 2.0, 0.25, 0.45, 0.02, 0.04


class Network(NamedTuple):
    """Reaction r takes a share of its ``source``, if its two ``enzymes`` allow it.

    It feeds pool r + 1. The even ones need both enzymes, and the odd ones either.
    """

    source: np.ndarray
    enzymes: np.ndarray
    rules: np.ndarray  # pairs of enzymes, of which the first implies the second
    readings: np.ndarray  # of the pools
    present: np.ndarray
    pools: np.ndarray


def running(network, present):
    pairs = present[..., network.enzymes]
    return np.where(np.arange(len(network.source)) % 2, pairs.any(axis=-1), pairs.all(axis=-1))


def allowed(network, present):
    return (present[..., network.rules[:, 0]] <= present[..., network.rules[:, 1]]).all(axis=-1)


def response(network, on):
    """The pools are this matrix times their supplies."""
    size = len(network.source)
    links = np.zeros((*on.shape[:-1], size + 1, size + 1))
    links[..., np.arange(1, size + 1), network.source] = 2 * RATE * on
    return np.linalg.inv(np.eye(size + 1) - links)


def simulate(reactions, enzymes, seed, reach=4):
    """A reaction's enzymes are at most ``reach`` apart in the list."""
    rng, each = np.random.default_rng(seed), np.arange(reactions)
    first = each * enzymes // reactions
    pairs = np.stack(
        [first, (first + rng.integers(1, min(reach, enzymes), reactions)) % enzymes], 1
    )
    rules = np.arange(enzymes - 1)[::5, None] + [0, 1]
    present = rng.random(enzymes) < EXPRESSED
    while (broken := rules[present[rules[:, 0]] > present[rules[:, 1]]]).size:
        present[broken] = rng.random(broken.shape) < EXPRESSED
    network = Network(rng.integers(np.maximum(each - 3, 0), each + 1), pairs, rules, 0, present, 0)
    supplies = rng.normal(SUPPLY, SUPPLY_VAR**0.5, reactions + 1)
    pools = response(network, running(network, present)) @ supplies
    readings = np.where(rng.random(len(pools)) < 0.3, np.nan, rng.normal(pools, NOISE**0.5))
    return network._replace(readings=readings, pools=pools)


def graph(network, leak=0.0):
    g, size = ln.FactorGraph(), len(network.source)
    present = g.variable("present", ln.Discrete(2), len(network.present))
    on, flux = g.variable("on", ln.Discrete(2), size), g.variable("flux", shape=size)
    pool, seen = g.variable("pool", shape=size + 1), g.variable("seen", shape=size + 1)
    holds = g.variable("holds", ln.Discrete(2), len(network.rules))
    g.add(ln.Prior(ln.BernoulliBelief(EXPRESSED)), present)
    for gate, part in ((ln.And(), slice(0, None, 2)), (ln.Or(), slice(1, None, 2))):
        g.add(gate, *(present[column] for column in network.enzymes[part].T), on[part])
    g.add(ln.Implies(), *(present[column] for column in network.rules.T), holds)
    g.observe(holds, 1)
    rates = [ln.LinearGaussian(rate, var=leak) for rate in (0, RATE)]
    g.add(ln.Switch(rates), on, pool[network.source], flux)
    g.add(ln.Prior(ln.Normal(SUPPLY, var=SUPPLY_VAR)), pool[0])
    g.add(ln.LinearGaussian(2, offset=SUPPLY, var=SUPPLY_VAR), flux, pool[1:])
    g.add(ln.LinearGaussian(1, var=NOISE), pool, seen)
    g.observe(seen, network.readings)
    return g


def every_case(network):
    """The log-evidence, each enzyme's probability, and the pools' means and deviations."""
    present = np.array(list(itertools.product([False, True], repeat=len(network.present))))
    present, seen = present[allowed(network, present)], ~np.isnan(network.readings)
    root = response(network, running(network, present))
    mean, cov = SUPPLY * root.sum(axis=-1), SUPPLY_VAR * root @ root.mT
    total = cov[:, seen][:, :, seen] + NOISE * np.eye(seen.sum())
    inverse, errors = np.linalg.inv(total), (network.readings - mean)[:, seen]
    logs = np.log(np.where(present, EXPRESSED, 1 - EXPRESSED)).sum(axis=1)
    logs -= (
        np.einsum("ci,cij,cj->c", errors, inverse, errors) + np.linalg.slogdet(2 * np.pi * total)[1]
    ) / 2
    gain, weights = cov[:, :, seen] @ inverse, special.softmax(logs)
    means = mean + np.einsum("cij,cj->ci", gain, errors)
    variances = np.einsum("cii->ci", cov - gain @ cov[:, seen])
    spread = weights @ (variances + means**2) - (weights @ means) ** 2
    return special.logsumexp(logs), weights @ present, weights @ means, spread**0.5
