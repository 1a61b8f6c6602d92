"""A reaction network with logic between its enzymes, against a dense sum over all of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lenticulum as ln
from mixed import reactions


def test_a_small_network_is_exact():
    network = reactions.simulate(6, 5, 0)
    log_evidence, present, mean, std = reactions.every_case(network)
    post = ln.infer(reactions.graph(network))
    assert post.exact
    assert_allclose(post.log_evidence, log_evidence)
    assert_allclose(post["present"].p, present, atol=1e-12)
    assert_allclose([post["pool"].mean, post["pool"].std], [mean, std])


@pytest.mark.parametrize(("seed", "leak"), [(1, 0), (3, 0), (5, 0), (7, 0), (7, 1e-9)])
def test_past_the_limit_it_stays_close(seed, leak):
    network = reactions.simulate(20, 12, seed)
    log_evidence, present, mean, std = reactions.every_case(network)
    post = ln.infer(reactions.graph(network, leak))
    assert not post.exact
    assert_allclose(post.log_evidence, log_evidence, atol=0.02)
    assert_allclose(post["present"].p, present, atol=0.01)
    assert np.abs((post["pool"].mean - mean) / std).max() < 0.05
    assert_allclose(post["pool"].std, std, rtol=0.1)


@pytest.mark.parametrize("reach", [4, 300])
def test_a_large_network_is_calibrated(reach):
    """With the longer reach, the logic is too entangled to eliminate."""
    network = reactions.simulate(300, 180, 0, reach)
    post = ln.infer(reactions.graph(network))
    errors, p = (post["pool"].mean - network.pools) / post["pool"].std, post["present"].p
    assert_allclose(np.sqrt(np.mean(errors**2)), 1, atol=0.12)
    assert_allclose(np.mean((p - network.present) ** 2), np.mean(p * (1 - p)), rtol=0.4)
