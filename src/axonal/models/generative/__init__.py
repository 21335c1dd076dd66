"""Boltzmann machines, belief networks and autoencoders."""
