"""How often loopy propagation converges on hard graphs, and how far off it then is."""

import numpy as np

import lenticulum as ln
from jobs import DATA, grid

SWEEPS = 1000
# With no memory for elimination, infer() takes its default approximate route.
ROUTES = {
    "default": {"max_memory": 1},
    "flooding, damping 0.5": {"schedule": ln.FloodingSchedule(damping=0.5)},
}


def frustrated_grids(coupling, count=30, side=12):
    """Spins with fields from ±0.5 and couplings from ±``coupling``, uniformly."""
    first, second, _ = grid(side)
    for seed in range(count):
        rng, g = np.random.default_rng(seed), ln.FactorGraph()
        x, signs = g.variable("x", ln.Discrete(2), side * side), np.array([-1, 1])
        fields, couplings = rng.uniform(-0.5, 0.5, side * side), rng.uniform(-1, 1, len(first))
        g.add(ln.Table(log=np.outer(fields, signs), batch_dims=1), x)
        logs = np.multiply.outer(coupling * couplings, np.outer(signs, signs))
        g.add(ln.Table(log=logs, batch_dims=1), x[first], x[second])
        yield g


def uai_models():
    for answer in sorted(DATA.glob("uai/*.MAR")):
        yield ln.read(answer.with_suffix(""), evidence=answer.with_suffix(".evid"))


def error(post, exact):
    """The total variation from the exact marginals, averaged over the variables."""
    return np.mean(np.concatenate([np.ravel(ln.belief_distance(post[n], exact[n])) for n in exact]))


def report():
    families = {f"grids, coupling ±{c}": frustrated_grids(c) for c in (1, 2, 3)}
    print(f"{'graphs':24}{'route':24}{'converged':>10}{'error if so':>13}{'error of all':>14}")
    for family, graphs in {**families, **({"UAI": uai_models()} if DATA.is_dir() else {})}.items():
        solved = [(g, ln.infer(g, exact=True)) for g in graphs]
        for route, options in ROUTES.items():
            posts = [ln.infer(g, max_sweeps=SWEEPS, **options) for g, _ in solved]
            settled = np.array([post.converged for post in posts])
            errors = np.array(
                [error(post, exact) for post, (_, exact) in zip(posts, solved, strict=True)]
            )
            if_so = f"{errors[settled].mean():.3f}" if settled.any() else "-"
            share = f"{settled.sum()}/{len(posts)}"
            print(f"{family:24}{route:24}{share:>10}{if_so:>13}{errors.mean():14.3f}", flush=True)
