"""Kernels that read other sites of a grid than the one that they write."""

import triton
import triton.language as tl

from axonal.engine.gpu.kernels.addressing import (
    BLOCK,
    QUAD,
    DeviceMemory,
    Extent,
    cells,
    clamped,
    quad_cells,
    row_start,
    tapped_site,
)
from axonal.engine.gpu.layout import Place, Taps

# A sum over sites has few results, so a block takes few of them and many sites at once.
SUMMED_CELLS = tl.constexpr(32)
_SUMMED_SITES = tl.constexpr(64)


@triton.jit
def pool(
    memory: DeviceMemory,
    extent: Extent,
    taps: Taps,
    source: Place,
    output: Place,
    winners: Place,
    MAXIMUM: tl.constexpr,
    WINNERS: tl.constexpr,
) -> None:
    """With `WINNERS`, a maximum writes them, and a sum takes only the taps that won."""
    site, row, column, inside = quad_cells(extent)
    neutral: tl.constexpr = -float("inf") if MAXIMUM else 0.0
    found = tl.full((BLOCK, QUAD), neutral, tl.float32)
    winner = tl.full((BLOCK, QUAD), 0.0, tl.float32)
    for tap in range(taps.per_site):
        tapped = tapped_site(memory, taps, site, tap)
        present = row < extent.rows * tl.minimum(tapped + 1, 1)
        values = tl.load(row_start(memory, source, tapped, row) + column, present, neutral)
        if MAXIMUM:
            winner = tl.where(values > found, tap * 1.0, winner)
            found = tl.maximum(found, values, tl.PropagateNan.ALL)
        elif WINNERS:
            won = tl.load(row_start(memory, winners, tapped, row) + column, present, -1.0)
            found += tl.where(won == tap, values, 0.0)
        else:
            found += values
    tl.store(row_start(memory, output, site, row) + column, found, inside)
    if MAXIMUM and WINNERS:
        tl.store(row_start(memory, winners, site, row) + column, winner, inside)


@triton.jit
def site_sum(
    memory: DeviceMemory, matrix_quads: int, sites: int, source: Place, output: Place
) -> None:
    cell = tl.program_id(0) * SUMMED_CELLS + tl.arange(0, SUMMED_CELLS)
    inside = cell < matrix_quads * QUAD
    found = tl.full((_SUMMED_SITES, SUMMED_CELLS), 0.0, tl.float32)
    for first in range(0, sites, _SUMMED_SITES):
        site = first + tl.arange(0, _SUMMED_SITES)[:, None]
        starts = row_start(memory, source, site, 0)
        found += tl.load(starts + cell[None, :], (site < sites) & inside[None, :], 0.0)
    tl.store(row_start(memory, output, 0, 0) + cell, tl.sum(found, 0), inside)


@triton.jit
def reshape(
    memory: DeviceMemory,
    extent: Extent,
    source: Place,
    source_width: int,
    output: Place,
    width: int,
) -> None:
    """The extent has the sites side by side."""
    _, row, column, inside = cells(extent)
    starts = row_start(memory, source, column // source_width, row)
    values = tl.load(starts + column % source_width, inside)
    tl.store(row_start(memory, output, column // width, row) + column % width, values, inside)


@triton.jit
def warp(
    memory: DeviceMemory,
    extent: Extent,
    source: Place,
    height: int,
    width: int,
    down: Place,
    across: Place,
    output: Place,
    SMOOTH: tl.constexpr,
) -> None:
    site, row, column, inside = cells(extent)
    y = clamped(tl.load(row_start(memory, down, site, row), inside, 0.0), height)
    x = clamped(tl.load(row_start(memory, across, site, row), inside, 0.0), width)
    if SMOOTH:
        top, left = y.to(tl.int32), x.to(tl.int32)
        found = tl.full((BLOCK,), 0.0, tl.float32)
        for lower in tl.static_range(2):
            for right in tl.static_range(2):
                share = (y - top if lower else 1 - y + top) * (x - left if right else 1 - x + left)
                corner = tl.minimum(top + lower, height - 1) * width
                corner += tl.minimum(left + right, width - 1)
                starts = row_start(memory, source, corner, row)
                found += share * tl.load(starts + column, inside, 0.0)
    else:
        nearest = (y + 0.5).to(tl.int32) * width + (x + 0.5).to(tl.int32)
        found = tl.load(row_start(memory, source, nearest, row) + column, inside)
    tl.store(row_start(memory, output, site, row) + column, found, inside)
