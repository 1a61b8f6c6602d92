"""Gaussian processes in time, as chains of states."""
