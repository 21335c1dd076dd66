"""The weights of least squared error, solved for directly and in float64."""

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, lsqr
from sklearn.utils import gen_batches

from axonal.engine.buffers import Array
from axonal.training.rows import Examples

# Sparse rows wider than this are solved by iteration, since their QR factor would be dense.
_MOST_FACTORED_FEATURES = 2000
_BLOCK_ROWS, _BLOCK_ROWS_PER_COLUMN = 4096, 8
_TOLERANCE, _ITERATIONS_PER_RANK = 1e-12, 10
_OUT_OF_ITERATIONS = 7


def least_squares(examples: Examples, bias: bool, l2: float) -> tuple[Array, Array, bool]:
    """Minimises the weighted mean of `½ error²`, plus `l2 / 2 · Σ W²`.

    Gives a row of weights and a bias for each target, and whether it reached the minimum. Of equal
    fits it takes the shortest weights.
    """
    rows, features = examples.inputs.shape
    shares = np.ones(rows) if examples.weights is None else examples.weights[:, 0].astype(float)
    wide = examples.is_sparse and features > _MOST_FACTORED_FEATURES
    return (_iterate if wide else _factor)(examples, shares / shares.sum(), bias, l2)


def _factor(examples: Examples, shares: Array, bias: bool, l2: float) -> tuple[Array, Array, bool]:
    """QR of `[1, X, y]` block by block. The normal equations would lose half the digits."""
    inputs, targets, _ = examples
    first, end = int(bias), bias + inputs.shape[1]
    triangle = np.empty((0, end + targets.shape[1]))
    for rows in gen_batches(len(targets), max(_BLOCK_ROWS, _BLOCK_ROWS_PER_COLUMN * end)):
        block = inputs[rows].toarray() if examples.is_sparse else inputs[rows]
        block = np.hstack([np.ones((len(block), first)), block, targets[rows]])
        block *= np.sqrt(shares[rows, None])
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, block]), mode="r"))
    # Without the row and column for the ones, R is the factor of the centred data.
    left, values, right = linalg.svd(triangle[first:, first:end], full_matrices=False)
    noise = np.finfo(float).eps * max(inputs.shape) * abs(triangle[:, first:end]).max()
    gains = np.divide(values, values**2 + l2, out=np.zeros_like(values), where=values > noise)
    weights = (triangle[first:, end:].T @ left * gains) @ right
    biases = (triangle[0, end:] - weights @ triangle[0, 1:end]) / triangle[0, 0] if bias else 0.0
    return weights, biases + np.zeros(len(weights)), True


def _iterate(examples: Examples, shares: Array, bias: bool, l2: float) -> tuple[Array, Array, bool]:
    inputs, roots = examples.inputs.astype(float, copy=False), np.sqrt(shares)
    mean, target_means = (bias * (shares @ matrix) for matrix in (inputs, examples.targets))
    centred = LinearOperator(
        inputs.shape,
        matvec=lambda weights: roots * (inputs @ weights - mean @ weights),
        rmatvec=lambda errors: (roots * errors) @ inputs - (roots @ errors) * mean,
        dtype=float,
    )
    limit = _ITERATIONS_PER_RANK * min(inputs.shape)
    results = [
        lsqr(centred, roots * target, l2**0.5, _TOLERANCE, _TOLERANCE, conlim=0, iter_lim=limit)
        for target in (examples.targets - target_means).T
    ]
    weights = np.array([result[0] for result in results])
    solved = all(result[1] != _OUT_OF_ITERATIONS for result in results)
    return weights, target_means - weights @ mean, solved
