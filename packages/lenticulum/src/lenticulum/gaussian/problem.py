"""Groups of Gaussian sites, packed into the flat arrays that kernels read."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from lenticulum.gaussian.kernels.records import BATCH, CHANNEL, Terms
from lenticulum.gaussian.unknowns import Unknowns
from lenticulum_core import GaussianSite, Reads, TooLargeError
from lenticulum_core.arrays import Array, any_of, matvec
from mycelium.graphs.model import Group

_MOST_TERMS = 2**31 - 1


class Problem:
    """Which unknowns each site meets. The values of the sites may change from solve to solve.

    The joint covariance is reported for the groups whose numbers are in ``reported``.
    """

    def __init__(
        self, unknowns: Unknowns, groups: Sequence[Group], reported: Collection[int] = ()
    ) -> None:
        self.unknowns = unknowns
        self.groups = list(groups)
        self.iterated = any(g.plate and g.plate.factor.reads is not Reads.NOTHING for g in groups)
        self.widths = [sum(space.dimension for space in group.spaces) for group in groups]
        self.live_channels = [
            [
                c
                for c, pair in enumerate(zip(*group[:2], strict=True))
                if any_of(unknowns.sizes_at(*pair))
            ]
            for group in groups
        ]
        # Short rows go first: once longer ones are in a front, every row fills out to their length.
        self._turns = sorted(range(len(groups)), key=lambda index: len(self.live_channels[index]))
        self.joints: dict[int, slice] = {}
        self.joint_count = 0
        for index in reported:
            size = groups[index].size * self.widths[index] ** 2
            self.joints[index] = slice(self.joint_count, self.joint_count + size)
            self.joint_count += size
        self.terms = self._pack_nodes()

    def plus(self, group: Group, *, reported: bool = False) -> Problem:
        """The problem with one more group."""
        extra = [len(self.groups)] if reported else []
        return Problem(self.unknowns, [*self.groups, group], [*self.joints, *extra])

    def pack(
        self, sites: Sequence[GaussianSite], origin: Array | None, spent: Array | None = None
    ) -> tuple[Terms, Array, float]:
        """The terms, a pool of the sites' numbers, and the log of the scale that the pool omits.

        A ``spent`` pool is overwritten if it has the right size, since fresh pages are slow.
        """
        pool: list[Array] = [np.zeros(0)]
        records, used, log_scale = [], 0, self.unknowns.log_scale

        def pooled(array: Array, event_ndim: int) -> tuple[int, int]:
            nonlocal used
            pool.append(array.reshape(-1))
            used += array.size
            return used - array.size, array.size // len(array) if array.ndim > event_ndim else 0

        for index, outline in zip(self._turns, self._outlines, strict=True):
            group, site, curvature_at = self.groups[index], sites[index], -1
            scale = site.log_scale
            if site.quadratic is not None:
                centre = self.unknowns.gather(group, self.origin_or_zero(origin))
                quadratic = site.quadratic.about(centre)
                scale, curvature_at = scale + quadratic.level, pooled(quadratic.homogeneous(), 2)[0]
            log_scale += float(scale.sum()) if scale.ndim else float(scale) * group.size
            numbers = (*pooled(site.rows, 2), *pooled(site.targets, 1), *pooled(site.variances, 1))
            joint_at = self.joints[index].start if index in self.joints else -1
            records.append((*outline, *site.rows.shape[-2:], *numbers, curvature_at, joint_at))
        terms = self.terms._replace(batches=np.array(records, dtype=BATCH))
        out = spent if spent is not None and len(spent) == used else None
        return terms, np.concatenate(pool, out=out), log_scale

    def origin_or_zero(self, origin: Array | None) -> Array:
        """``origin``; without one, the data for what is known and 0 for the unknowns."""
        return (
            np.where(self.unknowns.unknown, 0.0, self.unknowns.data) if origin is None else origin
        )

    def without_gaps(self, sites: Sequence[GaussianSite]) -> Iterator[tuple[Group, GaussianSite]]:
        """Each site with the rows that read a dropped gap marked as absent."""
        gaps = np.isnan(self.origin_or_zero(None)).astype(float)
        for group, site in zip(self.groups, sites, strict=True):
            absent = matvec(np.abs(site.rows), self.unknowns.gather(group, gaps)) > 0
            yield group, site.replace(variances=np.where(absent, np.inf, site.variances))

    def describe(self, index: int, position: int) -> str:
        """One term, for messages."""
        group, model = self.groups[index], self.unknowns.model
        if group.plate is not None:
            return model.describe(group.plate, position)
        return f"the data for {model.label(group.spaces[0], int(group.ids[0][position]))}"

    def _pack_nodes(self) -> Terms:
        channels: list[tuple[int, ...]] = []
        self._outlines: list[tuple[int, ...]] = []
        listed, terms, used = [np.zeros(0, dtype=np.int32)], 0, 0
        first_link = 0
        for index in self._turns:
            group, live = self.groups[index], self.live_channels[index]
            self._outlines.append((terms, group.size, len(channels), len(group.ids)))
            terms += group.size
            first_link = terms if len(live) < 2 else first_link
            for channel, (space, ids) in enumerate(zip(group.spaces, group.ids, strict=True)):
                span, width = self.unknowns.spans[space], space.dimension
                first, base = span.nodes.start, span.coordinates.start - span.nodes.start * width
                if isinstance(ids, range):
                    channels.append((first + ids.start, ids.step, -1, width, base, channel in live))
                else:
                    channels.append((first, 0, used, width, base, channel in live))
                    listed.append(ids)  # type: ignore[arg-type]
                    used += len(ids)
        if max(terms, len(self.unknowns.sizes)) > _MOST_TERMS:
            raise TooLargeError(f"a graph may have {_MOST_TERMS:,} factors and as many variables")
        blank = (0,) * (len(BATCH.names or ()) - 4)
        return Terms(
            np.array([outline + blank for outline in self._outlines], dtype=BATCH),
            np.array(channels, dtype=CHANNEL),
            np.concatenate(listed, dtype=np.int32),
            np.arange(len(self.groups), dtype=np.int32).repeat([o[1] for o in self._outlines]),
            self.unknowns.sizes,
            first_link,
        )
