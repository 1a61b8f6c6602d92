"""The points that a descent starts from, and others to try if it ends in a wrong valley."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from lenticulum_core import Real
from lenticulum_core.arrays import any_of
from lenticulum_core.manifolds.spaces import Motions
from lenticulum_core.nonlinear.search import start_pattern
from mycelium.descent.placing import askew, floating, rotations_first
from mycelium.descent.points import completed, given_points
from mycelium.descent.terrain import Points, Survey, Term, survey
from mycelium.fusing.fusion import Fuser
from mycelium.graphs.model import Model

_PLACEMENTS = 32


def first_starts(
    model: Model, terms: list[Term], given: Points, fuser: Fuser, settled: bool
) -> list[Survey]:
    """The given points if they look sound. Else our own, and the given too if they are lower."""
    whole = not any(np.isnan(own).any() for space, own in given.items() if space.curved)
    theirs = survey(terms, completed(model, given)) if whole else None
    if theirs is not None and (settled or not askew(terms, theirs.points)):
        return [theirs]
    data = given_points(model, ())
    placed = rotations_first(
        model, terms, {**data, **{s: p for s, p in given.items() if s.curved}}, fuser
    )
    ours = survey(terms, completed(model, placed))
    return [ours] if theirs is None or ours.cost <= theirs.cost else [ours, theirs]


def has_other_ties(terms: Sequence[Term]) -> bool:
    """Whether some factor on a rotation is not a plain motion, and so had no say in the start."""
    factors = (term.options[0].as_linearised() for term in terms)
    return any(f is not None and f.domain.curved and f.motion() is None for f in factors)


def other_starts(
    model: Model, terms: Sequence[Term], first: Points, best: Points
) -> Iterator[Points]:
    """A march, which hears every factor; then each part that no prior holds, moved rigidly."""
    data = given_points(model, ())
    yield completed(model, data)
    loose = {s: floating(model, terms, s, first) for s in first if isinstance(s, Motions)}
    if not any(any_of(own) for own in loose.values()):
        return
    for index in range(_PLACEMENTS):
        moved = dict(first)
        for space, mask in loose.items():
            step = start_pattern(_PLACEMENTS, space.dimension)[index]
            step[space.shifts :] *= np.pi / max(float(np.linalg.norm(step[space.shifts :])), 1.0)
            motion = space.retract(space.identity(), step * (np.arange(len(step)) >= space.shifts))
            own = space.pack(space.compose(space.unpack(motion), space.unpack(first[space])))
            if space.shifts and any_of(mask):
                # Among the known points, as of beacons or readings, or else where it last was.
                known = data.get(Real(space.shifts), np.zeros((0, space.shifts)))
                known = known[~np.isnan(known).any(axis=1)]
                known = known if len(known) else best[space][mask, : space.shifts]
                centre = known.mean(axis=0) + 2 * known.std(axis=0) * step[: space.shifts]
                own[:, : space.shifts] += centre - own[mask, : space.shifts].mean(axis=0)
            moved[space] = np.where(mask[:, None], own, first[space])
        yield moved
