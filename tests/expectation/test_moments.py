"""Tilted moments, closed-form and by quadrature, against many-digit arithmetic."""

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import lenticulum as ln

INF = np.inf


def tilted(factor, mean, var, **others):
    """(log mass, mean, variance) of the cavity times the factor."""
    cavity = ln.Normal(mean, var=var)
    belief = ln.combine(factor.message("x", x=cavity, **others), cavity)
    return factor.log_partition(x=cavity, **others), belief.mean, belief.var


def assert_moments(got, wanted, tol=1e-8):
    log_mass, mean, var = map(float, wanted)
    assert_allclose(got[0], log_mass, rtol=1e-12, atol=tol)
    assert_allclose(got[1], mean, rtol=1e-14, atol=tol * np.sqrt(var))
    assert_allclose(got[2], var, rtol=tol)


@mp.workdps(120)
def truncated(a, b):
    a, b, sign = (mp.mpf(a), mp.mpf(b), 1) if a >= -b else (mp.mpf(-b), mp.mpf(-a), -1)
    mass = mp.ncdf(-a) - mp.ncdf(-b)
    first = (mp.npdf(a) - mp.npdf(b)) / mass
    second = 1 + (a * mp.npdf(a) - (b * mp.npdf(b) if b < INF else 0)) / mass
    return mp.log(mass), sign * first, second - first**2


@mp.workdps(30)
def integrated(log_density, mean, var, breaks):
    points = sorted({*breaks, *(mean + np.sqrt(var) * np.array([-14, -4, 0, 4, 14]))})
    top = max(log_density(mp.mpf(x)) - (x - mean) ** 2 / var / 2 for x in points)

    def moment(weight):
        return mp.quad(
            lambda x: weight(x) * mp.exp(log_density(x) - (x - mean) ** 2 / var / 2 - top), points
        )

    mass = moment(lambda x: 1)
    centre = moment(lambda x: x) / mass
    log_mass = top + mp.log(mass) - mp.log(2 * mp.pi * var) / 2
    return log_mass, centre, moment(lambda x: (x - centre) ** 2) / mass


@given(st.floats(-8, 8) | st.floats(-2e3, 2e3), st.floats(-9, 3) | st.just(INF), st.booleans())
def test_truncation_however_narrow_or_far(lower, log_width, mirrored):
    a, b = lower, lower + 10**log_width
    a, b = (-b, -a) if mirrored else (a, b)
    got, wanted = tilted(ln.Interval(a, b), 0.0, 1.0), truncated(a, b)
    spacing = np.spacing(abs(lower)) / float(wanted[2]) ** 0.5
    assert_moments(got, wanted, 1e-8 + 8 * spacing)


@given(st.floats(-1e3, 1e3), st.floats(-7, 3), st.floats(-6, 6))
def test_quadrature_finds_a_gaussian_peak_without_being_told_where(place, log_width, log_unit):
    unit = 10**log_unit
    y, noise = place * unit, (10**log_width * unit) ** 2
    factor = ln.Likelihood(lambda x: stats.norm.logpdf(y, x, np.sqrt(noise)))
    total = unit**2 + noise
    wanted = stats.norm.logpdf(y, 0, np.sqrt(total)), y * unit**2 / total, unit**2 * noise / total
    assert_moments(
        tilted(factor, 0.0, unit**2), wanted, 1e-8 + 1e-15 * (place**2 + abs(place) / 10**log_width)
    )


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize(
    ("y", "scale", "dof"),
    [
        (0.3, 1, 4),
        (1.234, 1e-6, 3),
        (7.7, 1e-4, 4),
        (11.1, 1e-6, 4),
        (40, 0.1, 1),
        (33.3, 1e-3, 100),
    ],
)
def test_heavy_tails_keep_both_the_spike_and_the_cavity(y, scale, dof, told):
    def exact(x):
        height = (
            mp.loggamma((dof + 1) / 2) - mp.loggamma(dof / 2) - mp.log(mp.pi * dof * scale**2) / 2
        )
        return height - (dof + 1) / 2 * mp.log(1 + ((x - y) / scale) ** 2 / dof)

    blind = ln.Likelihood(lambda x: stats.t.logpdf(x, dof, y, scale))
    factor = ln.StudentT(y, dof=dof, scale=scale) if told else blind
    steps = scale * 4.0 ** np.arange(13)
    wanted = integrated(exact, 0.0, 1.0, [y, *(y + steps[steps < 20]), *(y - steps[steps < 20])])
    assert_moments(tilted(factor, 0.0, 1.0), wanted, 1e-7)


@pytest.mark.parametrize(
    ("count", "mean", "var"), [(0, 0, 1), (3, 1, 0.2), (10**7, 0, 1), (0, 30, 1), (2, -5, 400)]
)
def test_poisson(count, mean, var):
    got = tilted(ln.Poisson(count, exposure=2), mean, var)
    breaks = got[1] + np.sqrt(got[2]) * np.array([-40, -10, -3, 0, 3, 10])
    wanted = integrated(
        lambda x: count * (x + mp.log(2)) - 2 * mp.exp(min(x, 50)) - mp.loggamma(count + 1),
        mean,
        var,
        breaks,
    )
    assert_moments(got, wanted)


@pytest.mark.parametrize(("mean", "var"), [(0.5, 2), (-300, 1), (10, 1e6), (1, 1e-8)])
def test_logistic(mean, var):
    wanted = integrated(
        lambda x: -mp.log1p(mp.exp(-x)), mean, var, [-30, -3, 0, 3, 30] if var > 1 else []
    )
    assert_moments(tilted(ln.Logistic(), mean, var, y=ln.DiracBelief(1)), wanted)


def test_jumps_and_nan_outside_the_support():
    box = ln.Likelihood(lambda x: np.where((x > 2.01) & (x < 2.03), 0.0, -INF))
    assert_moments(tilted(box, 0.0, 1.0), truncated(2.01, 2.03), 1e-7)
    far = ln.Likelihood(lambda x: 0 * np.log(x - 500))
    assert_moments(tilted(far, 0.0, 1.0), truncated(500, INF), 1e-6)


def test_two_bumps_give_a_negative_site():
    bumps = ln.Likelihood(
        lambda x: np.logaddexp(*stats.norm.logpdf([x - 2, x + 2], scale=0.5)) - np.log(2)
    )
    assert_moments(tilted(bumps, 0.0, 1.0), (-2.6305103089, 0, 2.76))
    assert_allclose(bumps.message("x", x=ln.Normal(0, 1)).precision, -0.6376811594, atol=1e-9)


@pytest.mark.parametrize(
    ("label", "site"),
    [
        (ln.DiracBelief(1), (0.6723616583, 0.3295003994)),
        (ln.DiracBelief(0), (-0.8212246539, 0.7003447377)),
        (ln.BernoulliBelief(0.8), (0.4270174959, 0.1991419992)),
        (ln.TrivialBelief(), (0, 0)),
    ],
)
def test_published_probit_sites(label, site):
    message = ln.Probit().message("x", x=ln.Gaussian(1, 0.5), y=label)
    assert_allclose([message.eta.item(), message.precision.item()], site, atol=1e-10)


def test_messages_to_labels():
    assert_allclose(ln.Probit().message("y", x=ln.Gaussian(2, 0.25)).p, 0.9631808649, atol=1e-10)
    assert_allclose(ln.Probit().message("y", x=ln.DiracBelief(0.3)).p, stats.norm.cdf(0.3))
    assert_allclose(ln.Logistic().message("y", x=ln.DiracBelief(0.3)).p, 1 / (1 + np.exp(-0.3)))
    game = ln.Outcome(var=2).message("result", first=ln.Normal(2, 1), second=ln.Normal(0, 1))
    assert game.space.labels == ("loss", "draw", "win")
    assert_allclose(game.probs, [1 - 0.8413447461, 0, 0.8413447461], atol=1e-10)


def test_the_kit_accepts_them():
    x, z, coin = ln.Normal(0.4, 0.7), ln.Normal(-0.2, 0.3), ln.BernoulliBelief(0.3)
    cdf = stats.norm.cdf
    ln.check_factor(
        ln.Probit(var=2, offset=1),
        {"x": x, "y": coin},
        log_density=lambda x, y: stats.norm.logcdf((2 * y - 1) * (x + 1) / 2**0.5),
    )
    ln.check_factor(
        ln.Logistic(),
        {"x": x, "y": coin},
        log_density=lambda x, y: -np.logaddexp(0, (1 - 2 * y) * x),
    )
    ln.check_factor(ln.Sign(-1, var=1), {"x": x}, log_density=lambda x: stats.norm.logcdf(-x))
    ln.check_factor(
        ln.Greater(0.5, var=1),
        {"x": x, "y": z},
        log_density=lambda x, y: stats.norm.logcdf(x - y - 0.5),
    )
    ln.check_factor(
        ln.FactorisedSum(2, var=1, offset=1),
        {"x1": x, "x2": z, "y": x},
        log_density=lambda a, b, y: stats.norm.logpdf(y - a - b - 1),
    )

    def game(a, b, c, result):
        lead = a + b - c + 0.2
        return np.log(
            np.choose(
                result, [cdf(-0.5 - lead), cdf(0.5 - lead) - cdf(-0.5 - lead), cdf(lead - 0.5)]
            )
            + 1e-300
        )

    sides = {"first1": x, "first2": z, "second": z, "result": ln.CategoricalBelief([0.2, 0.7, 0.1])}
    ln.check_factor(ln.Outcome(0.5, var=1, advantage=0.2, sizes=(2, 1)), sides, log_density=game)


def test_a_batch_with_gaps_agrees_with_a_loop():
    rng = np.random.default_rng(0)
    y, mean = 5 * rng.standard_normal((2, 600)), rng.standard_normal(600)
    y[0, 1] = np.nan
    batch = np.array(tilted(ln.StudentT(y, dof=3, scale=0.1), mean, 2.0))
    assert_allclose(batch[:, 0, 1], [0, mean[1], 2])
    for row, column in [(0, 0), (0, 599), (1, 300)]:
        single = tilted(ln.StudentT(y[row, column], dof=3, scale=0.1), mean[column], 2.0)
        assert_allclose(batch[:, row, column], single, rtol=1e-9)


def test_without_a_cavity_only_a_normalisable_likelihood_has_a_message():
    uniform = ln.Interval(1, 4).message("x")
    assert_allclose([uniform.mean, uniform.var], [2.5, 0.75])
    with pytest.raises(ln.ImproperBeliefError, match="input is flat"):
        ln.Probit().message("x", y=ln.DiracBelief(1))


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: ln.Interval([0, 2], 1), ValueError, r"interval\[1\] runs from 2"),
        (lambda: ln.Interval(np.nan), ValueError, "runs from nan"),
        (lambda: ln.Sign(0), ValueError, r"\+1 or -1"),
        (lambda: ln.Poisson([1, 2.5]), ValueError, r"counts\[1\] is 2.5"),
        (lambda: ln.StudentT(0, dof=0), ValueError, "dof is 0"),
        (lambda: ln.Outcome(-1, var=1), ValueError, "margin"),
        (lambda: ln.Likelihood(3), TypeError, "function"),
        (lambda: tilted(ln.Likelihood(lambda x: x.sum()), 0, 1), ValueError, "elementwise"),
        (lambda: tilted(ln.Likelihood(lambda x: x * x), 0, 1), ln.ImproperBeliefError, "faster"),
        (lambda: tilted(ln.Likelihood(lambda x: x - INF), 0, 1), ln.ContradictionError, "zero"),
        (lambda: ln.Probit().message("y", x=ln.Gaussian([0, 0], 1)), ValueError, "scalar"),
    ],
)
def test_bad_input(make, error, words):
    with pytest.raises(error, match=words):
        make()
