"""The grid of a self-organising map, and its two rules as trainers for the loop."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from axonal.engine.buffers import Array
from axonal.engine.cpu.online.som import NEGLIGIBLE, learn_online
from axonal.formulas.tracing import Values
from axonal.models.memories.nearest import UnitSearch
from axonal.models.memories.products import ProductSum, row_blocks
from axonal.training.loop import State
from axonal.training.rows import Examples


class Grid(NamedTuple):
    """Unit `n` lies at `cells[n] * spacing`. Its neighbours are within `reach`."""

    cells: Array
    spacing: Array
    reach: float

    @staticmethod
    def of(shape: tuple[int, ...], topology: str) -> "Grid":
        down, across = np.indices(shape, np.int64).reshape(2, -1)
        if topology == "rectangular":
            return Grid(np.column_stack([across, down]), np.ones(2), 1.5)
        cells = np.column_stack([2 * across + down % 2, down])
        return Grid(cells, np.array([0.5, math.sqrt(0.75)]), 1.1)

    @property
    def positions(self) -> Array:
        return self.cells * self.spacing


class OnlineRule:
    """Each row pulls its nearest unit, and that unit's neighbours, towards itself.

    Its schedule gives a row for each step: the rate, and the neighbourhood's width, sigma.
    """

    rate, batch_size = 1.0, 1

    def __init__(self, units: Array, grid: Grid) -> None:
        self._units, self._grid = units, grid

    def state(self) -> State:
        return {"units": self._units.copy()}

    def restore(self, state: State) -> None:
        self._units[...] = state["units"]

    def epoch(self, examples: Examples, order: Array | None, _: int, steps: Values) -> float:
        order = np.arange(len(steps)) if order is None else order
        cells, spacing = self._grid.cells, self._grid.spacing
        return learn_online(self._units, cells, spacing, examples.inputs, order, steps) / len(order)


class BatchRule:
    """Each unit becomes the mean of all rows, weighted by how near their winners are to it."""

    rate = 1.0

    def __init__(self, units: Array, grid: Grid, rows: int, n_jobs: int | None) -> None:
        self._units, self._grid, self._n_jobs = units, grid, n_jobs
        self.batch_size = rows
        self._search = UnitSearch(units, n_jobs)
        self._by_winner = ProductSum(units.shape, units.dtype, rows, sparse=True)
        across, down = map(int, grid.cells.max(axis=0) + 1)
        self._sheet = np.zeros((across, down, units.shape[1] + 1), units.dtype)
        self._blurs = [
            ProductSum((side, self._sheet.size // side), units.dtype, side)
            for side in (across, down)
        ]

    def state(self) -> State:
        return {"units": self._units.copy()}

    def restore(self, state: State) -> None:
        self._units[...] = state["units"]
        self._search.move(self._units)

    def epoch(self, examples: Examples, order: Array | None, _: int, steps: Values) -> float:
        rows, units, centre = examples.inputs, self._units, self._search.centre
        winners, distances = self._search.nearest(rows)
        ones = np.ones(len(rows), units.dtype), winners, np.arange(len(rows) + 1)
        self._by_winner.centre[:], self._by_winner.total[:] = centre, 0
        self._by_winner.add(sparse.csr_array(ones, (len(rows), len(units))), rows, self._n_jobs)
        across, down = self._grid.cells.T
        self._sheet[across, down, :-1] = self._by_winner.total
        self._sheet[across, down, -1] = np.bincount(winners, minlength=len(units))
        totals, weights = np.hsplit(self._blurred(float(steps[0, 1]))[across, down], [-1])
        reached = weights > 0
        units[...] = np.where(reached, centre + totals / np.where(reached, weights, 1), units)
        self._search.move(units)
        return float(distances.mean(dtype=float))

    def _blurred(self, sigma: float) -> Array:
        """One axis at a time, so the work grows with the side of the map and not its area."""
        sheet = self._sheet
        for blur, spacing in zip(self._blurs, self._grid.spacing, strict=True):
            lines, places = sheet.reshape(len(sheet), -1), np.arange(len(sheet))
            falloff = np.exp(-0.5 * np.square(places * spacing / sigma))
            falloff[falloff < NEGLIGIBLE] = 0
            blur.total[:] = 0
            for block in row_blocks(len(sheet), len(sheet)):
                blur.add(falloff[abs(places[block, None] - places)], lines[block], self._n_jobs)
            sheet = blur.total.reshape(sheet.shape).swapaxes(0, 1)
        return sheet
