"""Matrix products and convolutions, in tiles on the tensor cores, which multiply in TF32."""

from typing import NamedTuple

import triton
import triton.language as tl

from axonal.engine.gpu.kernels.addressing import QUAD, DeviceMemory, Extent, row_start, tapped_site
from axonal.engine.gpu.layout import Place, Taps


class Factors(NamedTuple):
    """The sides of a product with `depth` terms for each tap. A dense one has a single tap."""

    left: Place
    right: Place
    depth: int
    taps: Taps


@triton.jit
def _load_tile(
    start: tl.tensor, place: Place, rows: int, columns: int, row: tl.tensor, column: tl.tensor
) -> tl.tensor:
    """Whole quads, since their padding is 0. A finer mask would break up the loads."""
    inside = (row[:, None] < rows) & (column[None, :] < (columns + QUAD - 1) // QUAD * QUAD)
    return tl.load(start + row[:, None] * place.row_stride * QUAD + column[None, :], inside, 0.0)


@triton.jit
def round_to_tf32(x: tl.tensor) -> tl.tensor:
    """The tensor cores cut off the last 13 bits, which would shrink every layer's output."""
    bits = (x.to(tl.uint32, bitcast=True) + 0x1000) >> 13 << 13
    return tl.where(x == x, bits.to(tl.float32, bitcast=True), x)


@triton.jit
def _add_product(
    left: tl.tensor, right: tl.tensor, sums: tl.tensor, TF32: tl.constexpr
) -> tl.tensor:
    if TF32:
        sums = tl.dot(round_to_tf32(left), round_to_tf32(right), sums, input_precision="tf32")
    else:
        sums = tl.dot(left, right, sums, input_precision="ieee")
    return sums


@triton.jit
def tile_cells(extent: Extent, ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> tuple[tl.tensor, ...]:
    """This block's site, rows and columns."""
    down, across = (extent.rows + ROWS - 1) // ROWS, (extent.columns + COLUMNS - 1) // COLUMNS
    tile = tl.program_id(0)
    rows = tile % down * ROWS + tl.arange(0, ROWS)
    columns = tile // down % across * COLUMNS + tl.arange(0, COLUMNS)
    return extent.first_site + tile // (down * across), rows, columns


@triton.jit
def product(
    memory: DeviceMemory,
    extent: Extent,
    factors: Factors,
    TRANSPOSE_LEFT: tl.constexpr,
    TRANSPOSE_RIGHT: tl.constexpr,
    WINDOWED: tl.constexpr,
    TF32: tl.constexpr,
    SIDE: tl.constexpr,
    DEPTH: tl.constexpr,
) -> tl.tensor:
    """This block's square tile of the result."""
    site, row, column = tile_cells(extent, SIDE, SIDE)
    rows, columns, depth = extent.rows, extent.columns, factors.depth
    slices = (depth + DEPTH - 1) // DEPTH
    found = tl.full((SIDE, SIDE), 0.0, tl.float32)
    # One loop over taps and slices, so that Triton overlaps the loads of several.
    for index in range(factors.taps.per_site * slices):
        tap, term = index // slices, index % slices * DEPTH + tl.arange(0, DEPTH)
        tapped = tapped_site(memory, factors.taps, site, tap) if WINDOWED else 0
        start = row_start(memory, factors.left, tapped, 0)
        if TRANSPOSE_LEFT:
            left = tl.trans(_load_tile(start, factors.left, depth, rows, term, row))
        else:
            present = rows * tl.minimum(tapped + 1, 1)
            left = _load_tile(start, factors.left, present, depth, row, term)
        if TRANSPOSE_RIGHT:
            start = row_start(memory, factors.right, 0, tap * columns)
            right = tl.trans(_load_tile(start, factors.right, columns, depth, column, term))
        else:
            start = row_start(memory, factors.right, 0, tap * depth)
            right = _load_tile(start, factors.right, depth, columns, term, column)
        found = _add_product(left, right, found, TF32)
    return found


@triton.jit
def filters_gradient(
    memory: DeviceMemory,
    extent: Extent,
    factors: Factors,
    sites: int,
    band_sites: int,
    output: Place,
    TF32: tl.constexpr,
    SIDE: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """The extent is one tap's weights. Each band of sites sums into its own site of the output."""
    matrix, row, column = tile_cells(extent, SIDE, SIDE)
    band, tap = matrix // factors.taps.per_site, matrix % factors.taps.per_site
    slices = (factors.depth + DEPTH - 1) // DEPTH
    found = tl.full((SIDE, SIDE), 0.0, tl.float32)
    for index in range(tl.minimum(band_sites, sites - band * band_sites) * slices):
        site = band * band_sites + index // slices
        term = index % slices * DEPTH + tl.arange(0, DEPTH)
        tapped = tapped_site(memory, factors.taps, site, tap)
        present = factors.depth * tl.minimum(tapped + 1, 1)
        start = row_start(memory, factors.left, tapped, 0)
        left = _load_tile(start, factors.left, present, extent.rows, term, row)
        start = row_start(memory, factors.right, site, 0)
        right = _load_tile(start, factors.right, factors.depth, extent.columns, term, column)
        found = _add_product(tl.trans(left), right, found, TF32)
    starts = row_start(memory, output, band, tap * extent.rows + row[:, None])
    inside = (row[:, None] < extent.rows) & (column[None, :] < extent.columns)
    tl.store(starts + column[None, :], found, inside)
