"""Factor graphs, schedules and message passing. It knows no concrete factor."""

from mycelium.convergence import Sweep
from mycelium.fusing.fusion import Fused, Fuser, Solution
from mycelium.graphs.graph import FactorGraph
from mycelium.graphs.variables import Variable
from mycelium.inference import infer, misfit, most_probable, propagate
from mycelium.passing.bethe import bethe_free_energy, counting_number
from mycelium.passing.schedules import (
    FloodingSchedule,
    ResidualSchedule,
    Schedule,
    SequentialSchedule,
    TreeSchedule,
)
from mycelium.results.assignment import Assignment
from mycelium.results.posterior import Draws, Posterior

__version__ = "0.1.0"

__all__ = [
    "Assignment",
    "Draws",
    "FactorGraph",
    "FloodingSchedule",
    "Fused",
    "Fuser",
    "Posterior",
    "ResidualSchedule",
    "Schedule",
    "SequentialSchedule",
    "Solution",
    "Sweep",
    "TreeSchedule",
    "Variable",
    "bethe_free_energy",
    "counting_number",
    "infer",
    "misfit",
    "most_probable",
    "propagate",
]
