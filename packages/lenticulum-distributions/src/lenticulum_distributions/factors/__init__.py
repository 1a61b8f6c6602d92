"""Factors that are conjugate to the families."""
