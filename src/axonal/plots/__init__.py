"""Figures. Each function draws on the Matplotlib axes that it is given, and returns them."""
