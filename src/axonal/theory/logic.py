"""McCulloch and Pitts: two layers of threshold units compute any truth table."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from axonal.engine.buffers import Array
from axonal.models.mlp.estimators import MLPClassifier
from axonal.theory.stacks import assemble

_MOST_INPUTS = 20


def boolean_inputs(count: int) -> Array:
    """The rows of a truth table in counting order: 00, 01, 10, 11.

    Parameters
    ----------
    count : int
        The number of bits.

    Returns
    -------
    ndarray of shape (2**count, count)
    """
    check_scalar(count, "inputs", (int, np.integer), min_val=1, max_val=_MOST_INPUTS)
    return np.arange(1 << count)[:, None] >> np.arange(count)[::-1] & 1


def threshold_network(
    table: ArrayLike | Callable[..., int | Sequence[int]], inputs: int | None = None
) -> MLPClassifier:
    """An `MLPClassifier` whose hidden units are ANDs, and whose outputs are ORs of them.

    Parameters
    ----------
    table : array-like or callable
        The output, or a row of outputs, for each of `boolean_inputs`. Or a function of the bits.
    inputs : int, optional
        The number of bits, which a function needs.

    Returns
    -------
    MLPClassifier
    """
    if callable(table):
        if inputs is None:
            raise ValueError("With a function, say how many bits it takes: inputs=...")
        table = np.array([table(*row) for row in boolean_inputs(inputs).tolist()])
    outputs = np.atleast_1d(table)
    count = len(outputs).bit_length() - 1
    if count < 1 or len(outputs) != 1 << count or inputs not in (None, count):
        raise ValueError(f"A truth table of n inputs has 2**n rows, and this has {len(outputs)}.")
    if outputs.ndim > 2 or not outputs.size or not np.isin(outputs, (0, 1)).all():
        raise ValueError("A truth table holds only 0 and 1, with one column for each output.")
    terms = [set(_terms(column)) for column in outputs.reshape(len(outputs), -1).T]
    units = sorted(set().union(*terms)) or [(0,) * count]
    weights = np.array(units).T
    chosen = [[unit in own for own in terms] for unit in units]
    return assemble(
        [(weights, 0.5 - (weights > 0).sum(axis=0)), (chosen, np.full(len(terms), -0.5))],
        "step",
        np.arange(max(2, len(terms))),
    )


def _terms(column: Array, start: tuple[int, ...] = ()) -> Iterator[tuple[int, ...]]:
    """ANDs that cover the true rows. In each, an input must be on (1), off (-1), or either (0)."""
    if not column.any():
        return
    if len(column) == 1:
        yield start
        return
    off, on = column.reshape(2, -1)
    for weight, half in [(0, on)] if (off == on).all() else [(-1, off), (1, on)]:
        yield from _terms(half, (*start, weight))
