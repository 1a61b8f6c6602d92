"""What `infer` was asked, as every route receives it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lenticulum_core.arrays import Seed
from mycelium.convergence import Progress
from mycelium.fusing.fusion import Fuser, Fusion
from mycelium.graphs.graph import FactorGraph
from mycelium.graphs.model import Model
from mycelium.passing.schedules import Schedule
from mycelium.results.posterior import Answers, Posterior
from mycelium.starting import Guesses


class Request(NamedTuple):
    """A graph, frozen, and how the caller wants it solved."""

    graph: FactorGraph
    model: Model
    progress: Progress
    schedule: Schedule | None = None
    exact: bool = False
    rng: Seed = 0
    fusers: Sequence[Fuser] = ()
    power: float = 1.0
    start: Posterior | None = None
    guesses: Guesses = ()
    max_components: int | None = None
    summing: Sequence[Fuser] = ()  # given only if ``fusers`` maximise

    def seed(self) -> int:
        return int(np.random.default_rng(self.rng).integers(2**63))

    def finished(self, answers: Answers, method: str) -> Posterior:
        """The result of an elimination, with how its run went."""
        factors = [
            plate.factor
            for plate in (answers.model if isinstance(answers, Fusion) else self.model).plates
        ]
        return Posterior(
            self.graph,
            answers,
            method=method,
            exact=all(factor.exact for factor in factors),
            converged=self.progress.converged,
            sweeps=len(self.progress.steps),
            history=self.progress.history,
        )
