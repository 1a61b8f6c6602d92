"""The kit passes right factors and, more to the point, fails wrong ones."""

import numpy as np
import pytest

import lenticulum_core as lc
from support.custom_factors import DoubleWell, TwoBumps

PAIR = {"x": lc.Normal(0.2, var=0.1), "y": lc.Normal(-0.1, var=0.2)}
SINGLE = {"x": lc.Normal(0.5, var=1.0)}


def test_right_factors_pass():
    lc.check_factor(DoubleWell(0.7), PAIR, log_density=DoubleWell(0.7).log_density)
    lc.check_factor(TwoBumps(), SINGLE, log_density=TwoBumps().log_density)
    lc.check_factor(
        lc.Prior(lc.Normal(1, var=1)),
        SINGLE,
        log_density=lambda x: -((x - 1) ** 2 + np.log(2 * np.pi)) / 2,
    )


def test_a_wrong_message_fails():
    with pytest.raises(lc.ConformanceError, match="mean of x"):
        lc.check_factor(TwoBumps(), SINGLE, log_density=lambda x: TwoBumps().log_density(x - 0.01))


def test_a_wrong_constant_fails():
    with pytest.raises(lc.ConformanceError, match="log-partition"):
        lc.check_factor(TwoBumps(), SINGLE, log_density=lambda x: TwoBumps().log_density(x) + 1e-4)


def test_a_wrong_variational_site_fails():
    class TooFlat(DoubleWell):
        def sites(self, beliefs=None):
            return [site.power(0.9) for site in super().sites(beliefs)]

    with pytest.raises(lc.ConformanceError, match="left by the site"):
        lc.check_factor(TooFlat(0.7), PAIR, log_density=DoubleWell(0.7).log_density)


def test_a_rule_that_ignores_the_batch_fails():
    class FirstOnly(TwoBumps):
        def sites(self, beliefs=None):
            batched = beliefs and beliefs[0].batch_shape
            return super().sites([beliefs[0][0]] if batched else beliefs)

    with pytest.raises(lc.ConformanceError, match="batched"):
        lc.check_factor(FirstOnly(), SINGLE, log_density=TwoBumps().log_density)
