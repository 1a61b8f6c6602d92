"""Whether a solution explains its factors, or lies in a wrong valley."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from lenticulum_core import Choice, LinearisedFactor, Space
from lenticulum_core.arrays import Array, join, matvec
from mycelium.graphs.model import Model
from mycelium.graphs.variables import rows_at
from mycelium.marching.turns import fixed_site, gaussian_plates

_SURPRISE = 18.0  # −log of the chance of a misfit that is taken for a wrong mode


def fits(model: Model, means: Mapping[Space, Array]) -> bool:
    """Whether no run of factors has residuals, at the mean, that chance would hardly give."""
    for plate, factor in gaussian_plates(model):
        if isinstance(plate.factor, Choice) or getattr(factor, "loss", None):
            continue
        points = join(
            [rows_at(means[s], ids) for s, ids in zip(factor.spaces, plate.ids, strict=True)], 1
        )
        if isinstance(factor, LinearisedFactor):
            site, residuals = factor.noise, matvec(factor.noise.rows, factor.residual(points))
        else:
            site = fixed_site(factor)
            residuals = matvec(site.rows, points) - site.targets
        squares = residuals**2 * site.weights()
        totals = np.append(0.0, np.cumsum(squares.sum(axis=-1)))
        for run in {min(4**power, plate.size) for power in range(8)}:
            freedom = run * squares.shape[-1]  # the bound is Laurent and Massart's, for χ²
            if (totals[run:] - totals[:-run]).max() > freedom + 2 * np.sqrt(
                freedom * _SURPRISE
            ) + 2 * _SURPRISE:
                return False
    return True
