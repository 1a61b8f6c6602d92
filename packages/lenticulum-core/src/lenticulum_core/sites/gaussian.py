"""The general Gaussian function, in which flat, soft and hard directions are all ordinary."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core.arrays import (
    EPSILON,
    LOG_TWO_PI,
    ROUNDING,
    Array,
    Integers,
    Mask,
    all_of,
    drop_rounding,
    finite_array,
    identity,
    join,
    matvec,
)
from lenticulum_core.errors import ImproperBeliefError, NoRuleError
from lenticulum_core.sites.base import Site
from lenticulum_core.sites.elimination import Conditionals, Rows, eliminate
from lenticulum_core.sites.noise import checked_symmetric, checked_variances
from lenticulum_core.sites.quadratic import Quadratic

_ZERO = np.zeros(())
_FARTHEST_PEAK = 1e3  # deviations
_NEGLIGIBLE = 1e-200  # a precision


class GaussianSite(Site):
    """f(x) = exp(log_scale + quadratic(x)) · Π N(targets[i]; rows[i]·x, variances[i]).

    x is the coordinates of a group of channels, laid end to end. A row of variance 0 is a
    Dirac delta, and one of infinite variance is absent. Rows are square roots, so they keep their
    accuracy when stiff; the optional quadratic carries what has no square root.

    The constructor trusts its arrays. :meth:`from_rows` and :meth:`from_canonical` check theirs.
    """

    event_ndims: ClassVar[Mapping[str, int]] = {
        "rows": 2,
        "targets": 1,
        "variances": 1,
        "quadratic": 0,
        "log_scale": 0,
    }

    def __init__(
        self,
        rows: Array,
        targets: Array,
        variances: Array,
        quadratic: Quadratic | None = None,
        log_scale: Array = _ZERO,
    ) -> None:
        self.rows = rows
        self.targets = targets
        self.variances = variances
        self.quadratic = quadratic
        self.log_scale = log_scale

    @classmethod
    def from_rows(cls, rows: ArrayLike, targets: ArrayLike, variances: ArrayLike) -> GaussianSite:
        """Independent readings: rows (..., m, d), targets (..., m) and variances (..., m)."""
        site = cls(
            finite_array(rows, "rows"),
            finite_array(targets, "targets"),
            checked_variances(variances, "variances"),
        )
        heights = {site.rows.shape[-2:-1], site.targets.shape[-1:], site.variances.shape[-1:]}
        if len(heights) > 1 or site.rows.ndim < 2:
            raise ValueError(
                f"rows {site.rows.shape}, targets {site.targets.shape} and variances "
                f"{site.variances.shape} must be shaped (..., m, d), (..., m) and (..., m)"
            )
        return site

    @classmethod
    def from_canonical(
        cls, eta: ArrayLike, precision: ArrayLike, origin: ArrayLike = 0.0
    ) -> GaussianSite:
        """exp(eta·δ − ½ δᵀ·precision·δ) for δ = x − origin. The precision may have any sign."""
        gradient = np.atleast_1d(finite_array(eta, "eta"))
        size = gradient.shape[-1]
        if np.ndim(precision) == 0:
            precision = finite_array(precision, "precision") * np.eye(size)
        matrix = checked_symmetric(precision, "precision")
        if matrix.shape[-1] != size:
            raise ValueError(f"eta has {size} coordinates but precision has {matrix.shape[-1]}")
        centre = finite_array(origin, "origin") + np.zeros(size)
        return cls.flat(size).replace(quadratic=Quadratic(centre, _ZERO, gradient, matrix))

    @classmethod
    def scalar(cls, origin: Array, gradient: Array, precision: Array) -> GaussianSite:
        """A multiple of exp(gradient·δ − ½ precision·δ²), from trusted arrays with no event axis.

        It is a row, which solvers take fastest, unless some peak is missing or so far away that
        its height would swamp the evidence.
        """
        if all_of(gradient * gradient <= _FARTHEST_PEAK**2 * precision):
            variances = 1 / np.maximum(precision, _NEGLIGIBLE)
            targets = origin + gradient * variances
            variances = np.where(precision > _NEGLIGIBLE, variances, np.inf)
            return cls(identity(1), targets[..., None], variances[..., None])
        origin, gradient, precision = np.broadcast_arrays(origin, gradient, precision)
        quadratic = Quadratic(
            origin[..., None], _ZERO, gradient[..., None], precision[..., None, None]
        )
        return cls.flat(1).replace(quadratic=quadratic)

    @classmethod
    def flat(cls, dimension: int) -> GaussianSite:
        """The constant 1."""
        return cls(np.zeros((0, dimension)), np.zeros(0), np.zeros(0))

    @classmethod
    def point(cls, values: Array) -> GaussianSite:
        """δ(x − values) in the coordinates that are not NaN, and flat in the others."""
        missing = np.isnan(values)
        return cls(
            np.eye(values.shape[-1]), np.where(missing, 0.0, values), np.where(missing, np.inf, 0.0)
        )

    @property
    def dimension(self) -> int:
        """The number of coordinates."""
        return int(self.rows.shape[-1])

    def is_flat(self) -> bool:
        """Whether every element is a constant."""
        return self.quadratic is None and all_of(self.variances == np.inf)

    def multiply(self, other: GaussianSite) -> GaussianSite:
        first, second = self.quadratic, other.quadratic
        return GaussianSite(
            join([self.rows, other.rows], 2, axis=-2),
            join([self.targets, other.targets], 1),
            join([self.variances, other.variances], 1),
            first.plus(second) if first and second else first or second,
            self.log_scale + other.log_scale,
        )

    def power(self, exponent: float) -> GaussianSite:
        """Hard rows stay as they are under a positive power, and have no negative one."""
        if exponent == 0:
            return GaussianSite.flat(self.dimension).broadcast_to(self.batch_shape)
        site = self
        if exponent < 0:
            if (self.variances == 0).any():
                raise NoRuleError(
                    "a Gaussian with a direction of zero variance has no reciprocal. "
                    "Multiply the other beliefs instead of dividing by this one."
                )
            site = self.canonical(self.centre())
        shift = (exponent - 1) * site._log_normalisers().sum(axis=-1)
        if exponent > 0:
            shift -= np.log(exponent) / 2 * site._soft().sum(axis=-1)
        return site.replace(
            variances=site.variances / abs(exponent),
            quadratic=site.quadratic and site.quadratic.times(exponent),
            log_scale=exponent * site.log_scale + shift,
        )

    def log_value(self, points: Array) -> Array:
        """Hard rows count as 1 where they hold to rounding, and as 0 elsewhere."""
        residuals = self.targets - matvec(self.rows, points)
        logs = self._log_normalisers() - residuals**2 * self.weights() / 2
        if (self.variances == 0).any():
            size = np.abs(self.targets) + matvec(np.abs(self.rows), np.abs(points))
            broken = (self.variances == 0) & (np.abs(residuals) > ROUNDING * size)
            logs = np.where(broken, -np.inf, logs)
        level = self.quadratic.about(points).level if self.quadratic else 0.0
        total: Array = self.log_scale + level + logs.sum(axis=-1)
        return total

    def log_integral(self) -> Array:
        """It is −inf where hard rows disagree, and +inf where they repeat each other."""
        return self.eliminate(np.arange(self.dimension), strict=False)[1].log_scale

    def only(self, where: Mask) -> GaussianSite:
        quadratic = self.quadratic and self.quadratic.times(where.astype(float))
        variances = np.where(where[..., None], self.variances, np.inf)
        log_scale = np.where(where, self.log_scale, 0.0)
        return self.replace(variances=variances, quadratic=quadratic, log_scale=log_scale)

    def place(self, columns: Integers, dimension: int) -> GaussianSite:
        """The same function of ``columns`` of a longer vector. Repeated columns are identified."""
        selection = np.eye(dimension)[columns]
        quadratic = self.quadratic
        if quadratic is not None:
            origin = quadratic.origin @ (selection / np.maximum(selection.sum(axis=0), 1))
            quadratic = quadratic.about(origin[..., columns]).through(selection)
            quadratic = quadratic.replace(origin=origin)
        return self.replace(rows=self.rows @ selection, quadratic=quadratic)

    def along(self, matrix: Array) -> GaussianSite:
        """z ↦ f(matrix · z), for a matrix (..., dimension, columns) of independent rows."""
        quadratic = self.quadratic
        if quadratic is not None:
            origin = matvec(np.linalg.pinv(matrix), quadratic.origin)
            gradient, precision = (
                matvec(matrix.mT, quadratic.gradient),
                matrix.mT @ quadratic.precision @ matrix,
            )
            quadratic = Quadratic(origin, quadratic.level, gradient, precision)
        return self.replace(rows=self.rows @ matrix, quadratic=quadratic)

    def image(self, matrix: Array) -> GaussianSite:
        """u ↦ ∫ f(z) δ(u − matrix · z) dz."""
        height, size = matrix.shape[-2:]
        graph = GaussianSite(join([matrix, -np.eye(height)], 2), np.zeros(height), np.zeros(height))
        joint = graph.multiply(self.place(np.arange(size), size + height))
        return joint.marginal(size + np.arange(height))

    def scaled(self, logs: Array) -> GaussianSite:
        """The function times exp(logs)."""
        return self.replace(log_scale=self.log_scale + logs)

    def softened(self, variance: float) -> GaussianSite:
        """The function with this variance, along a unit vector, in place of each exact row's."""
        if all_of(self.variances):
            return self
        lengths = np.maximum((self.rows**2).sum(axis=-1), _NEGLIGIBLE**0.5)
        return self.replace(
            variances=np.where(self.variances == 0, variance * lengths, self.variances)
        )

    def raised(self, power: Array | float) -> GaussianSite:
        """:meth:`power`, with a positive one for each element of the batch."""
        if np.ndim(power) == 0:
            return self if power == 1 else self.power(float(power))
        each = np.expand_dims(power, -1)
        shift = ((each - 1) * self._log_normalisers() - np.log(each) / 2 * self._soft()).sum(
            axis=-1
        )
        quadratic = self.quadratic and self.quadratic.times(power)
        return self.replace(
            variances=self.variances / each,
            quadratic=quadratic,
            log_scale=power * self.log_scale + shift,
        )

    def shift(self, origin: Array) -> GaussianSite:
        """δ ↦ f(origin + δ)."""
        targets: Array = self.targets - matvec(self.rows, origin)
        if (self.variances == 0).any():
            size = matvec(np.abs(self.rows), np.abs(origin)) * (self.variances == 0)
            targets = drop_rounding(targets, size, 4 * EPSILON)
        quadratic = self.quadratic and self.quadratic.replace(origin=self.quadratic.origin - origin)
        return self.replace(targets=targets, quadratic=quadratic)

    def fix(self, columns: Integers, values: Array) -> GaussianSite:
        """The function of the other coordinates when ``columns`` take ``values``."""
        selection = np.eye(self.dimension)[columns]
        others = ~selection.any(axis=0)
        site = self.shift(values @ selection)
        quadratic = site.quadratic
        if quadratic is not None:
            quadratic = quadratic.about(quadratic.origin * others)
            quadratic = quadratic.through(np.eye(self.dimension)[:, others])
        return site.replace(rows=site.rows[..., others], quadratic=quadratic)

    def eliminate(
        self, columns: Integers, *, strict: bool = True, derived: bool = False
    ) -> tuple[Conditionals, GaussianSite]:
        """f as p(columns | the others) times a function of the others.

        That function's scale is infinite where the integral over ``columns`` is. Hard rows that
        disagree raise ContradictionError or, unless ``strict``, make the scale zero.
        """
        conditionals, rest, quadratic, log_scale = eliminate(
            self._rows(), self.quadratic, columns, self.batch_shape, strict=strict, derived=derived
        )
        unbounded = ~conditionals.proper() & (log_scale > -np.inf)
        log_scale = np.where(unbounded, np.inf, log_scale)
        return conditionals, GaussianSite(*rest, quadratic, self.log_scale + log_scale)

    def marginal(self, keep: Integers, *, strict: bool = True) -> GaussianSite:
        """Integrate out all but ``keep``. A flat direction makes only the scale infinite."""
        others = np.setdiff1d(np.arange(self.dimension), keep)
        conditionals, rest = self.eliminate(others, strict=strict)
        if conditionals.divergent.any():
            raise ImproperBeliefError(
                "cannot integrate out a direction in which the Gaussian grows without bound. "
                "Combine it with a prior first.",
                conditionals.divergent,
            )
        return rest.place(np.argsort(keep), len(keep)).compress(strict=strict)

    def compress(self, *, strict: bool = True, derived: bool = False) -> GaussianSite:
        """The same function with exactly one row for each coordinate, absent ones included."""
        everything = np.arange(self.dimension)
        conditionals, _, _, log_scale = eliminate(
            self._rows(), None, everything, self.batch_shape, strict=strict, derived=derived
        )
        return GaussianSite(*conditionals.rows, self.quadratic, self.log_scale + log_scale)

    def centre(self) -> Array:
        """A point at which f is greatest, or a stored origin where f has no maximum."""
        return self.eliminate(np.arange(self.dimension))[0].moments()[0]

    def canonical(self, origin: Array) -> GaussianSite:
        """The same function with its soft rows folded into a quadratic about ``origin``."""
        weights = self.weights()
        residuals = self.targets - matvec(self.rows, origin)
        quadratic = Quadratic(
            origin,
            (self._log_normalisers() - weights * residuals**2 / 2).sum(axis=-1),
            matvec(self.rows.mT, weights * residuals),
            self.rows.mT @ (weights[..., None] * self.rows),
        )
        if self.quadratic is not None:
            quadratic = quadratic.plus(self.quadratic.about(origin))
        hard = self.variances == 0
        kept = hard.any(axis=tuple(range(hard.ndim - 1)))
        variances = np.where(hard, 0.0, np.inf)[..., kept]
        return GaussianSite(
            self.rows[..., kept, :], self.targets[..., kept], variances, quadratic, self.log_scale
        )

    def derivatives(self, points: Array) -> tuple[Array, Array]:
        """The gradient and the negated Hessian of the logarithm. Hard rows have neither."""
        if not all_of(self.variances):
            raise NoRuleError("a site with a direction of zero variance has no derivatives")
        if self.quadratic is None and self.rows.shape == (1, 1) and self.rows[0, 0] == 1:
            precision = 1 / self.variances
            return (self.targets - points) * precision, precision[..., None]
        quadratic = self.quadratic if self.rows.size == 0 else None
        quadratic = quadratic.about(points) if quadratic else self.canonical(points).quadratic
        assert quadratic is not None
        return quadratic.gradient, quadratic.precision

    def _rows(self) -> Rows:
        return Rows(self.rows, self.targets, self.variances)

    def _soft(self) -> Array:
        return ((self.variances > 0) & (self.variances < np.inf)).astype(float)

    def weights(self) -> Array:
        """The precision of each soft row; 0 for a hard or an absent one."""
        return 1 / np.where(self.variances > 0, self.variances, np.inf)

    def _log_normalisers(self) -> Array:
        soft = self._soft()
        logs: Array = -soft * (LOG_TWO_PI + np.log(np.where(soft, self.variances, 1.0))) / 2
        return logs


def aligned(sites: Sequence[GaussianSite]) -> list[GaussianSite]:
    """The same functions in one layout, so that they can be stacked."""
    height, size = max(site.rows.shape[-2] for site in sites), sites[0].dimension
    nothing = Quadratic(np.zeros(size), _ZERO, np.zeros(size), np.zeros((size, size)))
    curved, padded = any(site.quadratic for site in sites), []
    for site in sites:
        missing = height - site.rows.shape[-2]
        absent = GaussianSite(
            np.zeros((missing, size)), np.zeros(missing), np.full(missing, np.inf)
        )
        site = site.multiply(absent) if missing else site
        padded.append(site.replace(quadratic=nothing) if curved and not site.quadratic else site)
    return padded
