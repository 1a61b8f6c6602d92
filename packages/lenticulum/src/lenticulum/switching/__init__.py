"""A chain whose dynamics switch: one Gaussian for each regime at each step."""
