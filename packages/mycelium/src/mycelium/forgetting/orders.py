"""In which order nodes are forgotten: halving where that is safe, and otherwise one by one.

Halving takes a third of a chain's nodes in each round, so that nearly all the work is in numpy.
Its terms come to span many steps, though, and Gaussian rows can then lose what a filter keeps.
"""

from __future__ import annotations

import itertools
import math

import numpy as np

from lenticulum_core import GaussianSite
from lenticulum_core.arrays import Array, Integers, Mask, any_of
from mycelium.forgetting.rounds import Bundle, Elimination, among
from mycelium.graphs.connectivity import distances
from mycelium.terms import alike

_WEAK, _ABSENT = 1e-3, 1e-13  # singular values of exact rows, within one channel
_NEARLY_FLAT = 1e-9
_WINDOW = 256  # nodes


def eliminate(elimination: Elimination, bundles: list[Bundle], doomed: Mask) -> list[Bundle]:
    """The terms that are left once the ``doomed`` nodes are integrated out."""
    bundles = elimination.merged(bundles)
    if len(nodes := np.flatnonzero(doomed)) < 2:
        return elimination.round(bundles, nodes) if len(nodes) else bundles
    log_scale, left = elimination.log_scale, _by_halving(elimination, bundles, doomed.copy())
    if not any(map(_nearly_flat, left)):
        return left
    elimination.log_scale = log_scale
    return _from_afar(elimination, bundles, doomed)


def _by_halving(elimination: Elimination, bundles: list[Bundle], doomed: Mask) -> list[Bundle]:
    # Breaking ties in order would free only one end of a chain in each round.
    ties = np.arange(len(doomed)) * (math.sqrt(5) - 1) / 2 % 1
    while any_of(doomed):
        if any(map(_weakly_tied, bundles)):
            return _from_afar(elimination, bundles, doomed)
        ranks, open_ = np.where(doomed, ties, np.inf), np.flatnonzero(doomed)
        for _, nodes in bundles:
            np.add.at(ranks, nodes, nodes.shape[1] - 1)
        chosen = open_[_lowest(bundles, open_, ranks)]
        bundles, doomed[chosen] = elimination.round(bundles, chosen), False
    return bundles


def _from_afar(elimination: Elimination, bundles: list[Bundle], doomed: Mask) -> list[Bundle]:
    """Towards the nodes that stay, as a filter goes. Windows keep each round's work bounded."""
    order = _farthest_first(bundles, doomed)
    ranks = np.full(len(doomed), len(order))
    ranks[order] = np.arange(len(order))
    edges = np.append(np.arange(0, len(order), _WINDOW), len(order))
    waiting: list[list[Bundle]] = [[] for _ in edges]
    for bundle in bundles:
        windows = np.searchsorted(edges, ranks[bundle.nodes].min(axis=1), side="right") - 1
        for same in alike(windows[:, None]):
            waiting[windows[same[0]]].append(bundle.take(same))
    active: list[Bundle] = []
    for window, (start, stop) in enumerate(itertools.pairwise(edges)):
        active, open_ = active + waiting[window], order[start:stop]
        while len(open_):
            chosen = _lowest(active, open_, ranks)
            active, open_ = elimination.round(active, np.sort(open_[chosen])), open_[~chosen]
    return elimination.merged(active + waiting[-1])


def _lowest(bundles: list[Bundle], open_: Integers, ranks: Array | Integers) -> Mask:
    """Which open nodes rank below every node that they share a term with."""
    beaten = []
    for _, nodes in bundles:
        best = nodes[np.arange(len(nodes)), ranks[nodes].argmin(axis=1)]
        beaten.append(nodes[nodes != best[:, None]])
    return ~among(open_, np.unique(np.concatenate(beaten)))


def _farthest_first(bundles: list[Bundle], doomed: Mask) -> Integers:
    """By distance from the nodes that stay; where none does, from the last of a component."""
    pairs = [
        (n[:, a], n[:, b]) for _, n in bundles for a in range(n.shape[1]) for b in range(a + 1)
    ]
    depths = distances(len(doomed), pairs, np.flatnonzero(~doomed), from_last=True)
    nodes = np.flatnonzero(doomed)
    return nodes[np.argsort(-depths[nodes], kind="stable")]


def _weakly_tied(bundle: Bundle) -> bool:
    """Whether exact rows hold some channel by so little that solving for it would cancel."""
    term = bundle.term
    if not isinstance(site := term.site, GaussianSite) or len(term.spaces) < 2:
        return False
    if not any_of(hard := site.variances == 0):
        return False
    rows = _unit(site.rows * hard[..., None], axis=-1)
    blocks = (rows[..., term.columns([channel])] for channel in range(len(term.spaces)))
    strengths = (np.linalg.svd(block, compute_uv=False) for block in blocks)
    return any(any_of((own > _ABSENT) & (own < _WEAK)) for own in strengths)


def _nearly_flat(bundle: Bundle) -> bool:
    """Whether some row is so faint beside the others that it may be nothing but rounding."""
    if not isinstance(site := bundle.term.site, GaussianSite):
        return False
    soft = np.where(site.variances > 0, site.variances, np.inf)
    sizes = np.abs(_unit(site.rows / np.sqrt(soft)[..., None], axis=-2)).max(axis=-1, initial=0.0)
    return any_of((sizes > 0) & (sizes < _NEARLY_FLAT))


def _unit(matrices: Array, axis: int) -> Array:
    largest = np.abs(matrices).max(axis=axis, keepdims=True, initial=0.0)
    return matrices / np.where(largest > 0, largest, 1.0)
