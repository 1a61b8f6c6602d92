"""Gauss–Newton to a mode, on flat or curved spaces, and the Gaussian in the chart there."""
