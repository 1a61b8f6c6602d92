"""Pose graphs from g2o files, beside GTSAM. Reading the file is left out on both sides.

"optimise" is `most_probable` at its default tolerance, and "to 1e-5" stops where GTSAM's default
does: when the error is within 1e-5 of its least. GTSAM runs whichever of its two optimisers is
quicker among those that reach the lower error. "covariances" starts from each side's optimum.
"""

import gzip
import tempfile
import time
from pathlib import Path

import numpy as np

from jobs import DATA

FILES = ["smallGrid3D", "intel", "manhattan", "parking-garage", "sphere2500", "city10000"]


def pose_file(name):
    (path,) = DATA.glob(f"g2o/{name if name in FILES else FILES[0]}.g2o*")
    return path


def _ours(path, tol):
    import lenticulum as ln

    g = ln.read(path)

    def run():
        return ln.most_probable(g, tol=tol(g))

    run.summarise = lambda best: [ln.misfit(g, best)]
    return run


def lenticulum_poses(path):
    return _ours(path, lambda g: 1e-6)


def lenticulum_rough_poses(path):
    import lenticulum as ln

    # A distance of d deviations from the optimum adds d²/2 to the error.
    g = ln.read(path)
    tol = (2e-5 * ln.misfit(g, ln.most_probable(g))) ** 0.5
    return _ours(path, lambda g: tol)


def lenticulum_pose_covariances(path):
    import lenticulum as ln

    g = ln.read(path)

    def run():
        began = time.perf_counter()
        post = ln.infer(g)  # which leaves the covariances until they are asked for
        run.extra_seconds = began - time.perf_counter()
        return [post["pose"].cov[1:]]

    return run


def _gtsam_problem(path):
    import gtsam

    text = (gzip.open if path.suffix == ".gz" else open)(path, "rt").read()
    spatial = "SE3" in text
    with tempfile.NamedTemporaryFile("w", suffix=".g2o") as file:
        Path(file.name).write_text(text)
        graph, start = gtsam.readG2o(file.name, spatial)
    if spatial:
        graph.add(gtsam.NonlinearEqualityPose3(0, start.atPose3(0)))
    else:
        graph.add(gtsam.NonlinearEqualityPose2(0, start.atPose2(0)))
    return graph, start, spatial


def gtsam_poses(path):
    import gtsam

    graph, start, _ = _gtsam_problem(path)
    trials = []
    for kind in (gtsam.GaussNewtonOptimizer, gtsam.LevenbergMarquardtOptimizer) * 2:
        began = time.perf_counter()
        error = graph.error(kind(graph, start).optimize())
        trials.append((time.perf_counter() - began, error, kind))
    least = min(error for _, error, _ in trials)
    kind = min((t for t in trials if t[1] < least * (1 + 1e-4)), key=lambda t: t[0])[2]

    def run():
        return kind(graph, start).optimize()

    run.summarise = lambda values: [graph.error(values)]
    return run


def gtsam_pose_covariances(path):
    import gtsam

    graph, start, spatial = _gtsam_problem(path)
    settings = gtsam.GaussNewtonParams()
    settings.setRelativeErrorTol(1e-15)
    settings.setAbsoluteErrorTol(1e-15)
    best = gtsam.GaussNewtonOptimizer(graph, start, settings).optimize()

    def run():
        marginals = gtsam.Marginals(graph, best)
        return [marginals.marginalCovariance(key) for key in range(1, best.size())]

    run.summarise = lambda covs: [np.roll(covs, 3 * spatial, axis=(1, 2))]  # its rotation is first
    return run


gtsam_rough_poses = gtsam_poses
KINDS = {"poses": "optimise", "rough_poses": "to 1e-5", "pose_covariances": "covariances"}
JOBS = {f"{n[:12]}, {title}": (kind, {"name": n}) for n in FILES for kind, title in KINDS.items()}
MAKERS = dict.fromkeys(KINDS, pose_file)
PEERS = {kind: ["gtsam"] for kind in KINDS}
AGREEMENT = dict.fromkeys(KINDS, 1e-5)
