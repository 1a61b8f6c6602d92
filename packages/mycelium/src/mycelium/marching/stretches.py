"""A long chain is marched in stretches, side by side, each after a run-up that lets it lock on.

A stretch must then agree with the one before, up to whole turns of an angle, which are added to
it. One that does not is marched again from where that one ended. Neighbours use different lanes.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from lenticulum_core import Space
from lenticulum_core.arrays import Array, Integers, Mask, any_of, diagonal
from lenticulum_core.spaces import is_continuous
from mycelium.graphs.model import Model
from mycelium.graphs.variables import as_array
from mycelium.marching.filtering import Marcher, Move
from mycelium.marching.turns import Turns, turns_of
from mycelium.starting import Guess

_LENGTH, _RUN_UP = 96, 32  # links
_AGREEMENT = 2.0  # deviations
_WIDER = 10.0  # than the variance seen in the first stretch
_TURN = 2 * np.pi


def march(model: Model) -> list[Guess]:
    """A guess for every continuous element."""
    turns = turns_of(model)
    count = max((int(own.max()) for own in turns.turns), default=0) // (3 * _LENGTH) + 1
    means = (
        _Stretches(model, turns, count).marched()
        if count > 4 and _single_file(model, turns)
        else None
    )
    if means is None:
        marcher = Marcher(model, 1)
        pairs = zip(turns.plates, turns.turns, strict=True)
        places = [(plate, own, np.flatnonzero(own >= 0)) for plate, own in pairs]
        marcher.run([Move(plate, at, own[at], 0 * at) for plate, own, at in places])
        means = {space: own[0] for space, own in marcher.means.items()}
    return [Guess(space, np.arange(len(own)), own, None) for space, own in means.items()]


def _single_file(model: Model, turns: Turns) -> bool:
    """Whether each variable has one element at most at each depth."""
    for space, population in model.populations.items():
        for declaration in population.declarations:
            own = turns.depths[space][declaration.ids.start : declaration.ids.stop]
            own = own[np.isfinite(own)] if is_continuous(space) else own[:0]
            if len(np.unique(own)) < len(own):
                return False
    return True


class _Stretches:
    def __init__(self, model: Model, turns: Turns, count: int) -> None:
        self._model, self._turns, self._count = model, turns, count
        self._marcher = Marcher(model, 2)
        self._restarted = np.zeros(count, dtype=bool)
        self._blank = Marcher(model, 1)
        self._depths = {
            space: np.nan_to_num(turns.depths[space], nan=-1, posinf=-1).astype(int)
            for space in self._marcher.means
        }

    def marched(self) -> dict[Space, Array] | None:
        """None if the chain does not forget its start, so that stretches cannot lock on."""
        later = np.arange(self._count) > 0
        self._marcher.run(self._moves(~later, 0))
        self._seed_run_ups()
        self._marcher.run(self._moves(later, 0) + self._moves(later, 1))
        for _ in range(self._count // 4):
            means, astray = self._stitched()
            if not any_of(astray):
                return means
            if astray.mean() > 0.75:
                break
            first = astray.argmax()  # all before it are right, which ensures progress
            astray &= self._outdone()
            astray[first] = True
            self._restart(astray)
            self._marcher.run(self._moves(astray, 0))
        return None

    def _seed_run_ups(self) -> None:
        """Each starts as a variable typically was in the first stretch. From flat, few lock on."""
        for space, depths in self._depths.items():
            means, covs = self._marcher.means[space], self._marcher.covs[space]
            for ids in self._variables(space):
                first = ids[(depths[ids] >= _RUN_UP) & (depths[ids] < _LENGTH)]
                starts = ids[(depths[ids] + _RUN_UP) % _LENGTH == 0]
                if len(first):
                    weights = np.full(len(first), 1 / len(first))
                    mean, cov = space.pooled(weights, means[0, first], covs[0, first])
                    at = (depths[starts] // _LENGTH + 1) % 2, starts
                    means[at], covs[at] = mean, np.diag(_WIDER * diagonal(cov))

    def _outdone(self) -> Mask:
        """The stretches whose run-up ends by fitting worse than the stretch before does there."""
        excess = np.zeros(self._count + 1)
        for space, depths in self._depths.items():
            ids = np.flatnonzero((depths >= 0) & (depths % _LENGTH >= _LENGTH - _RUN_UP // 2))
            before, surprises = depths[ids] // _LENGTH, self._marcher.surprises[space]
            np.add.at(
                excess, before + 1, surprises[1 - before % 2, ids] - surprises[before % 2, ids]
            )
        return (excess[:-1] > 0) | self._restarted

    def _variables(self, space: Space) -> Iterator[Integers]:
        """Each one's elements that are marched."""
        for declaration in self._model.populations[space].declarations:
            ids = as_array(declaration.ids)
            yield ids[self._depths[space][ids] >= 0]

    def _moves(self, which: Mask, ahead: int) -> list[Move]:
        """The factors of some stretches or, ``ahead`` by 1, of their run-ups."""
        moves = []
        for plate, own in zip(self._turns.plates, self._turns.turns, strict=True):
            stretch = own // (3 * _LENGTH) + ahead
            turns = own - 3 * (stretch * _LENGTH - _RUN_UP)
            chosen = (own >= 0) & (turns > 0) & np.append(which, False)[stretch]
            at = np.flatnonzero(chosen)
            moves.append(Move(plate, at, turns[at], stretch[at] % 2))
        return moves

    def _restart(self, which: Mask) -> None:
        """Clear some stretches, and give each the end of the one before."""
        self._restarted |= which
        for space, depths in self._depths.items():
            stretch = (depths + 1) // _LENGTH
            seam = np.flatnonzero(((depths + 1) % _LENGTH == 0) & np.append(which, False)[stretch])
            own = np.flatnonzero((depths >= 0) & which[depths // _LENGTH])
            self._marcher.surprises[space][depths[own] // _LENGTH % 2, own] = 0.0
            for ours, blank in [
                (self._marcher.means, self._blank.means),
                (self._marcher.covs, self._blank.covs),
            ]:
                ends = ours[space][1 - stretch[seam] % 2, seam]
                ours[space][depths[own] // _LENGTH % 2, own] = blank[space][0, own]
                ours[space][stretch[seam] % 2, seam] = ends

    def _stitched(self) -> tuple[dict[Space, Array], Mask]:
        """The means with whole turns added, and the stretches that disagree even so."""
        stitched, astray = {}, np.zeros(self._count + 1, dtype=bool)
        for space, depths in self._depths.items():
            means, covs = self._marcher.means[space], self._marcher.covs[space]
            stretches, each = np.maximum(depths, 0) // _LENGTH, np.arange(len(depths))
            stitched[space] = whole = means[stretches % 2, each]
            for ids in self._variables(space):
                seams = ids[((depths[ids] + 1) % _LENGTH == 0) & (stretches[ids] + 1 < self._count)]
                later, lane = stretches[seams] + 1, stretches[seams] % 2
                gaps = space.local(means[1 - lane, seams], means[lane, seams])
                slack = _AGREEMENT * np.sqrt(np.abs(diagonal(covs[lane, seams])))
                turns = (
                    np.round(gaps / _TURN) * _TURN * ((np.abs(gaps) > slack) & (not space.curved))
                )
                astray[later] |= (np.abs(gaps - turns) > slack).any(axis=-1)
                if any_of(turns):
                    shifts = np.zeros((self._count, space.dimension))
                    shifts[later] = turns
                    whole[ids] += shifts.cumsum(axis=0)[stretches[ids]]
        return stitched, astray[:-1]
