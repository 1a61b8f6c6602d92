"""Compiled rules of the pose factors."""
