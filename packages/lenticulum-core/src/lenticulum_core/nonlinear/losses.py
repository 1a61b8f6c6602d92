"""Robust losses: penalties that grow more slowly than the square of a residual."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lenticulum_core.arrays import Array, positive_array
from lenticulum_core.sites.gaussian import GaussianSite


@dataclass(frozen=True)
class Loss:
    """A function of a factor's squared misfit, in deviations. Near 0 it is half of that."""

    scale: float
    convex = False

    def __post_init__(self) -> None:
        if positive_array(self.scale, "the scale of a loss").ndim:
            raise ValueError("the scale of a loss must be one number")

    def value(self, squares: Array) -> Array:
        raise NotImplementedError

    def weight(self, squares: Array) -> Array:
        """Twice the derivative: the share of its precision that a factor keeps."""
        raise NotImplementedError


@dataclass(frozen=True)
class Huber(Loss):
    """Quadratic up to ``scale`` deviations and linear beyond, so an outlier's pull is bounded."""

    scale: float = 1.345
    convex = True

    def value(self, squares: Array) -> Array:
        size = np.sqrt(squares)
        return np.where(size <= self.scale, squares / 2, self.scale * (size - self.scale / 2))

    def weight(self, squares: Array) -> Array:
        return np.asarray(self.scale / np.maximum(np.sqrt(squares), self.scale))


@dataclass(frozen=True)
class Cauchy(Loss):
    """Logarithmic beyond ``scale`` deviations, so a far outlier has almost no pull."""

    scale: float = 1.0

    def value(self, squares: Array) -> Array:
        return np.asarray(self.scale**2 / 2 * np.log1p(squares / self.scale**2))

    def weight(self, squares: Array) -> Array:
        return 1 / (1 + squares / self.scale**2)


def checked_loss(loss: object) -> Loss | None:
    if not (loss is None or isinstance(loss, Loss)):
        raise TypeError(f"loss must be Huber(scale) or Cauchy(scale), not {loss!r}")
    return loss


def misfits(site: GaussianSite) -> Array:
    """Σ target² / variance over each element's soft rows."""
    return np.asarray(np.einsum("...i,...i", site.targets * site.weights(), site.targets))


def reweighted(site: GaussianSite, squares: Array, loss: Loss) -> GaussianSite:
    """The site that touches exp(−loss) from below, where the squared misfit is ``squares``."""
    weights = loss.weight(squares)
    rows = ((site.variances > 0) & (site.variances < np.inf)).sum(axis=-1)
    scale = weights * squares / 2 - loss.value(squares) - rows * np.log(weights) / 2
    return site.replace(variances=site.variances / weights[..., None]).scaled(scale)
