"""The kinds of line: a tag, some ids, a value and the upper triangle of an information matrix."""

from __future__ import annotations

from typing import NamedTuple

from lenticulum.factors.poses.measurement import Measurement
from lenticulum.factors.poses.pose_prior import PosePrior
from lenticulum.factors.poses.relative_pose import RelativePose
from lenticulum.factors.poses.sightings import Bearing, RelativePosition
from lenticulum_core import SE2, SE3, Angle, Real, Space
from lenticulum_core.manifolds.spaces import Motions

POSES: dict[int, Motions] = {2: SE2(), 3: SE3()}


class Tag(NamedTuple):
    """The layout of one kind of line."""

    name: str
    axes: int
    ends: tuple[Space, ...]  # of the vertices that it names
    space: Space  # of its value
    factor: type[Measurement] | None = None
    mounted: bool = False  # whether the id of a sensor's offset follows those of the vertices

    @property
    def id_count(self) -> int:
        return len(self.ends) + self.mounted

    @property
    def number_count(self) -> int:
        size = self.space.dimension if self.factor else 0
        return self.space.width + size * (size + 1) // 2


OFFSET = Tag("PARAMS_SE3OFFSET", 3, (), SE3(), mounted=True)
VERTICES = (
    Tag("VERTEX_SE2", 2, (SE2(),), SE2()),
    Tag("VERTEX_XY", 2, (Real(2),), Real(2)),
    Tag("VERTEX_SE3:QUAT", 3, (SE3(),), SE3()),
    Tag("VERTEX_TRACKXYZ", 3, (Real(3),), Real(3)),
)
EDGES = (
    Tag("EDGE_SE2", 2, (SE2(), SE2()), SE2(), RelativePose),
    Tag("EDGE_SE2_XY", 2, (SE2(), Real(2)), Real(2), RelativePosition),
    Tag("EDGE_BEARING_SE2_XY", 2, (SE2(), Real(2)), Angle(), Bearing),
    Tag("EDGE_PRIOR_SE2", 2, (SE2(),), SE2(), PosePrior),
    Tag("EDGE_SE3:QUAT", 3, (SE3(), SE3()), SE3(), RelativePose),
    Tag("EDGE_SE3_TRACKXYZ", 3, (SE3(), Real(3)), Real(3), RelativePosition, mounted=True),
    Tag("EDGE_SE3_PRIOR", 3, (SE3(),), SE3(), PosePrior, mounted=True),
)
FIX = Tag("FIX", 0, (), Real())  # any number of ids, and nothing else
TAGS = {tag.name: tag for tag in (*VERTICES, *EDGES, OFFSET, FIX)}


def array_name(space: Space) -> str:
    """The array that holds a file's vertices in a space."""
    return "pose" if space.curved else "landmark"
