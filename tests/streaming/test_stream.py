"""A live chain, against the dense joint and the batch solver."""

import pickle

import numpy as np
import pytest

import lenticulum as ln
from support import oracle
from support.chains import assert_state, random_chain


@pytest.mark.parametrize("seed", range(20, 28))
def test_states_smoothing_and_late_readings_against_the_dense_joint(seed):
    chain = random_chain(seed)
    readings = [ln.LinearGaussian(read, cov=chain.noise @ chain.noise.T) for read in chain.reads]
    steps = [
        ln.LinearGaussian(a, cov=r @ r.T) for a, r in zip(chain.maps, chain.roots, strict=True)
    ]
    stream = ln.Stream(steps[0], readings[0], chain.prior(), lag=2)
    stream.update(chain.data[0])
    stream.update(None, offset=chain.offsets[0])
    assert_state(stream.state, chain.spec(2, 1), 1)
    stream = pickle.loads(pickle.dumps(stream))
    stream.update(chain.data[2], step=steps[1], reading=readings[2], offset=chain.offsets[1])
    stream.late(chain.data[1], 1, reading=readings[1])
    for t in range(3):
        assert_state(stream.smoothed[t], chain.spec(3, 3), t)
    if (evidence := oracle.solve(chain.spec(3, 3)).log_evidence) is None:
        with pytest.raises(ln.ImproperBeliefError):
            _ = stream.log_evidence
    else:
        assert stream.log_evidence == pytest.approx(evidence)


def test_a_long_run_keeps_its_size_and_ends_at_the_batch_answer():
    rng, count = np.random.default_rng(0), 3000
    step = ln.LinearGaussian([[1, 1], [0, 1]], var=[0, 0.01])
    reading = ln.LinearGaussian([[1, 0]], var=2)
    data = np.where(rng.random(count) < 0.1, np.nan, rng.normal(size=count).cumsum())
    stream, sizes = ln.Stream(step, reading, lag=4), []
    for part in np.split(data, 3):
        for y in part:
            stream.update(y)
        sizes.append(len(pickle.dumps(stream)))
    assert max(sizes) < 1.1 * min(sizes)

    g = ln.FactorGraph()
    x, y = g.variable("x", ln.Real(2), count + 3), g.variable("y", ln.Real(1), count + 3)
    g.add(step, x[:-1], x[1:])
    g.add(reading, x, y)
    g.observe(y[:count], data)
    post, ahead = ln.infer(g), stream.forecast(3)
    pairs = [(stream.smoothed, x[-8:-3]), (ahead.states, x[-3:]), (ahead.readings, y[-3:])]
    for belief, variable in [(stream.state, x[-4]), *pairs]:
        np.testing.assert_allclose(belief.mean, post[variable].mean, rtol=1e-9)
        np.testing.assert_allclose(belief.cov, post[variable].cov, rtol=1e-9)
    assert stream.log_evidence == pytest.approx(post.log_evidence, rel=1e-11)


def test_a_refused_reading_changes_nothing():
    exact = ln.LinearGaussian(1, var=0)
    stream = ln.Stream(exact, exact, ln.Normal(0, 1))
    stream.update(0.5)
    with pytest.raises(ln.ContradictionError):
        stream.update(0.6)
    with pytest.raises(ValueError, match="infinite"):
        stream.update(np.inf)
    with pytest.raises(ValueError, match="shape"):
        stream.update([1.0, 2.0])
    with pytest.raises(ValueError, match="its lag is 0"):
        stream.late(0.5, 1)
    with pytest.raises(ValueError, match="step does not suit"):
        stream.update(0.5, step=ln.LinearGaussian(1, cov=np.eye(2)))
    assert (stream.count, stream.state.mean, stream.state.var) == (1, 0.5, 0)
    with pytest.raises(TypeError, match="LinearGaussian"):
        ln.Stream(ln.Probit(), exact)
