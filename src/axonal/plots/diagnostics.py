"""Figures that show how far to trust a model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import ScalarFormatter
from scipy.special import betaincinv
from scipy.stats import rankdata

from axonal.engine.buffers import Array
from axonal.plots.style import BLUE, GREY, INK, ORANGE

_MOST_POINTS = 2000
_MOST_CLASSES = 15
_MOST_BARS = 15
_LABEL_LENGTH = 24
_BINS, _ROWS_PER_BIN = 10, 20


def label(name: object, length: int = _LABEL_LENGTH) -> str:
    """A long name loses its middle, since names that start alike often differ at the end."""
    text = "".join(c if c.isprintable() else " " for c in str(name))
    tail = length // 3
    return text if len(text) <= length else f"{text[: length - tail - 1]}…{text[-tail:]}"


def space_ticks(axes: Axes, is_time: bool = False) -> Axes:
    """Puts few enough ticks on the x axis that long numbers and dates stay apart."""
    if is_time:
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        axes.locator_params("x", nbins=4)
    # In full, large numbers are easier to read than beside a factor in the corner.
    for axis in (axes.xaxis, axes.yaxis):
        is_plain = isinstance(axis.get_major_formatter(), ScalarFormatter)
        if is_plain and 1e4 <= np.abs(axis.get_view_interval()).max() < 1e8:
            axis.set_major_formatter("{x:,.10g}")
    return axes


def equal_bins(values: Array) -> Array:
    """Each value's bin, from 0, or -1 for NaN. Bins are of equal count, as far as ties allow."""
    bins, present = np.full(len(values), -1), ~np.isnan(values)
    count = min(_BINS, max(2, present.sum() // _ROWS_PER_BIN))
    ranks = rankdata(values[present], "min") - 1
    bins[present] = np.unique(ranks * count // max(1, len(ranks)), return_inverse=True)[1]
    return bins


def confusion(
    axes: Axes, actual: Array, predicted: Array, classes: Sequence[object], weights: Array
) -> Axes:
    """`actual` and `predicted` are places in `classes`. Rare classes, and -1, are shown as one.

    With unequal weights, a cell holds its share of all the weight, and not its count.
    """
    shown = np.sort(
        np.argsort(-np.bincount(actual[actual >= 0], minlength=len(classes)))[:_MOST_CLASSES]
    )
    places = np.full(len(classes) + 1, len(shown))
    places[shown] = np.arange(len(shown))
    names = [label(classes[index], 18) for index in shown]
    if len(shown) < len(classes) or actual.min() < 0:
        names.append("(other)")
    totals, is_weighted = np.zeros((len(names), len(names))), bool(np.ptp(weights))
    np.add.at(totals, (places[actual], places[predicted]), weights / weights.mean())
    sums = totals.sum(axis=1, keepdims=True)
    shares = totals / np.where(sums, sums, 1)
    axes.pcolormesh(
        np.arange(len(names)), np.arange(len(names)), shares, cmap="Blues", vmin=0, vmax=1
    )
    for (row, column), total in np.ndenumerate(totals):
        if total:
            text = f"{total / len(actual):.1%}" if is_weighted else f"{total:.0f}"
            colour = "white" if shares[row, column] > 0.6 else "black"
            size = min(10, 80 / len(names))
            axes.text(column, row, text, ha="center", va="center", color=colour, size=size)
    turned: dict[str, Any] = (
        {"rotation": 45, "ha": "right"} if len(names) * max(map(len, names)) > 30 else {}
    )
    axes.set_xticks(range(len(names)), names, parse_math=False, **turned)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.invert_yaxis()
    title = "Confusion matrix, by weight" if is_weighted else "Confusion matrix"
    axes.set(title=title, xlabel="predicted", ylabel="actual")
    return axes


def binned_shares(bins: Array, happened: Array, weights: Array) -> tuple[Array, Array, Array]:
    """In each bin, the weighted share of the rows in which it happened, and its 95% interval."""
    totals = np.bincount(bins, weights)
    shares = np.bincount(bins, weights * happened) / totals
    # Unequal weights make a bin worth fewer rows, most of all where they go with the outcome.
    counts = totals**2 / np.bincount(bins, weights**2)
    variances = np.bincount(bins, (weights * (happened - shares[bins])) ** 2) / totals**2
    with np.errstate(divide="ignore", invalid="ignore"):
        counts = np.fmin(counts, shares * (1 - shares) / variances)
    # Jeffreys' interval, which stays wide where nothing happened.
    low, high = betaincinv(shares * counts + 0.5, (1 - shares) * counts + 0.5, [[0.025], [0.975]])
    return shares, np.minimum(low, shares), np.maximum(high, shares)


def _binned_means(bins: Array, values: Array, weights: Array) -> Array:
    return np.bincount(bins, weights * values) / np.bincount(bins, weights)


def calibration(axes: Axes, probabilities: Array, happened: Array, weights: Array) -> Axes:
    """How often a class was right, in bins of equal count by the probability that it was given."""
    bins = equal_bins(probabilities)
    said = _binned_means(bins, probabilities, weights)
    seen, low, high = binned_shares(bins, happened, weights)
    ends = [min(said.min(), low.min()), max(said.max(), high.max())]
    axes.plot(ends, ends, color=GREY, lw=1, ls="--")
    axes.errorbar(said, seen, [seen - low, high - seen], fmt="o", color=BLUE, lw=1)
    axes.set(
        title="Calibration, in bins of equal count",
        xlabel="probability given",
        ylabel="share that came true",
    )
    return space_ticks(axes)


def intervals(
    axes: Axes, predicted: Array, actual: Array, weights: Array, bounds: Array, coverage: float
) -> Axes:
    """The share of the targets within their `bounds`, and the width, by the prediction's size."""
    bins, (lower, upper) = equal_bins(predicted), bounds.T
    sizes, widths = (_binned_means(bins, each, weights) for each in (predicted, upper - lower))
    held, low, high = binned_shares(bins, (lower <= actual) & (actual <= upper), weights)
    axes.axhline(coverage, color=GREY, lw=1, ls="--")
    axes.errorbar(sizes, held, [held - low, high - held], fmt="o", color=BLUE, lw=1)
    axes.set(title=f"The {coverage:.0%} interval", xlabel="predicted", ylim=(0, 1.02))
    axes.set_ylabel("share of targets inside", color=BLUE)
    right = axes.twinx()
    right.plot(sizes, widths, ".-", color=ORANGE)
    right.set_ylim(0, 1.6 * widths.max() or 1)
    right.set_ylabel("mean width", color=ORANGE)
    space_ticks(right)
    return space_ticks(axes)


def precision_recall(
    axes: Axes, precisions: Array, recalls: Array, share: float, used: tuple[float, float] | None
) -> Axes:
    """`share` is that of the positive class, and `used` the recall and precision of the model."""
    rising = np.diff(recalls, prepend=0) > 0
    shown = slice(None, None, 1 + rising.sum() // _MOST_POINTS)
    x, y = recalls[rising][shown], precisions[rising][shown]
    axes.step(np.r_[0, x], np.r_[y[0], y], color=BLUE)
    axes.axhline(share, color=GREY, lw=1, ls="--", label="guessing")
    if used:
        axes.plot(*used, "o", color=ORANGE, label="at the threshold")
    axes.set(title="Precision and recall", xlabel="recall", ylabel="precision", ylim=(-0.02, 1.02))
    axes.legend(edgecolor="none")
    return axes


def error_over_time(
    axes: Axes, times: Array, losses: Mapping[str, Sequence[float]], column: str, loss: str
) -> Axes:
    """`losses` has those of the "model", of the "guess" and perhaps of a "linear" model."""
    axes.plot(times, losses["model"], ".-", color=BLUE, label="model")
    if "linear" in losses:
        axes.plot(times, losses["linear"], color=ORANGE, lw=1, label="linear model")
    axes.plot(times, losses["guess"], color=GREY, lw=1, ls="--", label="guessing")
    axes.set(title="Error over time", ylabel=loss)
    if 0 < 10 * min(losses["model"]) < np.median(losses["guess"]):
        axes.set_yscale("log")
    else:
        axes.set_ylim(bottom=0)
    axes.set_xlabel(label(column), parse_math=False)
    axes.legend(edgecolor="none")
    return space_ticks(axes, times.dtype.kind == "M")


def residuals(axes: Axes, predicted: Array, actual: Array, weights: Array) -> Axes:
    """A point's area is in proportion to its row's weight, up to a limit."""
    shown = slice(None, None, 1 + len(actual) // _MOST_POINTS)
    areas = 8 * (weights[shown] / weights.mean()).clip(max=25)
    axes.axhline(0, color=GREY, lw=1, ls="--")
    axes.scatter(
        predicted[shown], (actual - predicted)[shown], s=areas, alpha=0.4, color=BLUE, lw=0
    )
    axes.set(title="Residuals", xlabel="predicted", ylabel="actual minus predicted")
    return space_ticks(axes)


def importances(axes: Axes, rises: Mapping[str, tuple[float, float]], loss: str) -> Axes:
    """`rises` has each column's rise in the loss, and its margin."""
    names = sorted(rises, key=rises.__getitem__)[-_MOST_BARS:]
    amounts, margins = np.array([rises[name] for name in names]).T
    axes.barh(range(len(names)), amounts, xerr=margins, color=BLUE, ecolor=INK, error_kw={"lw": 1})
    axes.set_yticks(range(len(names)), map(label, names), parse_math=False)
    axes.set(title="Permutation importance", xlabel=f"rise in {loss} when shuffled")
    return space_ticks(axes)
