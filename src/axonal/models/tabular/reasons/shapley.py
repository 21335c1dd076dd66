"""Shapley values as a linear function of a game's values on a fixed list of coalitions."""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from axonal.engine.buffers import Array

# Coalitions come in pairs with their complements. Eight players have just this many pairs.
_PAIRS = 127
_PAIRS_PER_PLAYER = 4
# Rounds of orders go on until the values have this relative error.
_ROUNDS, _ORDERS, _STANDARD_ERROR = 16, 64, 0.1


class ShapleyFormula(NamedTuple):
    """The players' values are `weights @ values`, where the game's are those of `coalitions`."""

    coalitions: Array
    """A row of truth values for each."""
    weights: Array


@lru_cache(maxsize=32)
def shapley_formula(players: int) -> ShapleyFormula:
    """KernelSHAP's regression, on coalitions that come with their complements.

    The values always add up to the gain from none to all. They are exact for up to eight players,
    and with more wherever players interact only in pairs.
    """
    halves, kernel = _pairs(players)
    shares = halves.mean(axis=1)
    centered = halves - shares[:, None]
    weighted = centered.T * kernel
    # The sum of the values is fixed, so the system is singular without the added constant.
    fit = np.linalg.solve(weighted @ centered + 1, weighted)
    gain = 1 / players - fit @ (shares - 0.5)
    ends = np.array([[True], [False]]).repeat(players, axis=1)
    return ShapleyFormula(np.r_[halves, ~halves, ends], np.c_[fit / 2, -fit / 2, gain, -gain])


def _pairs(players: int) -> tuple[Array, Array]:
    """The smaller coalition of each pair, and its weight. Each size gets as many as it can."""

    def available(size: int) -> int:
        return math.comb(players, size) // (1 + (2 * size == players))

    random, left = np.random.default_rng(0), max(_PAIRS, _PAIRS_PER_PLAYER * players)
    sizes = sorted(range(1, players // 2 + 1), key=available)
    halves, kernel = [np.empty((0, players), bool)], [np.empty(0)]
    for done, size in enumerate(sizes):
        count = min(available(size), players if size == 1 else max(1, left // (len(sizes) - done)))
        members = _members(players, size, count, available(size), random)
        halves.append(np.zeros((count, players), bool))
        np.put_along_axis(halves[-1], members, True, axis=1)
        mass = 1 / (size * (players - size) * (1 + (2 * size == players)))
        kernel.append(np.full(count, mass / count))
        left -= count
    return np.concatenate(halves), np.concatenate(kernel)


def _members(
    players: int, size: int, count: int, available: int, random: np.random.Generator
) -> Array:
    if available > 10 * count:
        return random.random((count, players)).argsort(axis=1)[:, :size]
    # Of the halves, those with the first player come first, and the rest are their complements.
    return np.array(list(combinations(range(players), size)))[random.permutation(available)[:count]]


def values_of_sum(function: Callable[[Array], Array], start: Array, terms: Array) -> Array:
    """The Shapley values of a function of `start` plus the players' terms, from random orders."""
    base, steps = function(start[None]), []
    for orders, places in zip(*_orders(len(terms)), strict=True):
        sums = (start + terms[orders].cumsum(axis=1)).reshape(-1, len(start))
        gains = (function(sums) - base).reshape(*orders.shape, -1)
        found = np.take_along_axis(np.diff(gains, axis=1, prepend=0), places[..., None], 1)
        steps.append([found.mean(axis=0), np.square(found).mean(axis=0)])
        means, squares = np.mean(steps, axis=0)
        errors = np.sqrt(np.abs(squares - means**2) / (len(steps) * len(orders)))
        if errors.sum() <= _STANDARD_ERROR * np.abs(means).sum():
            break
    return means


@lru_cache(maxsize=1)
def _orders(players: int) -> tuple[Array, Array]:
    """For each round, the players in each order, and the place of each player in it."""
    orders = np.random.default_rng(0).random((_ROUNDS, _ORDERS, players)).argsort(axis=2)
    return orders, orders.argsort(axis=2)
