"""Takes out of a trained member the inputs that training has switched off, to predict faster."""

from dataclasses import replace

import numpy as np

from axonal.engine.buffers import WIDEST_VECTOR, Array
from axonal.formulas.losses import Loss
from axonal.models.base.targets import mean_loss
from axonal.models.tabular.blending import raw_outputs
from axonal.models.tabular.layers import Select, TableInput
from axonal.nn.network import Network
from axonal.training.rows import Examples

# With fewer scores and ranks, there is too little to gain.
_FEWEST_INPUTS = 96
# Shares of the first layer's variance to drop, from the boldest.
_BUDGETS = (0.12, 0.04, 0.012, 0.003)
_TOLERATED_RISE = 0.003
_ROWS, _FEWEST_ROWS = 1000, 200


def pruned(network: Network, held_out: Examples, loss: Loss) -> Network:
    """As few inputs as leave the loss on the held-out rows about as it was."""
    layers, seen = list(network.layers), list(range(network.inputs))
    if isinstance(layers[0], Select):
        seen, layers = list(layers[0].columns), layers[1:]
    first = layers[0]
    if not isinstance(first, TableInput) or first.scores + first.ranks < _FEWEST_INPUTS:
        return network
    if len(held_out.targets) < _FEWEST_ROWS:
        return network
    held_out = held_out.take(np.arange(min(_ROWS, len(held_out.targets))))
    start = Network([first], len(seen), np.float32)
    *own, scales = own_weights = network.weights[: len(start.weights)]
    matrix, bias, *later = network.weights[len(own_weights) :]
    features = raw_outputs(start.with_arrays(own_weights), held_out.inputs[:, seen])
    rest = Network(layers[2:], matrix.shape[1], np.float32).with_arrays(later)
    # A score is one feature, a rank has several curves, and the categories all stay.
    inputs = first.scores + first.ranks
    owners = np.r_[np.arange(first.scores), np.arange(first.scores, inputs).repeat(first.curves)]
    variances = features.var(axis=0) * (matrix**2).sum(axis=1)
    shares = np.bincount(owners, variances[: len(owners)]) / (variances.sum() or 1)
    order = np.argsort(shares / np.bincount(owners), kind="stable")
    means, sums = features.mean(axis=0), features @ matrix + bias
    before = mean_loss(loss, raw_outputs(rest, sums), held_out)
    for budget in _BUDGETS:
        is_kept = np.ones(inputs, bool)
        is_kept[order[shares[order].cumsum() < budget]] = False
        is_kept[shares[: first.scores].argmax()] = True
        kept = np.r_[is_kept[owners], np.ones(len(matrix) - len(owners), bool)]
        change = (features - means)[:, ~kept] @ matrix[~kept]
        if mean_loss(loss, raw_outputs(rest, sums - change), held_out) <= before * (
            1 + _TOLERATED_RISE
        ):
            break
    else:
        return network
    if ranks := int(is_kept[first.scores :].sum()):
        curves = np.flatnonzero(kept[first.scores : len(owners)])
        padded = np.resize(curves, max(WIDEST_VECTOR, len(curves)))
        own[:2] = [table[:, padded] for table in own[:2]]
    elif first.ranks:
        del own[:2]
    columns = [*np.array(seen)[:inputs][is_kept].tolist(), *seen[inputs:]]
    layers[:1] = Select(columns), replace(first, scores=int(is_kept.sum()) - ranks, ranks=ranks)
    weights: list[Array] = [
        *own,
        scales[:, kept],
        matrix[kept],
        bias + means[~kept] @ matrix[~kept],
    ]
    return Network(layers, network.inputs, np.float32, [*weights, *later])
