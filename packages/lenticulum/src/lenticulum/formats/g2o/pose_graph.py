"""The graph that a g2o file gives."""

from __future__ import annotations

from lenticulum.formats.g2o.records import Records
from lenticulum_core.arrays import Integers
from mycelium import FactorGraph


class PoseGraph(FactorGraph):
    """The arrays "pose" and, if there are any, "landmark"; their vertex ids are ``ids[name]``."""

    def __init__(self) -> None:
        super().__init__()
        self.ids: dict[str, Integers] = {}
        # Factors keep neither the file's digits nor its sensors' offsets, so writing needs these.
        self.edges: dict[int, Records] = {}  # by the number of their factor
        self.offsets: Records | None = None
