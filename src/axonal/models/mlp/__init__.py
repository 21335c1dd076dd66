"""Multilayer perceptrons, and networks of any layers."""
