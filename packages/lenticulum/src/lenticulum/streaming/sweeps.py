"""One pass along whole chains, for each family of sites."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lenticulum.streaming.chains import Chains, Piece, in_turn
from lenticulum.streaming.kernels.front import workspace
from lenticulum.streaming.kernels.states import forward
from lenticulum.streaming.kernels.triangles import sweep
from lenticulum.streaming.triangles import belief_of, empty_tally, log_evidence_of, table_of
from lenticulum_core import Belief, CategoricalBelief, Choice, Discrete, GaussianSite
from lenticulum_core.arrays import Array, Integers, any_of
from mycelium.terms import Term, without_columns

Result = tuple[Belief, Belief, float]


class _Tables(NamedTuple):
    tables: Array  # one for each turn, or one for all
    data: Array
    turns: Integers
    log_scales: Array


def filter_gaussians(chains: Chains) -> Result:
    """The filtered beliefs, the predicted ones and the log evidence."""
    x, size = chains.x, chains.x.space.dimension
    pieces = list(chains.pieces())
    parts = list(_gaussian_tables(chains, [piece for piece in pieces if piece.states]))
    arrays = [array.ravel() for part in parts for array in (part.tables, part.data)]
    starts = np.cumsum([0, *map(len, arrays)])
    batches = [
        (starts[2 * k], t[0].size * (len(t) > 1), t.shape[1], starts[2 * k + 1], data.shape[1])
        for k, (t, data, _, _) in enumerate(parts)
    ]
    order = in_turn(
        [part.turns for part in parts],
        [np.full(len(part.turns), k) for k, part in enumerate(parts)],
        [np.arange(len(part.turns)) for part in parts],
    )
    predicted, filtered = (np.empty((x.size, size, size + 2)) for _ in range(2))
    terms, tally = (order, np.array(batches), np.concatenate(arrays)), empty_tally()
    if (broken := sweep(*terms, chains.steps, predicted, filtered, tally, workspace(size))) >= 0:
        raise chains.contradiction(broken)
    scale = sum(np.broadcast_to(part.log_scales, len(part.turns)).sum() for part in parts)
    shape = (*x.shape, size, size + 2)
    return (
        belief_of(filtered.reshape(shape), x.space),
        belief_of(predicted.reshape(shape), x.space),
        log_evidence_of(tally) + scale + _log_constant(chains, pieces),
    )


def filter_states(chains: Chains, space: Discrete) -> Result:
    """The same for a discrete chain."""
    x, pieces = chains.x, list(chains.pieces())
    turns, codes = chains.observed()
    parts = [(space.log_allowed(codes), turns)]
    parts += [(_log_table(piece), piece.turns) for piece in pieces if piece.states]
    starts = np.cumsum([0, *(logs.size for logs, _ in parts)])
    places = [
        start + np.arange(len(own)) * (logs[0].size if len(logs) > 1 else 0)
        for start, (logs, own) in zip(starts, parts, strict=False)
    ]
    turns, at = in_turn([own for _, own in parts], places)
    pool = np.concatenate([logs.ravel() for logs, _ in parts])
    predicted, filtered = np.zeros((2, x.size, space.size))
    link = np.empty(space.size**2)
    evidence, broken = forward(turns, at, pool, chains.steps, predicted, filtered, link)
    if broken >= 0:
        raise chains.contradiction(broken)
    return (
        CategoricalBelief.trusted(filtered, space, logarithmic=True).reshape(x.shape),
        CategoricalBelief.trusted(predicted, space, logarithmic=True).reshape(x.shape),
        evidence + _log_constant(chains, pieces),
    )


def _gaussian_tables(chains: Chains, pieces: list[Piece]) -> Iterator[_Tables]:
    turns, values = chains.observed()
    clamps = GaussianSite.point(values if len(values) else np.zeros((1, values.shape[1])))
    table, scale = table_of(clamps, np.arange(clamps.dimension))
    yield _Tables(table, np.zeros(values.shape)[:, :0], turns, scale)
    for term, states, others, data, turns in pieces:
        assert isinstance(term, Term)
        assert isinstance(term.site, GaussianSite)
        # Gaps are integrated out before the data come in, so that a shared site stays shared.
        seen = ~np.isnan(data[0])
        kept = np.concatenate([term.columns(states), term.columns(others)[seen]])
        table, scale = table_of(term.site, kept)
        yield _Tables(table if table.ndim > 2 else table[None], data[:, seen], turns, scale)


def _log_table(piece: Piece) -> Array:
    """(factors or 1, *states), given the data and summed over their gaps."""
    term, states, others, data, _ = piece
    if isinstance(term, Choice):
        readings = data[:, 0 if states else 1 :]
        branches = [_log_reading(site, readings) for site in term.branches() or ()]
        logs = np.stack(np.broadcast_arrays(*branches), axis=-1).reshape(-1, len(branches))
        term = Term(next(iter(term.on_switch(logs).sites() or ())), term.spaces[:1])
        return _log_table(Piece(term, states, [] if states else [0], data[:, :1], piece.turns))
    if isinstance(term.site, GaussianSite):
        return _log_reading(term.site, data)
    seen = ~np.isnan(data[0, : len(others)])
    known = [c for c, flag in zip(others, seen, strict=True) if flag]
    left = [c for c in range(len(term.spaces)) if c not in known]
    term = term.clamped(known, data[:, ~np.isnan(data[0])] if known else data)
    logs = term.integrated([left.index(c) for c in left if c not in states]).table()
    return logs.mT if states != sorted(states) else logs


def _log_reading(site: GaussianSite, data: Array) -> Array:
    gaps = np.isnan(data[0])
    if any_of(gaps):
        site = without_columns(site, np.flatnonzero(gaps))
    return site.fix(np.arange(site.dimension), data[:, ~gaps]).log_integral()


def _log_constant(chains: Chains, pieces: list[Piece]) -> float:
    """What the factors that never meet the chain add to the evidence."""
    apart = [np.broadcast_to(_log_table(p), len(p.turns)) for p in pieces if not p.states]
    total = float(sum(logs.sum() for logs in apart))
    if total == -np.inf:
        raise chains.contradiction(0)
    return total
