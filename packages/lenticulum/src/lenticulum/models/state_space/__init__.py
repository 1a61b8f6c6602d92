"""Linear-Gaussian models of series, from matrices or from components that add."""
