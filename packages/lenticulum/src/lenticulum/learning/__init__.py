"""Parameters that maximise the evidence of a graph."""
