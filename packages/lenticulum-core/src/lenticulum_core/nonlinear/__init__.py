"""Factors that are linear only locally."""
