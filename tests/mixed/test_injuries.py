"""Ratings with a hidden injury, against importance sampling and against the simulated truth."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import lenticulum as ln
from mixed import league

SPELLINGS = ["performance", "outcome"]


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize(
    ("size", "method", "slack"), [(2, "enumeration", 0.1), (4, "elimination", 1)]
)
def test_a_short_season_agrees_with_importance_sampling(spelling, size, method, slack):
    season = league.simulate(size, size, 0)
    season.won[-1, -1] = np.nan
    skill, injured, chances, weights = league.weighed_draws(season)
    post = ln.infer(league.graph(season, spelling))
    mean = np.average(skill, 0, weights)
    std = np.average((skill - mean) ** 2, 0, weights) ** 0.5
    assert post.method == method
    assert_allclose(post["skill"].mean, mean, atol=0.1 * slack)
    assert_allclose(post["skill"].std, std, rtol=0.12 * slack)
    assert_allclose(post["injured"].p, np.average(injured, 0, weights), atol=0.08 * slack)
    assert_allclose(
        post["won"].p[-1, -1], np.average(chances, 0, weights)[-1, -1], atol=0.04 * slack
    )
    assert_allclose(post.log_evidence, np.log(weights.mean()), atol=0.4 * slack)


def test_a_long_season_is_nearly_calibrated_in_both_spellings():
    """In the second, the injuries are too entangled to eliminate."""
    season = league.simulate(30, 36, 1)
    posts = [ln.infer(league.graph(season, spelling)) for spelling in SPELLINGS]
    for post in posts:
        errors, p = (post["skill"].mean - season.skill) / post["skill"].std, post["injured"].p
        assert_allclose(np.sqrt(np.mean(errors**2)), 1, atol=0.2)
        # Skills and injuries are taken as independent, which is somewhat overconfident.
        assert 0.9 < np.mean((p - season.injured) ** 2) / np.mean(p * (1 - p)) < 1.4
        assert np.mean((p - season.injured) ** 2) < 0.75 * season.injured.var()
    assert np.abs(posts[0]["injured"].p - posts[1]["injured"].p).mean() < 0.05


def test_a_switch_of_likelihoods_answers_alone():
    switch = ln.Switch([ln.Probit(), ln.Probit(offset=-2)])
    given = {"switch": ln.BernoulliBelief(0.3), "x": ln.Normal(1, var=2)}

    def moment(power):
        def density(x):
            return stats.norm.pdf(x, 1, 2**0.5) * (stats.norm.cdf([x, x - 2]) @ [0.7, 0.3])

        return integrate.quad(lambda x: x**power * density(x), -12, 14)[0]

    matched = ln.combine(given["x"], switch.message("x", y=ln.DiracBelief(1), **given))
    assert_allclose(switch.message("y", **given).p, moment(0))
    assert_allclose(matched.mean, moment(1) / moment(0))
    assert_allclose(matched.var + matched.mean**2, moment(2) / moment(0))
