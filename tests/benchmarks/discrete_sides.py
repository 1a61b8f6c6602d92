"""Each side's way to do each discrete job. The timed function returns the arrays to compare."""

import gzip
import tempfile
from pathlib import Path

import numpy as np

SWEEPS = 50
_scratch = tempfile.TemporaryDirectory()


def unpacked(path):
    """Every side reads the same plain file."""
    plain = Path(_scratch.name, path.name.removesuffix(".gz"))
    plain.write_bytes(
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    )
    return str(plain)


def lenticulum_network(job):
    import lenticulum as ln

    g = ln.read(job.path)
    names = sorted(g)

    def run():
        for name, state in job.evidence.items():
            g.observe(name, g[name].space.labels[state])
        post = ln.infer(g, exact=True)
        return [np.concatenate([post[name].probs for name in names])]

    return run


def _pyagrum_network(job, method):
    import pyagrum

    network = pyagrum.loadBN(unpacked(job.path))
    names = sorted(network.names())

    def run():
        engine = getattr(pyagrum, method)(network)
        engine.setNumberOfThreads(2)
        engine.setEvidence(job.evidence)
        engine.makeInference()
        return [np.concatenate([engine.posterior(name).toarray() for name in names])]

    return run


def lazy_network(job):
    return _pyagrum_network(job, "LazyPropagation")


def shenoy_network(job):
    return _pyagrum_network(job, "ShaferShenoyInference")


def pgmpy_network(job):
    from pgmpy.inference import VariableElimination
    from pgmpy.readwrite import BIFReader

    network = BIFReader(unpacked(job.path)).get_model()
    evidence = {name: network.states[name][state] for name, state in job.evidence.items()}

    def marginal(engine, name):
        if name in evidence:
            return np.eye(len(network.states[name]))[job.evidence[name]]
        return engine.query([name], evidence, show_progress=False).values

    def run():
        engine = VariableElimination(network)
        return [np.concatenate([marginal(engine, name) for name in sorted(network.nodes)])]

    return run


def lenticulum_reading(job):
    import lenticulum as ln

    path = unpacked(job.path)
    return lambda: [len(list(ln.read(path)))]


def pyagrum_reading(job):
    import pyagrum

    path = unpacked(job.path)
    return lambda: [pyagrum.loadBN(path).size()]


def _hmm_graph(job):
    import lenticulum as ln

    (states, symbols), g = job.emission.shape, ln.FactorGraph()
    s = g.variable("s", ln.Discrete(states), len(job.y))
    y = g.variable("y", ln.Discrete(symbols), len(job.y))
    g.add(ln.Prior(ln.CategoricalBelief(job.start)), s[0])
    g.add(ln.Conditional(job.step), s[:-1], s[1:])
    g.add(ln.Conditional(job.emission), s, y)
    g.observe(y, job.y)
    return g


def lenticulum_hmm(job):
    import lenticulum as ln

    def run():
        post = ln.infer(_hmm_graph(job))
        return post["s"].probs, post.log_evidence

    return run


def _path_score(job):
    """Paths can tie, so the sides are compared by how good theirs is. This is not timed."""

    def score(path):
        path = np.asarray(path)
        steps, readings = job.step[path[:-1], path[1:]], job.emission[path, job.y]
        return [np.log(job.start[path[0]]) + np.log(steps).sum() + np.log(readings).sum()]

    return score


def _scored(run, job):
    run.summarise = _path_score(job)
    return run


def lenticulum_viterbi(job):
    import lenticulum as ln

    return _scored(lambda: ln.most_probable(_hmm_graph(job))["s"], job)


def hmmlearn_hmm(job):
    from hmmlearn.hmm import CategoricalHMM

    model = CategoricalHMM(len(job.start), implementation="scaling")
    model.startprob_, model.transmat_, model.emissionprob_ = job[:3]
    return lambda: model.score_samples(job.y[:, None])[::-1]


def hmmlearn_viterbi(job):
    from hmmlearn.hmm import CategoricalHMM

    model = CategoricalHMM(len(job.start))
    model.startprob_, model.transmat_, model.emissionprob_ = job[:3]
    return _scored(lambda: model.decode(job.y[:, None])[1], job)


def _dynamax(job, compute):
    import jax

    jax.config.update("jax_enable_x64", True)
    from dynamax.hidden_markov_model import inference

    inputs = jax.device_put((job.start, job.step, np.log(job.emission.T[job.y])))
    compiled = jax.jit(lambda *inputs: compute(inference, *inputs))
    return lambda: jax.block_until_ready(compiled(*inputs))


def dynamax_hmm(job):
    def smooth(inference, *inputs):
        post = inference.hmm_smoother(*inputs)
        return post.smoothed_probs, post.marginal_loglik

    return _dynamax(job, smooth)


def dynamax_viterbi(job):
    return _scored(
        _dynamax(job, lambda inference, *inputs: inference.hmm_posterior_mode(*inputs)), job
    )


def lenticulum_mrf(job):
    import lenticulum as ln
    import mycelium
    from lenticulum.fusers import TableFuser

    options = {"schedule": ln.FloodingSchedule(), "max_sweeps": SWEEPS, "tol": 0}

    def graph():
        g = ln.FactorGraph()
        x = g.variable("x", ln.Discrete(job.unary.shape[1]), len(job.unary))
        g.add(ln.Table(log=job.unary, batch_dims=1), x)
        g.add(ln.Table(log=job.pairwise, batch_dims=1), x[job.first], x[job.second])
        return g

    def run():
        if job.maximise:
            return ln.most_probable(graph(), **options)["x"]
        return [ln.infer(graph(), **options)["x"].probs]

    def max_marginals(_):
        """The sides decode differently where messages have not settled, so these are compared."""
        return [mycelium.infer(graph(), fusers=[TableFuser(maximise=True)], **options)["x"].probs]

    if job.maximise:
        run.summarise = max_marginals
    return run


def pgmax_mrf(job):
    import jax
    from pgmax import fgraph, fgroup, infer, vgroup

    x = vgroup.NDVarArray(num_states=job.unary.shape[1], shape=(len(job.unary),))
    graph = fgraph.FactorGraph(variable_groups=x)
    pairs = [[x[a], x[b]] for a, b in zip(job.first.tolist(), job.second.tolist(), strict=True)]
    graph.add_factors(fgroup.PairwiseFactorGroup(pairs, log_potential_matrix=job.pairwise))
    engine = infer.build_inferer(graph.bp_state, backend="bp")
    arrays = engine.init(evidence_updates={x: job.unary})

    @jax.jit
    def sweep(arrays):
        done = engine.run(
            arrays, num_iters=SWEEPS, damping=0.0, temperature=float(not job.maximise)
        )
        beliefs = engine.get_beliefs(done)[x]
        top = beliefs.max(axis=-1, keepdims=True)
        return [jax.numpy.exp(beliefs - top) if job.maximise else jax.nn.softmax(beliefs)]

    def run():
        return jax.block_until_ready(sweep(arrays))

    def in_float64(_):
        """Max-product that has not settled amplifies float32 rounding. This run is not timed."""
        jax.config.update("jax_enable_x64", True)
        try:
            return np.array(sweep(engine.init(evidence_updates={x: job.unary})))
        finally:
            jax.config.update("jax_enable_x64", False)

    run.summarise = in_float64
    return run


def lenticulum_ldpc(job):
    import lenticulum as ln

    def run():
        g = ln.FactorGraph()
        bits = g.variable("bits", ln.Discrete(2), len(job.ratios))
        g.add(ln.Table(log=np.column_stack([job.ratios, 0 * job.ratios]), batch_dims=1), bits)
        g.add(ln.Parity(), *(bits[column] for column in job.checks.T))
        return [ln.infer(g, schedule=ln.FloodingSchedule(), max_sweeps=SWEEPS, tol=0)[bits].p]

    return run


def ldpc_ldpc(job):
    from ldpc import BpDecoder
    from scipy import sparse, special

    entries = (
        np.ones(job.checks.size, np.uint8),
        (np.arange(job.checks.size) // 6, job.checks.ravel()),
    )
    matrix, word = sparse.csr_matrix(entries), (job.ratios < 0).astype(np.uint8)
    channel = special.expit(-np.abs(job.ratios))
    decoder = BpDecoder(
        matrix, error_channel=channel, max_iter=SWEEPS, bp_method="product_sum", schedule="parallel"
    )
    syndrome = matrix @ word % 2

    def run():
        decoder.decode(syndrome)
        return decoder.log_prob_ratios

    run.summarise = lambda ratios: [special.expit(np.where(word, ratios, -ratios))]
    return run
