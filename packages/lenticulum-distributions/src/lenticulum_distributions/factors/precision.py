"""Gaussian noise whose precision is unknown."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core import (
    Belief,
    ConvergenceError,
    GaussianBelief,
    GaussianSite,
    NaturalSite,
    Real,
    Site,
    Space,
    belief_distance,
    combine,
)
from lenticulum_core.arrays import (
    LOG_TWO_PI,
    Array,
    diagonal,
    finite_array,
    join,
    matvec,
    outer,
    positive_array,
)
from lenticulum_core.mixtures.messages import columns_of
from lenticulum_core.site_factor import SiteFactor
from lenticulum_core.sites.noise import decorrelate
from lenticulum_distributions.factors.conjugate import Conjugate
from lenticulum_distributions.families.exponential import Support, expected_statistics
from lenticulum_distributions.families.gamma import Gamma, Positive
from lenticulum_distributions.families.wishart import PositiveDefinite, Wishart

_LOCAL_STEPS, _STEPS_TO_A_SEARCH, _SEARCH_STEPS = 500, 50, 80


def noise_site(scatter: Array, space: Support, weight: Array | float = 1.0) -> NaturalSite:
    """E log N(error; 0, precision⁻¹) as a function of the precision, given E[error · errorᵀ]."""
    size = scatter.shape[-1]
    if isinstance(space, Positive):
        natural = join(
            [np.array([size / 2]), -diagonal(scatter).sum(axis=-1, keepdims=True) / 2], 1
        )
    else:
        natural = join([np.array([0.5]), -space.pack(scatter) / 2], 1)
    return NaturalSite(
        natural * np.expand_dims(weight, -1), space, np.asarray(-weight * size * LOG_TWO_PI / 2)
    )


def error_site(precision: Belief, space: Support, size: int) -> GaussianSite:
    """The same as a function of the error."""
    statistics = expected_statistics(precision, space)
    if isinstance(space, Positive):
        excess = size * (statistics[..., 0] - np.log(statistics[..., 1]))
        return GaussianSite(
            np.eye(size), np.zeros(size), np.ones(size) / statistics[..., 1:], None, excess / 2
        )
    mixing, variances = decorrelate(np.linalg.inv(space.unpack(statistics[..., 1:])))
    excess = statistics[..., 0] + np.log(variances).sum(axis=-1)
    return GaussianSite(mixing, np.zeros(size), variances, None, excess / 2)


def predicted_error_site(precision: Belief, space: Support, size: int) -> GaussianSite:
    """The density of a new error, with the mean of the noise's covariance wherever it has one."""
    site, spare, lost = error_site(precision, space, size), np.array(np.inf), 1.0
    if isinstance(precision, Gamma):
        spare = precision.shape - 1
    elif isinstance(precision, Wishart):
        spare, lost = (precision.dof - size - 1) / 2, (size + 1) / 2
    inflation = 1 + lost / np.where(spare > 0, spare, np.inf)
    return GaussianSite(site.rows, site.targets, site.variances * np.expand_dims(inflation, -1))


def check_precision(space: Space, size: int) -> None:
    """Raise ValueError unless it can hold the precision of this many coordinates."""
    if space not in (Positive(), PositiveDefinite(size)):
        raise ValueError(
            f"a precision must be in Positive() or PositiveDefinite({size}), not {space}"
        )


class GaussianPrecision(Conjugate):
    """y = Σ maps[i]·xᵢ + offset + scale · N(0, precision⁻¹), with channels ``x, y, precision``.

    With several maps the inputs are ``x1, ..., xn``. A map is a number or (..., dim y, dim x), by
    default 1, and ``offset`` a number or (..., dim y). ``precision`` is in ``Positive()``, for a
    multiple of the identity, or in ``PositiveDefinite(dim y)``. A positive ``scale``, which may
    vary over the batch, lets noises of known ratios share one precision.
    """

    event_ndims: ClassVar[Mapping[str, int]] = {"_rows": 2, "_offset": 1, "_scale": 0}
    output = "y"
    _rows: Array = None  # type: ignore[assignment]

    def __init__(self, *maps: ArrayLike, offset: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> None:
        self._scale = positive_array(scale, "scale")
        self._maps = [finite_array(matrix, "the map") for matrix in maps or (1.0,)]
        self._offset = np.atleast_1d(finite_array(offset, "offset"))
        inputs = ["x"] if len(self._maps) == 1 else [f"x{i + 1}" for i in range(len(self._maps))]
        self.channels = (*inputs, "y", "precision")
        self.layout = (type(self), self._offset.shape, *(matrix.shape for matrix in self._maps))

    @property
    def groups(self) -> tuple[tuple[str, ...], ...]:
        return self.channels[:-1], self.channels[-1:]

    def infer_spaces(self, known: Mapping[str, Space]) -> tuple[Space, ...]:
        usual = next((known[name] for name in self.channels[-2::-1] if name in known), Real())
        first, precision = self._maps[0], known.get("precision")
        output = known.get("y") or (Real(first.shape[-2]) if first.ndim > 1 else usual)
        inputs = [
            known.get(name) or (Real(m.shape[-1]) if m.ndim else output)
            for name, m in zip(self.channels, self._maps, strict=False)
        ]
        return (*inputs, output, precision if isinstance(precision, Support) else Positive())

    def bind(self, spaces: tuple[Space, ...], batch_ndim: int) -> Self:
        if not all(isinstance(space, Real) for space in spaces[:-1]):
            raise ValueError(f"the channels are {self.channels}, and all but the last must be Real")
        height, blocks = spaces[-2].dimension, []
        check_precision(spaces[-1], height)
        for matrix, space in zip(self._maps, spaces, strict=False):
            blocks.append(-np.atleast_2d(matrix if matrix.ndim else matrix * np.eye(height)))
            if blocks[-1].shape[-2:] != (height, space.dimension):
                raise ValueError(
                    f"a map of shape {matrix.shape} cannot take {space} to {spaces[-2]}"
                )
        if self._offset.shape[-1] not in (1, height):
            raise ValueError(
                f"offset has shape {self._offset.shape}, but its last axis must be {height}"
            )
        rows = join([*blocks, np.eye(height)], 2)
        return self.replace(
            spaces=spaces, _rows=rows, _offset=self._offset * np.ones(height), _maps=None
        )

    def site(self, group: int, beliefs: Sequence[Belief]) -> Site:
        if group == 0:
            return self._relation(error_site(beliefs[1], self._support, self._height))
        mean, cov = beliefs[0].moments()
        error = matvec(self._rows, mean) - self._offset
        scatter = outer(error, error) + self._rows @ cov @ self._rows.mT
        site = noise_site(scatter / self._scale[..., None, None] ** 2, self._support)
        return site.replace(log_scale=site.log_scale - self._height * np.log(self._scale))

    def flat_sites(self) -> Sequence[Site]:
        """Noise of variance 1, which ties the variables together and keeps the precision proper."""
        unit = GaussianSite(np.eye(self._height), np.zeros(self._height), np.ones(self._height))
        return [
            self._relation(unit),
            noise_site(np.eye(self._height), self._support, 0.0 if self.predicting else 1.0),
        ]

    def prediction(self, beliefs: Sequence[Belief]) -> Sequence[Site]:
        site = predicted_error_site(beliefs[1], self._support, self._height)
        return [self._relation(site), self.flat_sites()[1]]

    def send(self, target: int, cavities: Sequence[Belief], rng: np.random.Generator) -> Belief:
        """Variational. Without a belief about the precision, the others are taken as posteriors."""
        if not cavities[-1].arrays() and target == len(cavities) - 1:
            return self._support.belief(self.site(1, [self._joint(cavities, None)]).natural)  # type: ignore[attr-defined]
        relation, message, _ = self._settled(cavities)
        if target == len(cavities) - 1:
            return message
        return SiteFactor(relation, self.spaces[:-1], self.name).send(target, cavities[:-1], rng)

    def integrate(self, cavities: Sequence[Belief], rng: np.random.Generator) -> Array:
        """The variational bound."""
        relation, _, precision = self._settled(cavities)
        total = SiteFactor(relation, self.spaces[:-1], self.name).integrate(cavities[:-1], rng)
        if precision.is_exact:
            return total
        return total + precision.expected_log(cavities[-1].site()) + precision.entropy()

    @property
    def _height(self) -> int:
        return self.spaces[-2].dimension

    @property
    def _support(self) -> Support:
        assert isinstance(self.spaces[-1], Support)
        return self.spaces[-1]

    def _relation(self, error: GaussianSite) -> GaussianSite:
        return error.replace(
            rows=error.rows @ self._rows,
            targets=matvec(error.rows, self._offset),
            variances=error.variances * self._scale[..., None] ** 2,
        )

    def _joint(self, cavities: Sequence[Belief], relation: GaussianSite | None) -> Belief:
        size = self._rows.shape[-1]
        site = relation or GaussianSite.flat(size)
        for cavity, columns in zip(cavities, columns_of(self.spaces[:-1]), strict=False):
            if cavity.arrays():
                own = (
                    cavity.site()
                    or GaussianBelief.from_moments(*cavity.moments(), cavity.space).site()
                )
                site = site.multiply(own.place(columns, size))  # type: ignore[attr-defined]
        return GaussianBelief.from_site(site, Real(size))

    def _asked(self, cavities: Sequence[Belief], precision: Belief) -> Array:
        """The natural parameters of the message to the precision, given a belief about it."""
        relation = self._relation(error_site(precision, self._support, self._height))
        return self.site(1, [self._joint(cavities, relation)]).natural  # type: ignore[attr-defined,no-any-return]

    def _rescaled(self, cavities: Sequence[Belief], natural: Array) -> Array:
        """Under vague priors plain steps creep, so the size of the scatter is found by bisection.

        It strides the way that they lead until it has passed the first fixed point.
        """
        heading, passed, stride = None, np.False_, np.ones(())
        for _ in range(_SEARCH_STEPS):
            asked = self._asked(cavities, combine(cavities[-1], self._support.belief(natural)))
            counts, scatter = natural[..., :1], natural[..., 1:]
            sign = np.sign(((asked[..., 1:] - scatter) * scatter).sum(axis=-1, keepdims=True))
            heading = sign if heading is None else heading
            passed = passed | (sign != heading)
            stride = np.where(passed, stride / 2, stride)
            natural = join([counts, scatter * np.exp(sign * stride)], 1)
        return natural

    def _settled(self, cavities: Sequence[Belief]) -> tuple[GaussianSite, Belief, Belief]:
        """The relation, the message to the precision and the belief about it, given each other."""
        precision = cavities[-1]
        for step in range(1, _LOCAL_STEPS + 1):
            relation = self._relation(error_site(precision, self._support, self._height))
            if not all(cavity.arrays() for cavity in cavities[:-1]):  # a free end absorbs any error
                return (
                    relation,
                    self._support.belief(np.zeros(self._support.statistic_count)),
                    precision,
                )
            natural = self._asked(cavities, precision)
            if step % _STEPS_TO_A_SEARCH == 0:
                natural = self._rescaled(cavities, natural)
            message = self._support.belief(natural)
            before, precision = precision, combine(cavities[-1], message)
            if np.max(belief_distance(before, precision)) < 1e-9:
                return relation, message, precision
        raise ConvergenceError(
            f"the message of {self!r} did not settle in {_LOCAL_STEPS} steps. "
            "Use it in a graph, and leave the schedule out."
        )
