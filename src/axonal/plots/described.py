"""The text of the parameters that several figures share.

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

from axonal.docstrings import Entry, complete, entries

_Figure = TypeVar("_Figure", bound=Callable[..., Axes])
_RESULT = {"axes": Entry("matplotlib.axes.Axes", "Those that were drawn on.")}


def described(figure: _Figure) -> _Figure:
    """Completes the docstring of a function that draws."""
    complete(figure, entries(__doc__, "Parameters"), _RESULT)
    return figure
