"""Gaussian processes in time, against the dense kernel formula."""

import datetime
import subprocess
import sys

import mpmath
import numpy as np
import pytest

import lenticulum as ln
from lenticulum.models import GaussianProcess, IntegratedWiener, Matern, Periodic, Wiener


def matern(nu, length, variance):
    def formula(s, t):
        r = mpmath.sqrt(2 * nu) * abs(s - t) / length
        return variance * (1 + (nu > 1) * r + (nu > 2) * r**2 / 3) * mpmath.exp(-r)

    return Matern(nu, length, variance), formula


def integrated(variance, start):
    def formula(s, t):
        low, high = min(s, t) - start, max(s, t) - start
        return variance * low**2 * (3 * high - low) / 6

    return IntegratedWiener(variance, start=start), formula


def periodic(period, length):
    def formula(s, t):
        return mpmath.exp(-2 * (mpmath.sin(mpmath.pi * (s - t) / period) / length) ** 2)

    return Periodic(period, length), formula


def added(first, second):
    return first[0] + second[0], lambda s, t: first[1](s, t) + second[1](s, t)


CASES = {
    "rough": matern(0.5, 1.3, 2.0),
    "once smooth": matern(1.5, 0.7, 0.5),
    "twice smooth": matern(2.5, 2.0, 3.0),
    "wiener": (Wiener(0.5, start=-2), lambda s, t: (min(s, t) + 2) / 2),
    "integrated": integrated(0.25, -2),
    "periodic": periodic(2.5, 1.25),
    "two chains": added(matern(2.5, 1.0, 1.0), integrated(0.25, -3)),
    "season": added(periodic(2.5, 1.25), matern(1.5, 3.0, 2.0)),
}
TIMES = {
    "uneven": np.sort(np.random.default_rng(0).uniform(0, 8, 9)),
    "crowded": np.array([3, 1, 1 + 1e-12, 1, 1 + 2e-12, 0, 1e-70, 3 + 1e-6, 3 + 1e-3, 1e-300]),
    "sparse": np.array([-2, 0.5, 30, 100, 101, 700, 1e4]),
    "single": np.array([1.0]),
}
NEW = np.array([4.2, -1.5, 1 + 5e-13, 1, 0.3, 3 + 1e-7, 11, 5e-71, 4.3, 150])


def dense(formula, times, y, var, new, mean=0.0):
    """The mean and covariance at ``new``, and the evidence, in 80 digits."""
    seen = ~np.isnan(y)
    with mpmath.workdps(80):

        def gram(left, right):
            return mpmath.matrix([[formula(*map(mpmath.mpf, (s, t))) for t in right] for s in left])

        noise = mpmath.diag(np.broadcast_to(var, y.shape)[seen].tolist())
        total, cross = gram(times[seen], times[seen]) + noise, gram(new, times[seen])
        inverse, residual = total**-1, mpmath.matrix((y[seen] - mean).tolist())
        fit = (residual.T * inverse * residual)[0] + mpmath.log(mpmath.det(2 * mpmath.pi * total))
        gain = cross * inverse
        means, cov = gain * residual, gram(new, new) - gain * cross.T
    return (
        mean + np.array(means.tolist(), float)[:, 0],
        np.array(cov.tolist(), float),
        -float(fit) / 2,
    )


def assert_matches(belief, means, variances):
    np.testing.assert_allclose(belief.mean, means, rtol=1e-8, atol=1e-9)
    np.testing.assert_allclose(belief.var, variances, rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize("spacing", TIMES)
@pytest.mark.parametrize("case", CASES)
def test_regression_matches_the_dense_formula(case, spacing):
    (kernel, formula), times, rng = CASES[case], TIMES[spacing], np.random.default_rng(1)
    y, var = rng.normal(size=len(times)), rng.uniform(0.05, 0.5, len(times))
    y[4:5] = np.nan
    fit = GaussianProcess(kernel, mean=0.7).condition(times, y, var=var)
    means, cov, evidence = dense(formula, times, y, var, np.r_[NEW, times], 0.7)
    assert_matches(fit.at(NEW), means[: len(NEW)], np.diag(cov)[: len(NEW)])
    assert_matches(fit.at(), means[len(NEW) :], np.diag(cov)[len(NEW) :])
    assert fit.log_evidence == pytest.approx(evidence, rel=1e-9)
    assert fit.exact == (case not in ("periodic", "season"))


@pytest.mark.parametrize("case", [name for name in CASES if name != "periodic"])
def test_exact_readings_are_interpolated(case):
    (kernel, formula), times = CASES[case], TIMES["uneven"]
    fit = GaussianProcess(kernel).condition(times, np.sin(times), var=0)
    means, cov, evidence = dense(formula, times, np.sin(times), 0.0, NEW)
    assert_matches(fit.at(NEW), means, np.diag(cov))
    assert_matches(fit.at(), np.sin(times), 0.0)
    assert fit.log_evidence == pytest.approx(evidence, rel=1e-8)


@pytest.mark.parametrize("case", CASES)
def test_the_dense_covariance_is_the_formula(case):
    kernel, formula = CASES[case]
    expected = [[float(formula(s, t)) for t in NEW[:3]] for s in NEW]
    np.testing.assert_allclose(kernel.covariance(NEW, NEW[:3]), expected, rtol=1e-12, atol=1e-300)


@pytest.mark.parametrize(("length", "tol"), [(0.1, 1e-10), (1, 1e-3), (1, 1e-13), (50, 1e-2)])
def test_harmonics_meet_the_tolerance(length, tol):
    kernel, times = Periodic(3, length, 2.0, tol=tol), np.linspace(0, 4, 90)
    features = kernel.features(times)
    assert np.abs(features @ features.T - kernel.covariance(times)).max() <= 2 * tol


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5])
def test_a_long_crowded_chain(nu):
    rng = np.random.default_rng(2)
    times = np.cumsum(10 ** rng.uniform(-13, 0.5, 600))
    y, kernel = 30 + np.sin(times) + 0.1 * rng.normal(size=600), Matern(nu, 2.0, 100.0)
    fit, prior = GaussianProcess(kernel).condition(times, y, var=1), kernel.covariance(times)
    inverse = np.linalg.inv(prior + np.eye(600))
    assert_matches(fit.at(), y - inverse @ y, 1 - np.diag(inverse))
    evidence = (np.linalg.slogdet(inverse / (2 * np.pi))[1] - y @ inverse @ y) / 2
    assert fit.log_evidence == pytest.approx(evidence, rel=1e-9)


def test_work_in_pieces_joins_up():
    times = np.cumsum(np.random.default_rng(3).uniform(0.1, 1, 60_000))
    process, near = GaussianProcess(Matern(1.5)), slice(49_900, 50_100)
    whole = process.condition(times, np.sin(times), var=0.1).at(times + 0.05)
    part = process.condition(times[near], np.sin(times[near]), var=0.1).at(times[near] + 0.05)
    assert_matches(part.take(slice(80, 120)), whole.mean[near][80:120], whole.var[near][80:120])


@pytest.mark.parametrize("case", ["rough", "periodic", "two chains", "season"])
def test_samples_are_joint(case):
    (kernel, formula), times, count = CASES[case], TIMES["crowded"], 4000
    y = np.r_[np.cos(times[:-1]), np.nan]
    fit = GaussianProcess(kernel, 1.0).condition(times, y, var=0.2)
    for asked, where in [(NEW, NEW), (None, times)]:
        means, cov, _ = dense(formula, times, y, 0.2, where, 1.0)
        draws, scale = fit.sample(0, count, asked), np.sqrt(np.diag(cov))
        assert np.abs((draws.mean(axis=0) - means) / scale).max() < 0.07
        assert np.abs((np.cov(draws.T) - cov) / np.outer(scale, scale)).max() < 0.1


def test_shapes_follow_the_times():
    fit = GaussianProcess(CASES["season"][0]).condition([0, 1], [1, 2], var=1)
    for times in (0.5, [], np.ones((2, 3))):
        assert fit.at(times).mean.shape == fit.sample(0, times=times).shape == np.shape(times)
        assert fit.sample(0, 4, times).shape == (4, *np.shape(times))


@pytest.mark.parametrize("case", ["twice smooth", "season"])
@pytest.mark.parametrize("likelihood", ["probit", "poisson", "student"])
def test_likelihoods_match_those_on_a_dense_prior(case, likelihood):
    kernel, times = CASES[case][0], np.array([2.0, 0.5, 4, 1.2, 6, 3.1])
    labels = [1, 0, 1, None, 0, 1] if likelihood == "probit" else None
    data = [3, 0, 5, np.nan, 1, 2]
    factor = {
        "probit": ln.Probit(),
        "poisson": ln.Poisson(data),
        "student": ln.StudentT(data, dof=4),
    }[likelihood]
    fit = GaussianProcess(kernel, 0.5).condition(times, labels, likelihood=factor, tol=1e-9)

    g, everywhere = ln.FactorGraph(), np.r_[times, -1, 2.4, 9]
    whole, f = g.variable("whole", ln.Real(9)), g.variable("f", shape=9)
    g.add(ln.Prior(ln.Gaussian(np.full(9, 0.5), kernel.covariance(everywhere))), whole)
    g.add(ln.Dot(np.eye(9)), whole, f)
    outputs = [g.variable("y", ln.Discrete(2), shape=6)] if labels else []
    g.add(factor, f[:6], *outputs)
    if labels:
        g.observe("y", labels)
    post = ln.infer(g, tol=1e-9)
    np.testing.assert_allclose(fit.at(everywhere).mean, post[f].mean, atol=1e-6)
    np.testing.assert_allclose(fit.at(everywhere).var, post[f].var, atol=1e-6)
    np.testing.assert_allclose(fit.at().mean, post[f[:6]].mean, atol=1e-6)
    assert fit.log_evidence == pytest.approx(post.log_evidence, abs=1e-6)
    assert not fit.exact


def test_outliers_settle_in_any_order_of_time():
    rng, process = np.random.default_rng(0), GaussianProcess(Matern(2.5, 2.0))
    times = np.sort(rng.uniform(0, 30, 200))
    y = np.sin(times) + 0.3 * rng.normal(size=200)
    forward, backward = (
        process.condition(times[::step], likelihood=ln.StudentT(y[::step], dof=4, scale=0.3)).at()
        for step in (1, -1)
    )
    np.testing.assert_allclose(forward.mean, backward.mean[::-1], atol=1e-6)


def test_outliers_under_a_smooth_kernel_on_a_long_series():
    rng = np.random.default_rng(0)
    times = np.sort(rng.uniform(0, 300, 1500))
    y = np.sin(times) + 0.2 * rng.standard_t(3, len(times))
    process = GaussianProcess(Matern(2.5, 2.0, 1.0))
    belief = process.condition(times, likelihood=ln.StudentT(y, dof=3, scale=0.2)).at(times + 0.01)
    assert np.sqrt(np.mean((belief.mean - np.sin(times + 0.01)) ** 2)) < 0.15


def test_two_processes_in_a_graph_of_ones_own():
    kernel, times = CASES["once smooth"][0], TIMES["crowded"]
    g = ln.FactorGraph()
    f, noise = kernel.add_to(g, "f", times), CASES["rough"][0].add_to(g, "noise", times)
    g.add(ln.LinearGaussian(1, 1, var=0.1), f, noise, g.variable("y", shape=len(times)))
    g.observe("y", np.cos(times))
    post = ln.infer(g)
    both = added(CASES["once smooth"], CASES["rough"])[1]
    means, _, evidence = dense(both, times, np.cos(times), 0.1, NEW)
    np.testing.assert_allclose(
        f.belief(post).at(NEW).mean + noise.belief(post).at(NEW).mean, means, atol=1e-10
    )
    assert_matches(f.belief(post).at(times), post["f"].mean, post["f"].var)
    assert post.log_evidence == pytest.approx(evidence, rel=1e-9)
    with pytest.raises(ValueError, match="another graph"):
        f.belief(GaussianProcess(kernel).condition([0], [0], var=1).posterior)


def test_dates_count_days():
    days, y = np.array([3, 0, 10, 4]), [1.0, 2.0, 0.5, 1.5]
    dated = Matern(1.5, datetime.timedelta(hours=60)) + Wiener(0.1, start="2024-02-28")
    dated += Periodic(np.timedelta64(1, "W"))
    plain = Matern(1.5, 2.5) + Wiener(0.1, start=-2) + Periodic(7)
    fit = GaussianProcess(dated).condition(np.datetime64("2024-03-01") + days, y, var=0.1)
    expected = GaussianProcess(plain).condition(days, y, var=0.1).at([1.5])
    assert_matches(fit.at(["2024-03-02T12:00"]), expected.mean, expected.var)
    with pytest.raises(ValueError, match="must be a date"):
        fit.at(3.0)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda g: Matern(2), "0.5, 1.5 or 2.5"),
        (lambda g: Matern(1.5, 0), "length is 0"),
        (lambda g: Matern(1.5, variance=[1, 2]), "single number"),
        (lambda g: Periodic(1, 0.005), "harmonics"),
        (lambda g: Periodic(np.timedelta64(1, "Y")), "in days"),
        (lambda g: Wiener().add_to(g, "f", [1, -1]), "before the start"),
        (lambda g: Wiener().add_to(g, "f", ["2024-01-01"]), "needs a date"),
        (lambda g: IntegratedWiener().add_to(g, "f", [1, 1e200]), "overflows"),
        (lambda g: Matern(0.5).add_to(g, "f", [0, np.nan]), "row 1"),
        (lambda g: Matern(0.5).add_to(g, "f", []), "one or more"),
        (lambda g: Matern(0.5).add_to(g, "taken", [0]), "already has"),
        (lambda g: GaussianProcess(Wiener()).condition([1, 2], [1], var=1), "2 times"),
        (lambda g: GaussianProcess(Wiener()).condition([1], [1], var=-1), "variance must"),
        (lambda g: GaussianProcess(Wiener()).condition([1], [1]), "either var or"),
        (lambda g: GaussianProcess(Wiener()).condition([1], likelihood=ln.Probit()), "data y"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(call, words):
    g = ln.FactorGraph()
    g.variable("taken")
    with pytest.raises((ValueError, TypeError), match=words):
        call(g)
    assert list(g) == ["taken"]


def test_exact_readings_at_one_time_must_agree():
    process = GaussianProcess(Matern(1.5))
    assert process.condition([1, 2, 1], [3, 0, 3], var=0).at(1).mean == pytest.approx(3)
    with pytest.raises(ln.ContradictionError):
        process.condition([1, 2, 1], [3, 0, 4], var=0)


@pytest.mark.parametrize(
    ("case", "gap", "refused"),
    [
        ("rough", 1e-12, False),
        ("once smooth", 1e-6, False),
        ("once smooth", 1e-12, True),
        ("twice smooth", 1e-3, False),
        ("twice smooth", 1e-6, True),
        ("two chains", 1e-12, True),
    ],
)
def test_crowded_exact_readings_are_right_or_refused(case, gap, refused):
    (kernel, formula), times = CASES[case], np.array([0, 1, 1 + gap, 1 + 2 * gap, 2])
    if refused:
        with pytest.raises(ValueError, match="small var"):
            GaussianProcess(kernel).condition(times, np.sin(times), var=0)
    var = 1e-10 * refused
    means, cov, _ = dense(formula, times, np.sin(times), var, NEW)
    fit = GaussianProcess(kernel).condition(times, np.sin(times), var=var)
    assert_matches(fit.at(NEW), means, np.diag(cov))


def test_importing_loads_no_compiler():
    code = "import sys, lenticulum.models; assert not {'numba', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
