"""A relation learned from examples, as a joint Gaussian mixture."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lenticulum.factors.channels import check_declared
from lenticulum_core import Choice, Gaussian, MixtureBelief, Real, Space
from lenticulum_core.arrays import Array, Seed, finite_array

_SAMPLES_FOR_A_COMPONENT, _MOST_COMPONENTS = 10, 256  # the first for each coordinate
_PATIENCE = 2


class LearnedRelation(Choice):
    """The density of ``mixture``, whose coordinates are those of ``channels``, laid end to end.

    It is the joint density of the examples, so it also says where they were common.
    """

    def __init__(self, mixture: MixtureBelief, channels: Mapping[str, Space]) -> None:
        self.mixture, self._declared = mixture, tuple(channels.values())
        if (
            sum(space.dimension for space in self._declared) != mixture.space.dimension
            or mixture.batch_shape
        ):
            raise ValueError(f"{mixture!r} is not one density over the channels {dict(channels)}")
        options = Choice.of_mixture(mixture, self._declared, type(self).__name__).options
        super().__init__(options, tuple(channels), labelled=False)

    @classmethod
    def fit(cls, *, components: int | None = None, rng: Seed = 0, **samples: ArrayLike) -> Self:
        """From one array of examples for each channel, (n,) or (n, d). It needs scikit-learn.

        Unless ``components`` is given, it is doubled for as long as that improves the BIC.
        """
        arrays = {name: finite_array(values, name) for name, values in samples.items()}
        shapes = {name: array.shape for name, array in arrays.items()}
        if len({shape[:1] for shape in shapes.values()}) != 1 or any(
            len(s) not in (1, 2) for s in shapes.values()
        ):
            raise ValueError(f"give each channel n examples, shaped (n,) or (n, d), not {shapes}")
        table = np.column_stack(list(arrays.values()))
        if len(table) <= max(table.shape[1], components or 0):
            raise ValueError(f"{len(table)} examples are too few")
        centre, unit = table.mean(axis=0), table.std(axis=0)
        if not unit.all():
            still = next(name for name, array in arrays.items() if not array.std(axis=0).all())
            raise ValueError(f"{still} has a coordinate that never varies")
        best = _best_fit(
            (table - centre) / unit, components, int(np.random.default_rng(rng).integers(2**31))
        )
        gaussians = Gaussian(centre + unit * best.means_, best.covariances_ * np.outer(unit, unit))
        return cls(
            MixtureBelief(gaussians, best.weights_),
            {name: Real(*shape[1:]) for name, shape in shapes.items()},
        )

    def infer_spaces(self, known: Mapping[str, Space]) -> tuple[Space, ...]:
        return self._declared

    def bind(self, spaces: tuple[Space, ...], batch_ndim: int) -> Self:
        check_declared(self.channels, self._declared, spaces, "learned")
        return self.with_options([o.replace(spaces=spaces) for o in self.options]).replace(
            spaces=spaces
        )


def _best_fit(table: Array, components: int | None, seed: int) -> Any:
    try:
        from sklearn.mixture import GaussianMixture
    except ImportError as error:
        raise ImportError(
            "LearnedRelation.fit needs scikit-learn: install lenticulum[learn]"
        ) from error
    most = min(max(len(table) // (_SAMPLES_FOR_A_COMPONENT * table.shape[1]), 1), _MOST_COMPONENTS)
    counts = (
        [2**power for power in range(most.bit_length())] if components is None else [components]
    )
    fits, scores = [], []
    for count in counts:
        fits.append(GaussianMixture(count, random_state=seed, max_iter=500).fit(table))
        scores.append(fits[-1].bic(table))
        if len(scores) - np.argmin(scores) > _PATIENCE:
            break
    return fits[int(np.argmin(scores))]
