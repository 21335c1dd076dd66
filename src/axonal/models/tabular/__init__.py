"""Ensembles for tables."""
