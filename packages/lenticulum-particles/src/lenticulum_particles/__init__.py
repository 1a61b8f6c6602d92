"""Resampling, kernel densities, uncertain numbers, and particle filters."""

from lenticulum_particles.arithmetic import Uncertain, uncertain
from lenticulum_particles.filtering import Filtered, Model, ParticleFilter, Proposal, run_filter
from lenticulum_particles.kernel_density import KernelDensity, kde
from lenticulum_particles.resampling import effective_sample_size, resample
from lenticulum_particles.simulator import Simulator
from lenticulum_particles.smoothing import Smoothed, smooth

__version__ = "0.1.0"

__all__ = [
    "Filtered",
    "KernelDensity",
    "Model",
    "ParticleFilter",
    "Proposal",
    "Simulator",
    "Smoothed",
    "Uncertain",
    "effective_sample_size",
    "kde",
    "resample",
    "run_filter",
    "smooth",
    "uncertain",
]
