"""A factor that is nothing but a site."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

from lenticulum_core.beliefs.base import Belief
from lenticulum_core.factor import Factor
from lenticulum_core.sites.base import Site
from lenticulum_core.spaces import Space


class SiteFactor(Factor):
    """A bound factor, under the ``name`` of the one that it is a part or a case of."""

    event_ndims: ClassVar[Mapping[str, int]] = {"site": 0}

    def __init__(self, site: Site, spaces: tuple[Space, ...], name: str) -> None:
        self.site, self.spaces, self._name = site, spaces, name
        self.channels = tuple(map(str, range(len(spaces))))

    @property
    def name(self) -> str:
        return self._name

    def sites(self, beliefs: Sequence[Belief] | None = None) -> Sequence[Site]:
        return [self.site]
