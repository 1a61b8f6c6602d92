"""Random graphs with flat, soft and hard directions, against the dense joint in 250 digits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lenticulum as ln
from lenticulum.gaussian import analysis, safeguards
from lenticulum.gaussian.rooted import RootedFactorization
from support import oracle


@pytest.mark.parametrize("seed", range(80))
def test_marginals_and_evidence_in_any_units(seed):
    spec = oracle.random_spec(seed, tree=seed % 4 == 0)
    truth = oracle.solve(spec)
    for units in (None, 10 ** np.random.default_rng(seed).uniform(-9, 9, sum(spec.dims))):
        g, xs = spec.build(units)
        oracle.assert_agrees(ln.infer(g, exact=True), xs, spec, truth, units)


def test_an_improper_marginal_with_a_variance_that_is_mere_rounding():
    spec = oracle.random_spec(649, tree=True, size=7)
    units = 10 ** np.random.default_rng(649).uniform(-9, 9, sum(spec.dims))
    g, xs = spec.build(units)
    oracle.assert_agrees(ln.infer(g), xs, spec, oracle.solve(spec), units)


@pytest.mark.parametrize("seed", range(100, 130))
def test_disturbed_data_contradict_exactly_when_the_oracle_says_so(seed):
    spec = oracle.random_spec(seed, hard=0.7)
    spec.relations[0].offset += 2.0**-20
    truth, (g, xs) = oracle.solve(spec), spec.build()
    if truth is None:
        with pytest.raises(ln.ContradictionError, match=r"v\d"):
            ln.infer(g)
    else:
        oracle.assert_agrees(ln.infer(g), xs, spec, truth)


@pytest.mark.parametrize("seed", range(200, 220))
def test_joints_and_samples(seed):
    spec = oracle.random_spec(seed)
    for v, d in enumerate(spec.dims):
        spec.relations.append(oracle.Relation([], v, [], np.zeros(d), 4 * np.eye(d)))
    truth, (g, xs) = oracle.solve(spec), spec.build()
    post, chosen = ln.infer(g), [len(xs) - 1, 0, 1, 0]
    columns = np.concatenate([spec.columns(v) for v in chosen])
    oracle.assert_moments(post.joint(*(xs[v] for v in chosen)), truth, columns)
    draws = post.sample(seed, 20_000)
    stacked = np.hstack([draws[x] for x in xs])
    std = np.sqrt(np.diag(truth.cov)) + 1e-7
    assert_allclose((stacked.mean(axis=0) - truth.mean) / std, 0, atol=0.04)
    assert_allclose((np.cov(stacked.T) - truth.cov) / np.outer(std, std), 0, atol=0.05)


@pytest.mark.parametrize("seed", range(300, 312))
@pytest.mark.parametrize("route", ["two threads", "rooted", "careful"])
def test_routes_that_only_large_or_hard_graphs_take(seed, route, monkeypatch):
    monkeypatch.setattr(analysis, "_WORTH_A_THREAD", 0)
    if route == "rooted":
        monkeypatch.setattr(safeguards, "Factorization", RootedFactorization)
    if route == "careful":
        monkeypatch.setattr(safeguards, "_trusted", lambda *_: False)
        monkeypatch.setattr("lenticulum.gaussian.pivoted._CLUSTER_PIVOTS", 3)
    spec = oracle.random_spec(seed, tree=seed % 2 == 0, size=10)
    g, xs = spec.build()
    oracle.assert_agrees(ln.infer(g), xs, spec, oracle.solve(spec))


@pytest.mark.parametrize("seed", range(20))
def test_canonical_sites_of_either_sign(seed):
    rng = np.random.default_rng(seed)
    spec = oracle.random_spec(seed)
    spec.relations += [
        oracle.Relation([], v, [], np.zeros(d), np.eye(d)) for v, d in enumerate(spec.dims)
    ]
    base, (g, xs) = oracle.solve(spec), spec.build()
    eta, precision = rng.normal(size=len(base.mean)), np.zeros_like(base.cov)
    for v, x in enumerate(xs):
        own, noise = spec.columns(v), rng.uniform(-0.1, 0.1, (spec.dims[v],) * 2)
        precision[np.ix_(own, own)] = (
            noise + noise.T - 0.2 * np.diag(np.arange(len(own)) == 0) - (0.2 * np.eye(len(own)))
        )
        g.add(ln.Prior(ln.GaussianBelief(eta[own], precision[np.ix_(own, own)])), x)
    gain = np.eye(len(eta)) + base.cov @ precision
    cov, slope = np.linalg.solve(gain, base.cov), eta - precision @ base.mean
    evidence = (
        base.log_evidence
        and base.log_evidence
        + ((eta + slope) @ base.mean + slope @ cov @ slope - np.linalg.slogdet(gain)[1]) / 2
    )
    cov[np.diag_indices_from(cov)] = np.abs(np.diag(cov))
    truth = oracle.Truth(base.mean + cov @ slope, cov, base.free, evidence)
    oracle.assert_agrees(ln.infer(g), xs, spec, truth)
