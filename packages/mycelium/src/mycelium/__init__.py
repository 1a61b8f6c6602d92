"""Factor graphs, schedules and message passing. It knows no concrete factor."""

from mycelium.bethe import bethe_free_energy, counting_number
from mycelium.fusion import Fused, Fuser, Solution
from mycelium.graph import FactorGraph
from mycelium.inference import infer, propagate
from mycelium.posterior import Draws, Posterior
from mycelium.schedules import FloodingSchedule, Schedule, SequentialSchedule, TreeSchedule
from mycelium.variables import Variable

__version__ = "0.1.0"

__all__ = [
    "Draws",
    "FactorGraph",
    "FloodingSchedule",
    "Fused",
    "Fuser",
    "Posterior",
    "Schedule",
    "SequentialSchedule",
    "Solution",
    "TreeSchedule",
    "Variable",
    "bethe_free_energy",
    "counting_number",
    "infer",
    "propagate",
]
