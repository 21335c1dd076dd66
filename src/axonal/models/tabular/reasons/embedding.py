"""Vectors for rows and for levels, from what a fitted network computes before its last sums."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.specification import NumberLevels
from axonal.data.copies import with_each_value
from axonal.engine.buffers import Array
from axonal.models.tabular.networks.branches import branches
from axonal.models.tabular.networks.linear_path import raw_outputs
from axonal.models.tabular.reasons.effects import drawn_rows
from axonal.nn import ops
from axonal.nn.layers import Concatenate
from axonal.nn.network import Network
from axonal.nn.ops import Tensor
from axonal.training.backend import Backend
from axonal.training.predictor import Predictor

_BACKGROUND_ROWS, _BLOCK_ROWS = 32, 1 << 14


def embedder(network: Network) -> Predictor:
    """Gives the raw outputs, and the units that they are sums of, each times how much it counts.

    The members of a stage are alike, so the first stands for all.
    """
    kept = [each for each in branches(network.layers) if each.is_first and not each.extrapolates]
    known = network.weights_by_key()
    sizes = [np.linalg.norm(known[id(b.last), "weights"], axis=1) * b.factor for b in kept]
    layers = [Concatenate([network.layers, *(each.layers for each in kept)])]
    factors = np.concatenate([np.ones(network.outputs), *sizes])
    return Predictor(
        network.rearranged(layers), partial(_scaled, factors), Backend(), same_bits=True
    )


def _scaled(factors: Array, units: Tensor) -> Tensor:
    return units * ops.constant(units, factors)


def level_vectors(networks: Sequence[Network], encoding: Encoding, name: str) -> dict[Any, Array]:
    """The raw outputs for some made-up rows that all get the level, less the mean of all levels."""
    found = [category for category in encoding.all_categories if category.name == name]
    if not found:
        names = [category.name for category in encoding.all_categories]
        raise ValueError(f"{name!r} is none of the model's columns with levels: {names}.")
    levels = found[0].levels
    if isinstance(found[0], NumberLevels):
        levels = found[0].numbers.tolist()
    rows = drawn_rows(encoding, _BACKGROUND_ROWS, np.random.default_rng(0))
    cells, parts = np.array(levels, object), []
    for block in np.array_split(cells, 1 + len(cells) * rows.rows // _BLOCK_ROWS):
        inputs = encoding.encode(with_each_value(rows, name, block), np.float32)
        outputs = np.hstack([raw_outputs(network, inputs) for network in networks])
        parts.append(outputs.reshape(len(block), -1))
    vectors = np.vstack(parts) / np.sqrt(rows.rows)
    spelt = {found[0].level(cell): cell for cell in found[0].written}
    names = [spelt.get(level, level) for level in levels]
    return dict(zip(names, vectors - vectors.mean(axis=0), strict=True))
