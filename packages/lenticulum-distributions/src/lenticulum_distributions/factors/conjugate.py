"""What the conjugate factors share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from lenticulum_core import Belief, DiracBelief, Discrete, Factor, Reads, Real, Site, Space
from lenticulum_core.arrays import Array, join
from lenticulum_core.site_factor import SiteFactor


class Conjugate(Factor):
    """A factor whose logarithm is linear in the statistics of each group.

    Its site on one group is exp E[log factor] over the others, constants included. Where the others
    are all data, that is the factor itself, and inference is exact.
    """

    reads = Reads.POSTERIORS
    predicting = False  # whether nothing else meets the output, which then tells nothing

    def site(self, group: int, beliefs: Sequence[Belief]) -> Site:
        """It does not read the belief about ``group`` itself."""
        raise NotImplementedError

    def flat_sites(self) -> Sequence[Site]:
        """Those to start from."""
        raise NotImplementedError

    def prediction(self, beliefs: Sequence[Belief]) -> Sequence[Site]:
        """The sites that give the output its predictive belief, and leave the rest alone."""
        raise NotImplementedError

    def sites(self, beliefs: Sequence[Belief] | None = None) -> Sequence[Site]:
        if beliefs is None:
            return self.flat_sites()
        if self.predicting:
            return self.prediction(beliefs)
        return [self.site(group, beliefs) for group in range(len(self.groups))]

    def free_energy(self, beliefs: Sequence[Belief]) -> Array:
        if self.predicting:  # its sites integrate to 1, so they are to count as they are
            pairs = zip(beliefs, self.prediction(beliefs), strict=True)
            return -np.asarray(sum(belief.expected_log(site) for belief, site in pairs))
        return -beliefs[0].expected_log(self.site(0, beliefs))

    def given(self, data: Mapping[str, Array]) -> tuple[Factor, Sequence[str]] | None:
        open_groups = [index for index, names in enumerate(self.groups) if set(names) - set(data)]
        if len(open_groups) > 1:
            return None
        group, beliefs = open_groups[0] if open_groups else 0, []
        for names in self.groups:
            spaces = self.spaces_of(names)
            space = spaces[0] if len(names) == 1 else Real(sum(s.dimension for s in spaces))
            points = join(
                [
                    data.get(name, np.zeros(s.dimension))
                    for name, s in zip(names, spaces, strict=True)
                ],
                1,
            )
            if len(names) > 1 and isinstance(spaces[0], Discrete):
                space = Discrete.product(spaces)  # type: ignore[arg-type]
                points = (
                    np.ravel_multi_index(tuple(points.astype(int).T), space.shape)[..., None] * 1.0
                )
            beliefs.append(DiracBelief.at(points, space))
        names = self.groups[group]
        return SiteFactor(self.site(group, beliefs), self.spaces_of(names), self.name), names

    def as_leaf(self) -> Self:
        return self.replace(predicting=True)

    def spaces_of(self, names: Sequence[str]) -> tuple[Space, ...]:
        """Those of some channels."""
        return tuple(self.spaces[self.channels.index(name)] for name in names)
