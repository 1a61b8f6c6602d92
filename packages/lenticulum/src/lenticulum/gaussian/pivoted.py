"""The slow, careful route, for the rare graph whose rounding no order of elimination tames.

Neighbouring fronts are merged into clusters, which exchange messages in both directions in
core's dense algebra. That pivots completely, and it never derives one covariance from another.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import accumulate

import numpy as np

from lenticulum.gaussian.conditionals import Moments
from lenticulum.gaussian.factorization import Factorization
from lenticulum_core import GaussianSite, TooLargeError
from lenticulum_core.arrays import Array, Integers
from lenticulum_core.sites.quadratic import Quadratic

_CLUSTER_PIVOTS = 32
_MOST_SECONDS = 600
_WIDEST_VARIANCE = 1e200


class Clusters:
    """A tree of small dense problems, numbered from the root down, over global coordinates."""

    def __init__(self, factors: Factorization, doubted: Integers) -> None:
        self._factors, self._unknowns = factors, factors.unknowns
        self._doubted = set(self._unknowns.node_of[doubted].tolist())
        self._refuse_if_slow(doubted)
        self._merge_fronts()
        self._file_terms()

    def solve(self) -> tuple[Moments, float]:
        """The moments, and the log-partition."""
        unknowns, count = self._unknowns, len(self._columns)
        self._moments = Moments(
            np.zeros(unknowns.coordinate_count),
            np.zeros(unknowns.cov_count),
            np.zeros(self._factors.problem.joint_count),
            np.zeros(unknowns.coordinate_count, dtype=np.uint8),
            0,
        )
        own = [self._own_site(cluster) for cluster in range(count)]
        upward: dict[int, GaussianSite] = {}
        for cluster in reversed(range(count)):
            below = (upward[child] for child in self._children[cluster])
            product = reduce(_times, below, own[cluster])
            upward[cluster] = self._message(product, cluster, cluster, self._parent[cluster])
        for cluster in range(count):
            children = self._children[cluster]
            before = list(accumulate((upward[c] for c in children), _times, initial=own[cluster]))
            self._report(cluster, before.pop())
            after = GaussianSite.flat(len(self._columns[cluster]))
            for child in reversed(children):
                downward = self._message(before.pop().multiply(after), cluster, child, child)
                own[child] = own[child].multiply(downward)
                after = _times(after, upward[child])
        return self._moments, float(upward[0].log_value(np.zeros(0))) + unknowns.log_scale

    def _message(self, site: GaussianSite, source: int, link: int, target: int) -> GaussianSite:
        """From one cluster to another, on the coordinates that ``link`` shares with its parent."""
        shared = self._shared[link]
        message = site.marginal(np.searchsorted(self._columns[source], shared), strict=False)
        message = _in_range(message)
        if source == target:
            return message
        columns = self._columns[target]
        return message.place(np.searchsorted(columns, shared), len(columns))

    def _refuse_if_slow(self, doubted: Integers) -> None:
        fronts = self._factors.analysis.tree.fronts
        widths = fronts["width"] + float(_CLUSTER_PIVOTS)
        seconds = (fronts["pivots"] * (1e-3 + 2e-7 * widths**2)).sum()
        if seconds > _MOST_SECONDS:
            name = self._unknowns.label(self._unknowns.node_of[doubted[0]])
            raise TooLargeError(
                f"rounding would spoil the answer for {name}, and the careful route would take "
                f"about {seconds / 60:.0f} minutes. Its variance is a tiny difference of large "
                "ones: give the exact relations near it a variance, or split the graph."
            )

    def _merge_fronts(self) -> None:
        tree, unknowns = self._factors.analysis.tree, self._unknowns
        starts = np.searchsorted(unknowns.node_of, np.arange(len(unknowns.sizes) + 1))
        self._home = np.zeros(unknowns.coordinate_count, dtype=int)
        self._parent, self._shared = [0], [np.zeros(0, dtype=int)]
        self._children: dict[int, list[int]] = defaultdict(list)
        pivots: list[list[int]] = [[]]
        cluster_of = np.zeros(len(tree.fronts), dtype=int)
        for index in reversed(range(len(tree.fronts) - 1)):
            front = tree.fronts[index]
            nodes = tree.members[front["members_at"] :][: front["member_count"]]
            columns = [c for node in nodes for c in range(starts[node], starts[node + 1])]
            cluster = int(cluster_of[front["parent"]])
            if len(pivots[cluster]) + front["pivots"] > _CLUSTER_PIVOTS:
                self._children[cluster].append(len(pivots))
                self._parent.append(cluster)
                self._shared.append(np.sort(np.array(columns[front["pivots"] :], dtype=int)))
                cluster = len(pivots)
                pivots.append([])
            pivots[cluster] += columns[: front["pivots"]]
            cluster_of[index] = self._home[columns[: front["pivots"]]] = cluster
        self._columns = [
            np.union1d(np.array(own, dtype=int), shared)
            for own, shared in zip(pivots, self._shared, strict=True)
        ]

    def _file_terms(self) -> None:
        """Give each term, with the data put in, to the lowest cluster that it touches."""
        problem, unknowns = self._factors.problem, self._unknowns
        data = np.nan_to_num(problem.origin_or_zero(None))
        numbers = np.where(unknowns.unknown, np.arange(len(data)), -1.0)
        self._terms: dict[int, list[tuple[int, Integers]]] = defaultdict(list)
        self._sites, self._coordinates = [], []
        for index, (group, site) in enumerate(problem.without_gaps(self._factors.sites)):
            site = site.shift(unknowns.gather(group, data))
            quadratic = site.quadratic and site.quadratic.about(np.zeros(site.dimension))
            self._sites.append(site.replace(quadratic=quadratic).broadcast_to((group.size,)))
            coordinates = unknowns.gather(group, numbers).astype(int)
            self._coordinates.append(coordinates)
            owners = np.where(coordinates < 0, 0, self._home[coordinates]).max(axis=1)
            order = np.argsort(owners, kind="stable")
            for members in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
                self._terms[owners[members[0]]].append((index, members))

    def _selections(self, cluster: int) -> Iterator[tuple[int, Integers, Array]]:
        """(group, members, the 0/1 matrices that take the cluster's columns to their own)."""
        for index, members in self._terms[cluster]:
            selection = self._coordinates[index][members, :, None] == self._columns[cluster]
            yield index, members, selection.astype(float)

    def _own_site(self, cluster: int) -> GaussianSite:
        width = len(self._columns[cluster])
        product = GaussianSite.flat(width)
        for index, members, selection in self._selections(cluster):
            site = self._sites[index].take(members)
            quadratic = site.quadratic and Quadratic(
                np.zeros(width),
                site.quadratic.level.sum(),
                np.einsum("nd,ndw->w", site.quadratic.gradient, selection),
                (selection.mT @ site.quadratic.precision @ selection).sum(axis=0),
            )
            rows = (site.rows @ selection).reshape(site.targets.size, width)
            parts = rows, site.targets.ravel(), site.variances.ravel(), quadratic
            product = _times(product, GaussianSite(*parts, site.log_scale.sum()))
        return product

    def _report(self, cluster: int, belief: GaussianSite) -> None:
        unknowns, columns, moments = self._unknowns, self._columns[cluster], self._moments
        mean, root = _moments(belief)
        for node in set(unknowns.node_of[columns[self._home[columns] == cluster]].tolist()):
            own = np.flatnonzero(unknowns.node_of[columns] == node)
            own_mean, own_root = mean[own], root[own]
            if node in self._doubted:
                own_mean, own_root = _moments(belief.marginal(own, strict=False))
            space, element = unknowns.locate(node)
            covs = moments.covs[unknowns.spans[space].covs].reshape(-1, len(own), len(own))
            moments.means[columns[own]], covs[element] = own_mean, own_root @ own_root.T
        for index, members, selection in self._selections(cluster):
            if (where := self._factors.problem.joints.get(index)) is not None:
                roots, width = selection @ root, selection.shape[1]
                moments.joints[where].reshape(-1, width, width)[members] = roots @ roots.mT


def _times(first: GaussianSite, second: GaussianSite) -> GaussianSite:
    # Consistency was settled before, with better knowledge of what had cancelled.
    product = first.multiply(second)
    return product.compress(strict=False) if len(product.rows) > 4 * product.dimension else product


def _in_range(site: GaussianSite) -> GaussianSite:
    """Along a noiseless chain a variance can outrun a float, long after it has ceased to matter."""
    vague = (site.variances > _WIDEST_VARIANCE) & (site.variances < np.inf)
    constant = site.replace(quadratic=None, variances=np.where(vague, site.variances, np.inf))
    variances = np.where(site.variances > 0, np.maximum(site.variances, 1 / _WIDEST_VARIANCE), 0.0)
    return site.replace(
        variances=np.where(vague, np.inf, variances),
        log_scale=constant.log_value(np.zeros(site.dimension)),
    )


def _moments(site: GaussianSite) -> Sequence[Array]:
    return site.eliminate(np.arange(site.dimension), strict=False)[0].moments()
