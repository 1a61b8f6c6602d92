"""Two factors that answer by Laplace's approximation, and need only lenticulum-core."""

from implicit_factors.energy import Energy
from implicit_factors.equilibrium import Equilibrium

__all__ = ["Energy", "Equilibrium"]
