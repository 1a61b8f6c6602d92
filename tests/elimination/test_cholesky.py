"""The information form against the dense joint, and each of its ways back to the rotations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lenticulum as ln
from lenticulum.fusers import GaussianFuser
from lenticulum.gaussian import ordering, routing, safeguards, supernodes
from lenticulum_core import GaussianSite
from mycelium.graphs.model import Group
from support import oracle


@pytest.fixture
def fallbacks(monkeypatch):
    """Sends even the smallest loop to the information form, and lists the solves that came back."""
    monkeypatch.setattr(routing, "_LEAST_WORK", 0)
    monkeypatch.setattr(routing, "_LEAST_WORK_PER_PIVOT", 0)
    calls, solve = [], safeguards.solve
    monkeypatch.setattr(safeguards, "solve", lambda *args: calls.append(1) or solve(*args))
    return calls


def looped(seed, *, prior=2.0, link=1.0, size=7):
    """Differences round a ring with chords, and a prior on the first variable if there is one."""
    rng, eye = np.random.default_rng(seed), np.eye(2)
    spec = oracle.Spec([2] * size)
    pairs = [(v, (v + 1) % size) for v in range(size)] + [(0, 3), (2, 5), (2, 5)]
    spec.relations += [
        oracle.Relation([a], b, [eye], rng.normal(size=2) * link, link * eye) for a, b in pairs
    ]
    if prior is not None:
        spec.relations.append(oracle.Relation([], 0, [], rng.normal(size=2), prior * eye))
    return spec


def check(spec, units=None):
    g, xs = spec.build(units)
    oracle.assert_agrees(ln.infer(g), xs, spec, oracle.solve(spec), units)


@pytest.mark.parametrize("seed", range(400, 420))
def test_soft_loops_in_any_units(seed, fallbacks):
    spec = oracle.random_spec(seed, hard=0, size=8)
    spec.data = {v: values for v, values in spec.data.items() if not np.isnan(values).any()}
    first = len(spec.dims)
    spec.dims += [1, 2, 3]
    for v, d in enumerate(spec.dims):
        spec.relations.append(oracle.Relation([], v, [], np.ones(d), 4 * np.eye(d)))
    for a, b in (first, first + 1), (first + 1, first + 2), (first + 2, first), (0, first):
        maps = [np.ones((spec.dims[b], spec.dims[a]))]
        spec.relations.append(
            oracle.Relation([a], b, maps, np.zeros(spec.dims[b]), np.eye(spec.dims[b]))
        )
    check(spec, 10 ** np.random.default_rng(seed).uniform(-9, 9, sum(spec.dims)))
    assert not fallbacks


@pytest.mark.parametrize("seed", range(420, 440))
def test_flat_and_hard_directions_whichever_route_they_take(seed, fallbacks):
    check(oracle.random_spec(seed, hard=0.1 * (seed % 2), size=8))


def test_gaps_joints_and_samples(fallbacks):
    spec = looped(0)
    spec.dims.append(2)
    spec.relations.append(oracle.Relation([4], 7, [np.ones((2, 2))], np.zeros(2), np.eye(2)))
    spec.data[7] = np.array([np.nan, 1.5])
    truth, (g, xs) = oracle.solve(spec), spec.build()
    post = ln.infer(g)
    oracle.assert_agrees(post, xs[:7], spec, truth)
    oracle.assert_moments(post.joint(xs[6], xs[1]), truth, [12, 13, 2, 3])
    assert not fallbacks
    spec.data[7][0] = 0.5
    truth, (g, xs) = oracle.solve(spec), spec.build()
    draws = ln.infer(g).sample(0, 20_000)
    assert_allclose(np.cov(np.hstack([draws[x] for x in xs]).T), truth.cov, atol=0.1)
    assert not fallbacks


def test_data_far_from_the_origin_keep_their_evidence(fallbacks):
    spec = looped(1)
    spec.relations[-1].offset += 1e9
    check(spec)
    assert not fallbacks


@pytest.mark.parametrize(
    "options",
    [{"prior": 0.0}, {"prior": None}, {"link": 1e-4}, {"link": 1e-9}],
    ids=["hard row", "free direction", "error estimate", "cancelled pivot"],
)
def test_what_it_cannot_vouch_for_goes_to_the_rotations(options, fallbacks):
    check(looped(2, **options))
    assert fallbacks


def test_negative_precisions(fallbacks):
    spec = looped(3)
    base, (g, xs) = oracle.solve(spec), spec.build()
    eta, precision = np.zeros(14), np.zeros((14, 14))
    eta[8:10], precision[8:10, 8:10] = [1.0, -2.0], [[-0.1, 0.05], [0.05, 0.3]]
    g.add(ln.Prior(ln.GaussianBelief(eta[8:10], precision[8:10, 8:10])), xs[4])
    gain = np.eye(14) + base.cov @ precision
    cov, slope = np.linalg.solve(gain, base.cov), eta - precision @ base.mean
    gained = (eta + slope) @ base.mean + slope @ cov @ slope - np.linalg.slogdet(gain)[1]
    truth = oracle.Truth(base.mean + cov @ slope, cov, base.free, base.log_evidence + gained / 2)
    oracle.assert_agrees(ln.infer(g), xs, spec, truth)
    assert not fallbacks
    g.add(ln.Prior(ln.GaussianBelief(np.zeros(2), -np.eye(2))), xs[2])
    with pytest.raises(ln.ImproperBeliefError, match="indefinite"):
        ln.infer(g)


class Web:
    """Random rows along a chain with random chords. The first element is observed."""

    def __init__(self, size, dimension, chords, fuser=None):
        rng, g = np.random.default_rng(size), ln.FactorGraph()
        self.space, self.size = ln.Real(dimension), size
        g.observe(g.variable("x", self.space, shape=size)[0], np.ones(dimension))
        chain = np.arange(size - 1), np.arange(1, size)
        self.ids = np.hstack([chain, rng.integers(size, size=(2, chords))])
        groups = [Group((self.space,) * 2, tuple(self.ids))]
        self.fused = (fuser or GaussianFuser()).fuse(g.freeze(), groups, [self.site(0)])

    def site(self, seed):
        rng, count, d = np.random.default_rng(seed), self.ids.shape[1], self.space.dimension
        rows = np.hstack([-np.eye(d), np.eye(d)]) + rng.normal(size=(count, d, 2 * d)) / 20
        variances = rng.uniform(0.5, 2, (count, d))
        variances[self.size :: 5, 0] = np.inf
        return GaussianSite(rows, rng.normal(size=(count, d)), variances)

    def dense(self, site):
        """The precision of the unknowns, and the gradient at 0."""
        count, d = site.targets.shape
        rows = np.zeros((count, d, self.size, d))
        for ids, part in zip(self.ids, np.split(site.rows, 2, axis=-1), strict=True):
            rows[np.arange(count), :, ids] += part
        rows = rows.reshape(count * d, -1)
        weighted = rows[:, d:].T / site.variances.ravel()
        return weighted @ rows[:, d:], weighted @ (site.targets.ravel() - rows[:, :d].sum(axis=1))


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("size", "dimension"), [(400, 1), (150, 3), (90, 6), (12, 19)])
def test_fronts_of_many_panels(size, dimension, threads, fallbacks, monkeypatch):
    monkeypatch.setattr(supernodes, "CORES", threads)
    monkeypatch.setattr(supernodes, "_WORTH_A_THREAD", 0)
    web = Web(size, dimension, 2 * size)
    precision, gradient = web.dense(web.site(1))
    solution, cov = web.fused.solve([web.site(1)]), np.linalg.inv(precision)
    belief, own = solution.marginal(web.space, range(1, size)), np.arange(size - 1)
    assert_allclose(belief.mean.ravel(), cov @ gradient, atol=1e-11)
    blocks = cov.reshape(size - 1, dimension, size - 1, dimension)
    assert_allclose(belief.cov, blocks[own, :, own], atol=1e-12)
    apart = (web.ids > 0).all(axis=0)
    first, second = web.ids[:, apart] - 1
    crossed = solution.group_moments(0)[1][apart, :dimension, dimension:]
    assert_allclose(crossed, blocks[first, :, second], atol=1e-12)
    assert not fallbacks


@pytest.mark.parametrize("chords", [0, 80])
def test_steps_and_chord_steps(chords):
    web = Web(40, 3, chords)
    kept = None
    for seed, refactor in enumerate([False, False, True, False]):
        precision, gradient = web.dense(web.site(seed))
        kept = precision if refactor or kept is None or not chords else kept
        values, length = web.fused.step([web.site(seed)], refactor=refactor)
        expected = np.linalg.solve(kept, gradient)
        assert_allclose(values[web.space].ravel(), np.r_[np.ones(3), expected], atol=1e-9)
        assert_allclose(length, gradient @ expected)


def test_a_step_obeys_hard_rows_and_holds_free_directions():
    web = Web(40, 3, 80)
    site = web.site(0)
    site.variances[5, 1] = 0.0
    values = web.fused.step([site])[0][web.space]
    assert_allclose(site.rows[5, 1] @ values[5:7].ravel(), site.targets[5, 1])
    site = web.site(0)
    site.variances[(web.ids == 9).any(axis=0)] = np.inf
    values = web.fused.step([site])[0][web.space]
    assert np.isfinite(values).all()
    assert not values[9].any()


def test_steps_leave_an_earlier_solution_alone():
    web = Web(40, 3, 80)
    web.fused.step([web.site(0)])
    solution = web.fused.solve([web.site(0)])
    before = solution.draw(np.random.default_rng(0), 2)[web.space]
    web.fused.step([web.site(1)])
    assert_allclose(solution.draw(np.random.default_rng(0), 2)[web.space], before)


def test_iterated_sites_are_allowed_more_rounding(fallbacks):
    web = Web(40, 3, 80)
    site = web.site(0)
    site.variances[20] = 1e-8
    quick = web.fused.solve([site], iterated=True).marginal(web.space, range(40))
    assert not fallbacks
    careful = web.fused.solve([site]).marginal(web.space, range(40))
    assert fallbacks
    assert_allclose(quick.var, careful.var, rtol=4e-7)
    assert_allclose(quick.mean, careful.mean, atol=1e-9)


def test_a_fuser_reuses_its_order_for_the_same_links(monkeypatch):
    searches, search, fuser = [], ordering._greedy, GaussianFuser()
    monkeypatch.setattr(ordering, "_greedy", lambda *a: searches.append(1) or search(*a))
    for dimension, chords, count in (2, 80, 1), (3, 80, 1), (3, 81, 2):
        web = Web(40, dimension, chords, fuser)
        values = web.fused.step([web.site(0)])[0][web.space]
        assert_allclose(values[1:].ravel(), np.linalg.solve(*web.dense(web.site(0))), atol=1e-9)
        assert len(searches) == count
