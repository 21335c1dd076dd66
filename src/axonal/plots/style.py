"""What the figures share: their colours, their axes, and the text of these parameters.

Parameters
----------
axes : matplotlib.axes.Axes, optional
    Where to draw. By default it is a new figure.
shape : tuple of int, optional
    The height and width of one picture. By default they are as square as can be.
most : int
    How many to draw at most.
layer : int
    The number of the convolution, from 0.
image : array-like
    One image, like those of training.
box : array-like of shape (inputs, 2)
    The lowest and the highest value to draw for each input.
"""

from collections.abc import Callable
from typing import TypeVar

from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from axonal.docstrings import Entry, complete, entries

BLUE, ORANGE, GREY, INK = "#2563a8", "#d9730d", "#8a8f98", "#22252a"
SIGNED = LinearSegmentedColormap.from_list("signed", [BLUE, "white", ORANGE])
"""Negative numbers are blue, and positive ones orange."""

_Figure = TypeVar("_Figure", bound=Callable[..., Axes])
_RESULT = {"axes": Entry("matplotlib.axes.Axes", "Those that were drawn on.")}


def described(figure: _Figure) -> _Figure:
    """Completes the docstring of a function that draws."""
    complete(figure, entries(__doc__, "Parameters"), _RESULT)
    return figure


def given_or_new(axes: Axes | None) -> Axes:
    if axes is not None:
        return axes
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]
