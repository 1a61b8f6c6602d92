"""The public pose graphs, against the errors that GTSAM 4.3 reaches."""

import numpy as np
import pytest

import lenticulum as ln
from support.shared import DATA, needs_data

pytestmark = needs_data
ERRORS = {
    "smallGrid3D.g2o": 517.925335,
    "intel.g2o.gz": 22.502117,
    "manhattan.g2o.gz": 1774.520535,
    "parking-garage.g2o.gz": 0.6341924,
    "sphere2500.g2o.gz": 675.700963,
    "city10000.g2o.gz": 255.993725,
}


@pytest.mark.parametrize("name", ERRORS)
@pytest.mark.parametrize("own_start", [False, True])
def test_the_least_error_is_reached(name, own_start):
    g = ln.read(DATA / "g2o" / name)
    g.start = {} if own_start else g.start
    assert ln.misfit(g, ln.most_probable(g)) == pytest.approx(ERRORS[name], rel=1e-6)


@pytest.mark.parametrize("name", ["intel.g2o.gz", "manhattan.g2o.gz"])
def test_false_loop_closures_are_named_and_the_map_recovered(name):
    clean, rng = ln.read(DATA / "g2o" / name), np.random.default_rng(3)
    ((edges, (first, second), *_),) = clean.freeze().plates
    first, second, count = np.array(first), np.array(second), len(clean["pose"])
    steps, loops = np.flatnonzero(second == first + 1), np.flatnonzero(second != first + 1)
    copied = np.append(loops, rng.choice(loops, len(loops) // 10))
    ends = np.hstack(
        [[first[loops], second[loops]], rng.choice(count, (2, len(loops) // 10), False)]
    )
    g = ln.FactorGraph()
    pose, true = (
        g.variable("pose", ln.SE2(), count),
        g.variable("true", ln.Discrete(2), len(copied)),
    )
    g.observe(pose[0], [0, 0, 0])
    odometry, closure = (
        ln.RelativePose(edges.measured[own], information=edges.information[own])
        for own in (steps, copied)
    )
    g.add(odometry, pose[first[steps]], pose[second[steps]])
    vague = ln.RelativePose(edges.measured[copied], var=[1e5, 1e5, 100])
    g.add(ln.Switch([vague, closure]), true, pose[ends[0]], pose[ends[1]])
    post = ln.infer(g)
    best, believed = ln.most_probable(clean)["pose"], post[true].probs[:, 1] > 0.5
    off = ln.SE2().between(edges.measured[copied], ln.SE2().between(*best[ends]))
    lucky = (np.abs(off) < [1.5, 1.5, 0.1]).all(axis=1)  # a random edge can happen to be right
    assert believed[: len(loops)].all()
    assert not (believed & ~lucky)[len(loops) :].any()
    assert np.abs(post[pose].mean - best)[:, :2].mean() < 0.2
