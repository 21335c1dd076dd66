"""Writes the kernel of a fused op: perhaps a product, and then a formula on each cell."""

import hashlib
import inspect
import linecache
from enum import Enum
from functools import cache

import triton
import triton.language as tl

from axonal.engine.gpu.kernels import addressing, functions, products
from axonal.formulas.noise import scramble
from axonal.formulas.tracing import Formula


class Access(Enum):
    """How the kernel reads or writes an operand. The value is the text that loads it."""

    CELLS = "tl.load(row_start(memory, {}, site, row) + column, padded, 0.0)"
    ROW = "tl.load(row_start(memory, {}, site, 0) + column, column < width, 0.0)"
    COLUMN = "tl.load(row_start(memory, {}, site, row), row < extent.rows, 0.0)"
    NUMBER = "tl.load(row_start(memory, {}, site, 0))"
    PRODUCT = "product(memory, extent, factors, TRANSPOSE_LEFT, TRANSPOSE_RIGHT, WINDOWED, TF32, SIDE, DEPTH)"  # fmt: skip # noqa: E501
    TOTAL = ""


_COMPARISONS = {
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
}
# Every value is a float, and a truth is 0 or 1.
_PRIMITIVES = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negative": "-{}",
    "absolute": "tl.abs({})",
    # A NaN must reach the total, where it shows that training has diverged.
    "maximum": "tl.maximum({}, {}, tl.PropagateNan.ALL)",
    "minimum": "tl.minimum({}, {}, tl.PropagateNan.ALL)",
    "where": "tl.where({} != 0, {}, {})",
    "bitwise_and": "{} * {}",
    "bitwise_or": "tl.maximum({}, {})",
    "invert": "1 - {}",
    "expit": "1 / (1 + tl.exp(-{}))",
    "noise": "scramble({}.to(tl.uint32), {}.to(tl.uint32)).to(tl.float32)",
    **{name: f"tl.{name}({{}})" for name in ("floor", "sqrt", "exp", "log", "erf")},
    **{name: f"{name}({{}})" for name in ("expm1", "log1p", "tanh")},
    **{name: f"({{}} {sign} {{}}).to(tl.float32)" for name, sign in _COMPARISONS.items()},
}

_ALONE = """\
def fused(memory, extent, constants, operands):
    site, row, column, _ = quad_cells(extent)
"""
_AFTER_PRODUCT = """\
def fused(memory, extent, constants, operands, factors, TRANSPOSE_LEFT: tl.constexpr,
          TRANSPOSE_RIGHT: tl.constexpr, WINDOWED: tl.constexpr, TF32: tl.constexpr,
          SIDE: tl.constexpr, DEPTH: tl.constexpr):
    site, rows, columns = tile_cells(extent, SIDE, SIDE)
    row, column = rows[:, None], columns[None, :]
"""
_MASKS = """\
    width = (extent.columns + QUAD - 1) // QUAD * QUAD
    inside = (row < extent.rows) & (column < extent.columns)
    padded = (row < extent.rows) & (column < width)
    numbers = row_start(memory, constants, 0, 0)
"""
_STORE = "tl.store(row_start(memory, {}, site, row) + column, {}, padded)"
_ADD = "tl.atomic_add(memory.totals + tl.program_id(1), tl.sum({}).to(tl.float64), sem='relaxed')"


@cache
def fused_kernel(
    formula: Formula, inputs: tuple[Access, ...], outputs: tuple[Access, ...]
) -> triton.JITFunction:
    """Its `operands` are the places of the inputs, and then of the outputs."""
    loads, arithmetic = [], []
    for number, (name, arguments) in enumerate(formula.steps):
        if name == "constant":
            loads.append(f"v{number} = tl.load(numbers + {arguments[0]})")
        elif name == "input":
            load = inputs[arguments[0]].value.format(f"operands[{arguments[0]}]")
            loads.append(f"v{number} = {load}")
        else:
            value = _PRIMITIVES[name].format(*(f"v{earlier}" for earlier in arguments))
            arithmetic.append(f"v{number} = {value}")
    stores = []
    for operand, (access, result) in enumerate(zip(outputs, formula.results, strict=True)):
        value, place = f"tl.where(inside, v{result}, 0.0)", f"operands[{len(inputs) + operand}]"
        stores.append(_ADD.format(value) if access is Access.TOTAL else _STORE.format(place, value))
    head = _AFTER_PRODUCT if Access.PRODUCT in inputs else _ALONE
    body = "".join(f"    {line}\n" for line in loads + arithmetic + stores)
    return _define("fused", head + _MASKS + body, scramble=_scramble())


@cache
def _scramble() -> triton.JITFunction:
    return _define("scramble", inspect.getsource(scramble), Values=tl.tensor)


def _define(name: str, source: str, **more_names: object) -> triton.JITFunction:
    """Triton asks `inspect` for a function's source, which then finds it in `linecache`."""
    file = f"<axonal {hashlib.sha256(source.encode()).hexdigest()[:16]}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    names = {**vars(addressing), **vars(functions), **vars(products), **more_names}
    names["__name__"] = __name__
    exec(compile(source, file, "exec"), names)
    return triton.jit(names[name])
