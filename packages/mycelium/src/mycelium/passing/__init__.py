"""Plain message passing on the graph as written."""
