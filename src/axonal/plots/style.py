"""What the figures share."""

from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

BLUE, ORANGE, GREY, INK = "#2563a8", "#d9730d", "#8a8f98", "#22252a"
SIGNED = LinearSegmentedColormap.from_list("signed", [BLUE, "white", ORANGE])
"""Negative numbers are blue, and positive ones orange."""


def given_or_new(axes: Axes | None) -> Axes:
    if axes is not None:
        return axes
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]
