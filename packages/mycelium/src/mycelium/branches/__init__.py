"""Switches, mixtures and the branches of relations, case by case."""
