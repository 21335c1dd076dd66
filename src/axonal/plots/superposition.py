"""A Kolmogorov-Arnold network, with a small graph of each function that it has learnt."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from axonal.engine.buffers import Array
from axonal.nn.network import Network
from axonal.nn.splines import KolmogorovArnold
from axonal.plots.style import BLUE, GREY, INK, ORANGE

_WIDTH, _HEIGHT = 0.7, 0.8


def spline_diagram(network: Network, layer: KolmogorovArnold, axes: Axes, most: int) -> Axes:
    """A row for each term q: its ψ of each input, their sum, and its φ. Each has its own scale."""
    weights = network.weights_by_key()
    inner, outer = (
        layer.curves(weights[id(layer), f"{side}_slopes"], weights[id(layer), f"{side}_splines"])
        for side in ("inner", "outer")
    )
    inputs, terms = (min(count, most) for count in inner.shape[1:])
    middle, last = -(terms - 1) / 2, inputs + 0.3
    for term in range(terms):
        for column in range(inputs):
            _small_graph(axes, column, -term, inner[:, column, term, None], BLUE)
            sign = "+" if column < inputs - 1 else "→" if inputs == inner.shape[1] else "… →"
            axes.text(column + 0.5 + 0.15 * (sign != "+"), -term, sign, ha="center", va="center")
        _small_graph(axes, last, -term, outer[:, term], ORANGE)
        axes.text(-0.5, -term, f"$q={term}$", ha="right", va="center", size=9)
        axes.plot([last + _WIDTH / 2, last + 1.2], [-term, middle], color=GREY, lw=0.8)
    for column in range(inputs):
        title = rf"$\psi_{{{column + 1}q}}(x_{{{column + 1}}})$"
        axes.text(column, 0.55, title, ha="center", va="bottom", color=BLUE)
    axes.text(last, 0.55, r"$\varphi_q$", ha="center", va="bottom", color=ORANGE)
    circle = {"boxstyle": "circle", "facecolor": "white", "edgecolor": INK}
    axes.text(last + 1.2, middle, "Σ", ha="center", va="center", bbox=circle)
    axes.text(last + 1.2, middle - 0.07 * terms - 0.2, "output", ha="left", va="top", size=9)
    if terms < inner.shape[2]:
        axes.text(last, 0.3 - terms, "⋮", ha="center", va="center")
    axes.set(xlim=(-1, last + 1.8), ylim=(0.1 - terms, 1.1))
    axes.set_axis_off()
    return axes


def _small_graph(axes: Axes, x: float, y: float, curves: Array, colour: str) -> None:
    corner = x - _WIDTH / 2, y - _HEIGHT / 2
    axes.add_patch(Rectangle(corner, _WIDTH, _HEIGHT, fill=False, edgecolor=GREY, lw=0.6))
    heights = (curves - curves.min()) / (np.ptp(curves) or 1) - 0.5
    across = x + _WIDTH * np.linspace(-0.45, 0.45, len(curves))
    axes.plot(across, y + 0.8 * _HEIGHT * heights, color=colour, lw=1.2)
