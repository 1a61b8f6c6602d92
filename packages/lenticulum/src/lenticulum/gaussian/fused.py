"""All the Gaussian sites of a model as one factor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

from lenticulum.gaussian.budget import default_memory
from lenticulum.gaussian.factorization import Factorization
from lenticulum.gaussian.ordering import LastOrder
from lenticulum.gaussian.pooling import Pool
from lenticulum.gaussian.problem import Problem
from lenticulum.gaussian.routing import Router
from lenticulum.gaussian.safeguards import analyse
from lenticulum.gaussian.solution import GaussianSolution
from lenticulum.gaussian.unknowns import Unknowns
from lenticulum_core import GaussianSite, Reads, Real, Site, Space
from lenticulum_core.arrays import Array
from mycelium.graphs.model import Group, Model


class FusedGaussians:
    """Does the symbolic work once, and factorises again whenever the sites change."""

    def __init__(
        self,
        model: Model,
        groups: Sequence[Group],
        sites: Sequence[Site],
        max_memory: float | None,
        *,
        drop_gaps: bool = True,
        all_joints: bool = False,
        last_order: LastOrder | None = None,
    ) -> None:
        """``all_joints`` gives each group its joint belief, not only those that read one."""
        self._model, self._groups = model, list(groups)
        self._given: list[tuple[Site, GaussianSite]] = []
        self._max_memory = default_memory() if max_memory is None else max_memory
        checked = self._checked(sites)
        self._given = list(zip(sites, checked, strict=True))
        self._pool = Pool(model, groups)
        groups, checked = self._pool.groups, self._pool.sites(checked, None)
        asking = [g.plate is None or g.plate.factor.reads is not Reads.NOTHING for g in groups]
        fixed = [
            None if ask or not drop_gaps else s for ask, s in zip(asking, checked, strict=True)
        ]
        unknowns = Unknowns(model, groups, fixed)
        self._clamps = [site for _, site in unknowns.clamps]
        problem = Problem(
            unknowns,
            [*groups, *(group for group, _ in unknowns.clamps)],
            [i for i, live in enumerate(asking) if (live or all_joints) and len(groups[i].ids) > 1],
        )
        self._analysis = analyse(problem, [*checked, *self._clamps], self._max_memory, last_order)
        self._router = Router(self._analysis)
        self._adapts, self._iterates = any(asking), problem.iterated
        self._origin: Array | None = None

    def solve(self, sites: Sequence[Site], iterated: bool = False) -> GaussianSolution:
        """The posterior under these sites. Each solve starts from the mean of the one before.

        ``iterated`` says that the sites come from an iteration, so variances good to 4e-7 suffice.
        """
        checked, origin, unknowns = (
            self._checked(sites),
            self._origin,
            self._analysis.problem.unknowns,
        )
        near = unknowns.of(Real(), origin) if self._pool and origin is not None else None
        packed = [*self._pool.sites(checked, near), *self._clamps]
        self._analysis.problem.iterated = iterated or self._iterates
        outcome = self._router.solve(packed, origin)
        resolve = partial(_resolve, self._model, self._groups, list(sites), self._max_memory)
        solution = GaussianSolution(outcome, resolve, self._pool, checked)
        if self._adapts:
            self._origin = solution.point
        return solution

    def step(
        self, sites: Sequence[Site], *, refactor: bool = True
    ) -> tuple[Mapping[Space, Array], float]:
        """The unchecked minimiser x of the sites' weighted squares, and xᵀΛx.

        Free directions stay at 0. Without ``refactor``, Λ may be that of an earlier step.
        """
        unknowns = self._analysis.problem.unknowns
        packed = [*self._pool.sites(self._checked(sites), None), *self._clamps]
        point, length = self._router.step(packed, refactor)
        return {space: unknowns.of(space, point) for space in unknowns.spans}, length

    def unchecked_log_partition(self, sites: Sequence[Site]) -> float | None:
        """From the way up alone, with no marginals to vouch for it; None if that has doubts."""
        if self._adapts:
            return None
        factors = Factorization(self._analysis, [*self._checked(sites), *self._clamps])
        doubts = factors.indefinite or factors.far_from_origin or factors.free_count
        plain = factors.in_range and not (doubts or len(factors.leftovers))
        return factors.log_partition if plain else None

    def _checked(self, sites: Sequence[Site]) -> list[GaussianSite]:
        """Kernels trust their arguments, and anyone's factor may have made these."""
        checked = []
        for index, (group, site) in enumerate(zip(self._groups, sites, strict=True)):
            if self._given and site is self._given[index][0]:
                checked.append(self._given[index][1])
                continue
            width = sum(space.dimension for space in group.spaces)
            if not (
                isinstance(site, GaussianSite)
                and site.dimension == width
                and site.rows.shape[-2:-1] == site.targets.shape[-1:] == site.variances.shape[-1:]
                and site.batch_shape in ((), (1,), (group.size,))
            ):
                name = group.plate.factor.name if group.plate else "a factor"
                raise ValueError(
                    f"{name} must give a GaussianSite on {width} coordinates, with batch shape "
                    f"() or ({group.size},), for its channels in {group.spaces}"
                )
            checked.append(site.flatten((group.size,)) if site.batch_shape else site)
        return checked


def _resolve(
    model: Model, groups: list[Group], sites: list[Site], max_memory: float, question: Group | None
) -> GaussianSolution:
    if question is not None:
        width = sum(space.dimension for space in question.spaces)
        groups, sites = [*groups, question], [*sites, GaussianSite.flat(width)]
    # A gap that the question meets has two sites, and so is kept.
    fused = FusedGaussians(model, groups, sites, max_memory, drop_gaps=question is not None)
    return fused.solve(sites)
