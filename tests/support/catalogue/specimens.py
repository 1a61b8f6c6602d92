"""One belief of each type, beside a description of it that shares no code with the library."""

from typing import Any, NamedTuple

import numpy as np
from scipy import stats

import lenticulum as ln
import lenticulum_distributions as ld
import lenticulum_particles as lp

STEP = 0.01
GRID = np.arange(-10, 12, STEP) + STEP / 2


class Law(NamedTuple):
    """Masses on points. One with a ``density`` has its masses on GRID."""

    points: Any
    masses: Any
    density: Any = None

    @classmethod
    def dense(cls, density):
        return cls(GRID, density(GRID) * STEP, density)

    @classmethod
    def even(cls, points):
        return cls(np.asarray(points), np.full(len(points), 1 / len(points)))

    def at(self, x):
        """The density, or the mass of exactly these points."""
        return self.density(x) if self.density else (x[:, None] == self.points) @ self.masses

    def moments(self):
        mean = np.average(self.points, weights=self.masses, axis=0)
        return mean, np.average((self.points - mean) ** 2, weights=self.masses, axis=0)


class Specimen(NamedTuple):
    belief: ln.Belief
    law: Law


def _two_humps(x):
    return 0.4 * stats.norm.pdf(x, 0.5, 0.3) + 0.6 * stats.norm.pdf(x, 1.5, 0.4)


_rng = np.random.default_rng(0)
_draws, _centres = _rng.gamma(9, 0.1, 400), _rng.gamma(9, 0.12, 12)
_humps = ln.mix([ln.Normal(0.5, var=0.09), ln.Normal(1.5, var=0.16)], [0.4, 0.6])
_density = stats.genlogistic(3, 0.8, 0.22)

SCALARS = {
    "Trivial": Specimen(ln.TrivialBelief(), Law.dense(np.ones_like)),
    "Dirac": Specimen(ln.DiracBelief(1.0, space=ln.Real()), Law.even([1.0])),
    "Gaussian": Specimen(ln.Normal(0.8, var=0.25), Law.dense(stats.norm(0.8, 0.5).pdf)),
    "Categorical": Specimen(ln.BernoulliBelief(0.3), Law(np.arange(2.0), np.array([0.7, 0.3]))),
    "Sample": Specimen(ln.SampleBelief(_draws), Law.even(_draws)),
    "Mixture": Specimen(_humps, Law.dense(_two_humps)),
    "Tangent": Specimen(
        ln.Gaussian(0.7, var=0.09, space=ln.Angle()), Law.dense(stats.norm(0.7, 0.3).pdf)
    ),
    "Family": Specimen(ld.Gamma(shape=6, rate=5), Law.dense(stats.gamma(6, scale=0.2).pdf)),
    "scipy": Specimen(ld.as_belief(_density), Law.dense(_density.pdf)),
    "Kernel": Specimen(lp.kde(_centres), Law.dense(stats.gaussian_kde(_centres))),
}
# A switch visits every pair of samples.
FEW = SCALARS | {"Sample": Specimen(ln.SampleBelief(_draws[:20]), Law.even(_draws[:20]))}

# The same types with several coordinates, each beside many draws of it.
_N = 100_000
_COV = np.array([[0.25, 0.1], [0.1, 0.16]])
_cloud = _rng.multivariate_normal([0.4, 1.0], _COV, _N)
_table = np.array([[0.1, 0.3], [0.4, 0.2]])
_shifts = np.where(_rng.random((_N, 1)) < 0.3, 0.0, 0.5)
_student = stats.multivariate_t([0.4, 1.0], _COV, df=9)
_pose, _pose_var = np.array([0.4, 1.0, 0.0]), np.array([0.02, 0.01, 1e-4])


def _joint_table():
    g = ln.FactorGraph()
    a, b = g.variable("a", ln.Discrete(2)), g.variable("b", ln.Discrete(2))
    g.add(ln.Table(_table), a, b)
    return ln.infer(g).joint(a, b)


VECTORS = {
    "Trivial": Specimen(ln.TrivialBelief(), None),
    "Dirac": Specimen(ln.DiracBelief([0.4, 1.0]), Law.even([[0.4, 1.0]])),
    "Gaussian": Specimen(ln.Gaussian([0.4, 1.0], _COV), Law.even(_cloud)),
    "Categorical": Specimen(_joint_table(), Law(np.argwhere(_table), _table.ravel())),
    "Sample": Specimen(ln.SampleBelief(_cloud[:500]), Law.even(_cloud[:500])),
    "Mixture": Specimen(
        ln.mix([ln.Gaussian([0.4, 1.0], _COV), ln.Gaussian([0.9, 1.5], _COV)], [0.3, 0.7]),
        Law.even(_cloud + _shifts),
    ),
    "Tangent": Specimen(
        ln.Gaussian(_pose, var=_pose_var, space=ln.SE2()),
        Law.even(_rng.normal(_pose, np.sqrt(_pose_var), (_N, 3))),
    ),
    "Family": Specimen(ld.Dirichlet([2, 3, 4]), Law.even(_rng.dirichlet([2, 3, 4], _N))),
    "scipy": Specimen(ld.as_belief(_student), Law.even(_student.rvs(_N, random_state=_rng))),
    "Kernel": Specimen(
        lp.kde(_cloud[:12]), Law.even(stats.gaussian_kde(_cloud[:12].T).resample(_N, seed=1).T)
    ),
}
