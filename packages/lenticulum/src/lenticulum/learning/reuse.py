"""A Gaussian solver for a run of graphs that differ only in their numbers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lenticulum.fusers import GaussianFuser
from lenticulum.gaussian.fused import FusedGaussians
from lenticulum_core import GaussianSite, Site
from lenticulum_core.arrays import Array, all_of, identity
from lenticulum_core.batching import lazy
from mycelium import Fused
from mycelium.graphs.model import Group, Model
from mycelium.graphs.variables import Ids


class ReusingFuser(GaussianFuser):
    """Keeps the last symbolic analysis. While ``hasty``, marginals wait until they are needed."""

    hasty = False
    _last: tuple[Model, Sequence[Group], Sequence[Site]] | None = None

    def fuse(self, model: Model, groups: Sequence[Group], sites: Sequence[Site]) -> Fused:
        if not self._suits(model, groups, sites):
            self._fused = FusedGaussians(model, groups, sites, self.max_memory, all_joints=True)
            self._last = model, groups, list(sites)
        return _Hasty(self._fused) if self.hasty else self._fused

    def _suits(self, model: Model, groups: Sequence[Group], sites: Sequence[Site]) -> bool:
        if self._last is None or len(groups) != len(self._last[1]):
            return False
        old_model, old_groups, old_sites = self._last
        return same_data(model, old_model) and all(
            new.spaces == old.spaces
            and same_ids(new.ids, old.ids)
            and same_gaps(site, old_site, new.spaces[-1].dimension)
            for new, old, site, old_site in zip(groups, old_groups, sites, old_sites, strict=True)
        )


class _Hasty:
    def __init__(self, fused: FusedGaussians) -> None:
        self._fused, self.step = fused, fused.step

    def solve(self, sites: Sequence[Site], **options: bool) -> Any:
        total = None if options else self._fused.unchecked_log_partition(sites)
        if total is None:
            return self._fused.solve(sites, **options)
        return _Deferred(total, lambda: self._fused.solve(sites))


class _Deferred:
    """A solution that has its evidence, and solves for anything else."""

    def __init__(self, total: float, solve: Callable[[], Any]) -> None:
        self._total, self._solve = total, solve

    def log_partition(self) -> float:
        return self._total

    @lazy
    def _solution(self) -> Any:
        return self._solve()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._solution, name)


def same_data(first: Model, second: Model) -> bool:
    """Whether two models have the same elements, observed at the same values."""
    return list(first.populations) == list(second.populations) and all(
        a.size == b.size and a.watched == b.watched and _same_bits(a.values, b.values)
        for a, b in zip(first.populations.values(), second.populations.values(), strict=True)
    )


def same_ids(first: Sequence[Ids], second: Sequence[Ids]) -> bool:
    """Whether two batches meet the same elements."""
    return all(
        a == b if isinstance(a, range) and isinstance(b, range) else np.array_equal(a, b)
        for a, b in zip(first, second, strict=True)
    )


def same_gaps(first: Site, second: Site, width: int) -> bool:
    """Whether two sites lose the same rows, and the same scale, to a gap in their last channel."""
    if not (isinstance(first, GaussianSite) and isinstance(second, GaussianSite)):
        return False
    if first.rows.shape != second.rows.shape or bool(first.quadratic) != bool(second.quadratic):
        return False
    if all_of(first.variances < np.inf) != all_of(second.variances < np.inf):
        return False
    blocks = first.rows[..., -width:], second.rows[..., -width:]
    if first.rows.shape[-2] != width or all_of(blocks[0] == blocks[1]):
        return True
    if any(all_of(block == identity(width)) for block in blocks):
        return False
    return all_of(np.abs(np.linalg.slogdet(blocks[0])[1] - np.linalg.slogdet(blocks[1])[1]) < 1e-13)


def _same_bits(first: Array | None, second: Array | None) -> bool:
    if first is None or second is None:
        return first is second
    return all_of(first.view(np.int64) == second.view(np.int64))  # so that NaN equals NaN
