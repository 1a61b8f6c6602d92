"""Measurements of poses and of the points that they see."""
