"""y = Σ Aᵢ·xᵢ + offset + Gaussian noise."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from lenticulum.factors.channels import inputs_and_output
from lenticulum_core import Belief, Factor, GaussianSite, Real, Space
from lenticulum_core.arrays import Array, Shape, any_of, clean_product, finite_array, identity, join
from lenticulum_core.sites.noise import checked_covariance, checked_variances, mixed
from lenticulum_core.threads import in_pieces

# Bare numbers stay Python floats, which makes a factor cheap enough to build in a loop.
Parameter: TypeAlias = "float | Array"


_NUMBER = (float, int)


class _Parameters(NamedTuple):
    """The arguments, checked. mixing · noise has independent coordinates with these variances."""

    offset: Parameter
    variances: Parameter
    mixing: Parameter
    maps: Sequence[Parameter]

    @classmethod
    def named(cls, given: Sequence[Parameter]) -> _Parameters:
        return cls(given[0], given[1], given[2], given[3:])


class LinearGaussian(Factor):
    """y = Σ maps[i]·xᵢ + offset + noise, with channels ``x, y`` or ``x1, ..., xn, y``.

    A map is (..., dim y, dim x), ``offset`` and ``var`` are (..., dim y) and ``cov`` is
    (..., dim y, dim y). Leading axes are the batch, an axis of length 1 may be left out, and a bare
    number means that multiple of the identity. ``cov`` or ``var`` is required, and may be singular.
    """

    event_ndims: ClassVar[Mapping[str, int]] = {"_site": 0}
    _site: GaussianSite | None = None

    def __init__(
        self,
        *maps: ArrayLike,
        offset: ArrayLike = 0.0,
        cov: ArrayLike | None = None,
        var: ArrayLike | None = None,
    ) -> None:
        if not maps:
            raise TypeError("LinearGaussian needs a map for each input; 1 is the identity")
        if (cov is None) == (var is None):
            raise TypeError("give either cov or var; var=0 makes the relation exact")
        mixing, variances = (1.0, _variances(var, "var")) if cov is None else _noise(cov)
        self._given = (_number(offset, "offset"), variances, mixing, *map(_number, maps))
        self.channels = inputs_and_output(len(maps))
        self.batch_shape = ()  # until it is bound; the layout tells batches apart
        self.layout = _layout(type(self), *[type(p) is float or p.shape for p in self._given])  # type: ignore[union-attr,arg-type]

    def _shown(self) -> Mapping[str, object]:
        given = _Parameters.named(self._given)
        names = ["map"] if len(given.maps) == 1 else [f"map{i + 1}" for i in range(len(given.maps))]
        shown: dict[str, object] = dict(zip(names[:6], given.maps, strict=False))
        if any_of(given.offset):
            shown["offset"] = given.offset
        if np.ndim(given.mixing) < 2 or np.shape(given.mixing)[-1] == 1:
            return shown | {"var": given.variances}
        root = np.linalg.inv(given.mixing)
        return shown | {"cov": root * np.asarray(given.variances)[..., None, :] @ root.mT}

    def infer_spaces(self, known: Mapping[str, Space]) -> tuple[Space, ...]:
        scalar = Real() in known.values()
        given = _Parameters.named(self._given)
        *inputs, output = (known.get(name) for name in self.channels)
        shapes = [np.shape(matrix) for matrix in given.maps]
        heights = [
            *([output.dimension] if output else []),
            *(
                space.dimension if not shape else shape[-2] if len(shape) > 1 else 1
                for space, shape in zip(inputs, shapes, strict=True)
                if space
            ),
            *(shape[-2] for shape in shapes if len(shape) > 1),
            *(np.shape(p)[-1] for p in (given.offset, given.variances) if np.ndim(p)),
            1,
        ]
        widths = [
            heights[0] if not shape or (scalar and len(shape) == 1) else shape[-1]
            for shape in shapes
        ]
        return tuple(
            space or (Real() if scalar and size == 1 else Real(size))
            for space, size in zip([*inputs, output], [*widths, heights[0]], strict=True)
        )

    def bind(self, spaces: tuple[Space, ...], batch_ndim: int) -> Self:
        return self.replace(
            spaces=spaces, _site=_site(_Parameters.named(self._given), spaces, batch_ndim, 0)
        )

    @classmethod
    def gather(cls, factors: Sequence[Self], spaces: tuple[Space, ...]) -> Self:
        rows = [factor._given for factor in factors]
        given = _Parameters.named([np.array([row[i] for row in rows]) for i in range(len(rows[0]))])
        return factors[0].replace(spaces=spaces, _site=_site(given, spaces, 1, 1))

    def sites(self, beliefs: Sequence[Belief] | None = None) -> Sequence[GaussianSite] | None:
        return None if self._site is None else [self._site]


@lru_cache(maxsize=256)
def _layout(*parts: Any) -> Hashable:
    """One object for all equal layouts, so that a loop leaves no garbage to collect."""
    return parts


def _number(value: Any, name: str = "the map") -> Parameter:
    if isinstance(value, _NUMBER) and math.isfinite(value):
        return float(value)
    return finite_array(value, name)


def _variances(value: Any, name: str) -> Parameter:
    if isinstance(value, _NUMBER) and 0 <= value < math.inf:
        return float(value)
    return checked_variances(value, name)


def _noise(cov: Any) -> tuple[Parameter, Parameter]:
    if type(cov) is np.ndarray and cov.ndim == 2 and cov.size <= 256 and cov.dtype == float:
        return _small_noise(cov.tobytes(), cov.shape)
    if np.ndim(cov) == 0:
        return 1.0, _variances(cov, "cov")
    if np.ndim(cov) == 1:  # only a batch of scalar relations can mean this
        return np.ones((1, 1)), checked_variances(cov, "cov")
    return checked_covariance(cov, "cov")[1]


@lru_cache(maxsize=64)
def _small_noise(data: bytes, shape: Shape) -> tuple[Array, Array]:
    """A loop that builds factors mostly repeats a few covariances."""
    return checked_covariance(np.frombuffer(data).reshape(shape), "cov")[1]


def _site(
    given: _Parameters, spaces: tuple[Space, ...], batch_ndim: int, stacked: int
) -> GaussianSite:
    """mixing · (y − Σ Aᵢxᵢ) ~ N(mixing · offset, variances)."""
    for space in spaces:
        if not isinstance(space, Real):
            raise ValueError(f"a linear relation needs Real spaces, not {space}")
    height = spaces[-1].dimension

    def fit(value: Parameter, event: Shape, name: str) -> Array:
        return _with_event_axes(np.asarray(value), event, name, batch_ndim, stacked)

    blocks = [
        fit(matrix, (height, space.dimension), "the map")
        for matrix, space in zip(given.maps, spaces, strict=False)
    ]
    offset = fit(given.offset, (height,), "offset")
    mixing = np.asarray(given.mixing)
    if mixing.ndim > stacked and mixing.shape[-1] != height:
        raise ValueError(f"cov must be a {height}×{height} matrix; a diagonal is given as var=")
    variances = fit(given.variances, (height,), "var")
    _require_equal_axes([b.shape[:-2] for b in blocks] + [offset.shape[:-1], variances.shape[:-1]])
    if mixing.ndim == stacked:
        return GaussianSite(
            join([*map(np.negative, blocks), identity(height)], 2), offset, variances
        )
    offset = mixed(mixing, offset, variances) if any_of(offset) else offset
    return GaussianSite(_mixed_rows(mixing, blocks), offset, variances)


def _mixed_rows(mixing: Array, blocks: list[Array]) -> Array:
    """mixing · [−blocks | I]."""
    maps = blocks[0] if len(blocks) == 1 else join(blocks, 2)
    if mixing.ndim == 2 or mixing.shape[:-2] != maps.shape[:-2]:
        return join([-clean_product(mixing, maps), mixing], 2)
    width = maps.shape[-1]
    rows = np.empty((*mixing.shape[:-1], width + mixing.shape[-1]))

    def fill(part: slice) -> None:
        np.negative(clean_product(mixing[part], maps[part]), out=rows[part, ..., :width])
        rows[part, ..., width:] = mixing[part]

    in_pieces(fill, len(mixing), mixing[0].size)
    return rows


def _with_event_axes(value: Array, event: Shape, name: str, batch_ndim: int, stacked: int) -> Array:
    """``value`` as (..., *event), after putting back the axes that it may leave out."""
    if value.ndim == stacked:
        if len(event) == 2 and event[0] != event[1]:
            raise ValueError(f"a bare number cannot map {event[1]} coordinates to {event[0]}")
        if len(event) == 1:
            return value[..., None].repeat(event[0], axis=-1)
        return value[..., None, None] * identity(event[0])
    if value.shape == event and not stacked:
        return value
    endings = [event, tuple(n for n in event if n != 1), (1,) if math.prod(event) == 1 else event]
    batches = [
        value.shape[: value.ndim - len(ending)]
        for ending in endings
        if value.shape[value.ndim - len(ending) :] == ending
    ]
    if batches:
        batch = min(batches, key=lambda shape: len(shape) not in (stacked, batch_ndim))
        return value.reshape(batch + event)
    if len(event) == 1 and value.shape[-1] == 1:
        return value * np.ones(event)
    raise ValueError(f"{name} has shape {value.shape}, but its last axes must be {event}")


def _require_equal_axes(batches: list[Shape]) -> None:
    if len({len(batch) for batch in batches if batch}) > 1:
        raise ValueError(f"the arguments' batch shapes {batches} must have equally many axes")
