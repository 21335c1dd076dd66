"""Activations, losses, update rules and schedules, as plain NumPy beside their derivatives."""
