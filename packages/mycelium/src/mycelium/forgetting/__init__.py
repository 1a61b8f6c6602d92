"""Marginalising elements out of a graph, into factors on their neighbours."""
