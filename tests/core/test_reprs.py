"""A repr gives the numbers when they are few, and stays short when they are many."""

import numpy as np
import pytest

import lenticulum as ln
import lenticulum_distributions as ld
import lenticulum_particles as lp

MANY = np.arange(1.0, 1001)
CASES = [
    (ln.Normal(1 / 3, var=2), "Normal(0.333333, var=2.0)"),
    (ln.Normal(1.7e9 + 0.5, var=1), "Normal(1700000000.5, var=1.0)"),
    (
        ln.Normal([1, 2], var=4),
        "<GaussianBelief on Real(), batch (2,), mean=[1.0, 2.0], var=[4.0, 4.0]>",
    ),
    (ln.Normal(MANY, var=4), "<GaussianBelief on Real(), batch (1000,)>"),
    (ln.uninformative(1), "<improper GaussianBelief on Real(1), eta=[0.0], precision=[[0.0]]>"),
    (ln.DiracBelief(MANY), "<DiracBelief on Real(1000)>"),
    (ln.SampleBelief([0, 2]), "<SampleBelief on Real(), n=2, mean=1.0, std=1.0>"),
    (ld.Dirichlet([1, 2]), "<Dirichlet on Simplex(2), alpha=[1.0, 2.0]>"),
    (ln.Add(), "Add(x, y, z)"),
    (ln.LinearGaussian(2, var=0.1), "LinearGaussian(x, y; map=2.0, var=0.1)"),
    (
        ln.LinearGaussian(np.eye(9), cov=np.eye(9)),
        "LinearGaussian(x, y; map=<9×9>, cov=<9×9>)",
    ),
    (ln.Probit(offset=MANY), "Probit(x, y; offset=<1000>, var=1.0, batch (1000,))"),
    (ln.Table([1, 2]), "Table(x; weights=[1.0, 2.0])"),
    (ln.Prior(ln.Normal(0, var=1)), "Prior(x; belief=Normal(0.0, var=1.0))"),
    (ln.Poisson(3), "Poisson(x; counts=3.0)"),
    (ln.Or(50), "Or(x1, ..., x51)"),
]


@pytest.mark.parametrize(("item", "text"), CASES, ids=[text for _, text in CASES])
def test_the_text(item, text):
    assert repr(item) == text


def test_uncertain_numbers_format_round_and_sum():
    x = lp.Uncertain([[1.26, 2.0], [3.26, 0.0]])
    assert f"{x[0]:.1f}" == "2.3 ± 1.0"
    assert f"{x:.0f}" == "[2 ± 1, 1 ± 1]"
    assert round(x[0], 1).samples.tolist() == [1.3, 3.3]
    assert (x.sum().mean, x.sum(axis=-1).std) == pytest.approx((3.26, 0))
