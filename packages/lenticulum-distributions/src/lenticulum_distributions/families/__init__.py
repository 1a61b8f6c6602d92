"""Each family with its space. All that they have in common is in ``exponential``."""
