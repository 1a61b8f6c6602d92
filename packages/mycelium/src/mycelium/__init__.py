"""Factor graphs, schedules and message passing. It knows no concrete factor."""

from mycelium.assignment import Assignment
from mycelium.bethe import bethe_free_energy, counting_number
from mycelium.convergence import Sweep
from mycelium.fusion import Fused, Fuser, Solution
from mycelium.graph import FactorGraph
from mycelium.inference import infer, misfit, most_probable, propagate
from mycelium.posterior import Draws, Posterior
from mycelium.schedules import (
    FloodingSchedule,
    ResidualSchedule,
    Schedule,
    SequentialSchedule,
    TreeSchedule,
)
from mycelium.variables import Variable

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
