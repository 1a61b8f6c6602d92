"""The routes from a graph to its posterior, and the choice between them."""
