"""Records what an element-wise NumPy function does, so that an executor can compile it."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Values: TypeAlias = Any
"""What a formula computes on: an array, a number, or a `Symbol` while it is traced."""

PRIMITIVES = frozenset(
    {"add", "subtract", "multiply", "divide", "negative", "absolute", "maximum", "minimum"}
    | {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "where"}
    | {"bitwise_and", "bitwise_or", "invert", "noise"}
    | {"floor", "sqrt", "exp", "expm1", "log", "log1p", "tanh", "erf", "expit"}
)


class Instruction(NamedTuple):
    """A primitive of earlier steps, or the "input" or "constant" with the given index."""

    name: str
    arguments: tuple[int, ...]


class Formula(NamedTuple):
    """A traced function. Its constants are kept apart, so that one kernel serves any values."""

    steps: tuple[Instruction, ...]
    results: tuple[int, ...]

    def evaluate(
        self,
        inputs: Sequence[Values],
        constants: Sequence[Values],
        primitives: Mapping[str, Callable[..., Values]],
    ) -> list[Values]:
        leaves = {"input": inputs, "constant": constants}
        values: list[Values] = []
        for name, arguments in self.steps:
            if name in leaves:
                values.append(leaves[name][arguments[0]])
            else:
                values.append(primitives[name](*(values[index] for index in arguments)))
        return [values[index] for index in self.results]


def _operator(name: str, reflected: bool = False) -> Callable[[Values, Values], Values]:
    """NumPy's mixin gives the same result, but takes three times as long."""
    if reflected:
        return lambda symbol, other: Symbol(name, other, symbol)
    return lambda symbol, other: Symbol(name, symbol, other)


class Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands in for an array, and remembers the operation that made it."""

    __slots__ = ("arguments", "name")
    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)

    def __init__(self, name: str, *arguments: Values) -> None:
        self.name = name
        self.arguments = arguments

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Values, **_: object) -> Values:
        return _record(ufunc.__name__ if method == "__call__" else method, inputs)

    def __array_function__(
        self,
        function: Callable[..., Values],
        _: object,
        inputs: Sequence[Values],
        named: Mapping[str, Values],
    ) -> Values:
        return _record(function.__name__, (*inputs, *named.values()))

    def __bool__(self) -> bool:
        raise TypeError("A formula cannot branch on a value: use numpy.where instead of `if`.")


def _power(base: Values, exponent: Values) -> Values:
    if isinstance(exponent, Symbol) or exponent != int(exponent):
        return np.exp(exponent * np.log(base))
    if exponent <= 0:
        return 1 / _power(base, -exponent) if exponent else 1.0
    return base if exponent == 1 else base * _power(base, exponent - 1)


_COMPOSITES: dict[str, Callable[..., Values]] = {
    "clip": lambda x, low, high: np.minimum(np.maximum(x, low), high),
    "logaddexp": lambda a, b: np.maximum(a, b) + np.log1p(np.exp(-abs(a - b))),
    "ones_like": lambda _: 1.0,
    "positive": lambda x: x,
    "power": _power,
    "sign": lambda x: np.where(x > 0, 1, np.where(x < 0, -1, x)),
    "square": lambda x: x * x,
    "zeros_like": lambda _: 0.0,
}


def _record(name: str, inputs: Sequence[Values]) -> Values:
    if name in _COMPOSITES:
        return _COMPOSITES[name](*inputs)
    if name not in PRIMITIVES:
        known = ", ".join(sorted({*PRIMITIVES, *_COMPOSITES}))
        raise TypeError(f"A formula cannot use {name!r}. It can use: {known}.")
    return Symbol(name, *inputs)


# Formulas share their steps, which leaves far fewer objects for the garbage collector to visit.
_instruction = lru_cache(1 << 14)(Instruction)


def flatten(results: Sequence[Values]) -> tuple[Formula, list[Any], list[float]]:
    """The formula behind `results`, the keys of the `Symbol("input", key)` used, the constants."""
    record = _Record()
    indices = tuple(map(record.step_of, results))
    return Formula(tuple(record.steps), indices), record.keys, record.constants


class _Record:
    def __init__(self) -> None:
        self.steps: list[Instruction] = []
        self.keys: list[Any] = []
        self.constants: list[float] = []
        self._seen: dict[int, int] = {}

    def step_of(self, value: Values) -> int:
        """The number of the step that computes the value. It adds the steps that are new."""
        if (number := self._seen.get(id(value))) is not None:
            return number
        if not isinstance(value, Symbol):
            if not isinstance(value, (float, int)) and np.ndim(value):
                raise TypeError(f"A formula's constants must be numbers, not {value!r}.")
            step = _instruction("constant", (len(self.constants),))
            self.constants.append(float(value))
        elif value.name == "input":
            step = _instruction("input", (len(self.keys),))
            self.keys.append(value.arguments[0])
        else:
            step = _instruction(value.name, tuple(map(self.step_of, value.arguments)))
        number = self._seen[id(value)] = len(self.steps)
        self.steps.append(step)
        return number
