"""The types of the estimators' parameters. A type also says which values `fit` accepts."""

import os
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAlias, Union, get_args, get_origin

import numpy as np
from numpy.typing import ArrayLike

from axonal.formulas.activations import ACTIVATIONS, ActivationFunction
from axonal.formulas.schedules import SCHEDULES
from axonal.models.base.sklearn_private import Interval, StrOptions
from axonal.training.backend import EXECUTORS


def one_of(*names: Iterable[str]) -> StrOptions:
    """For `Annotated[str, ...]`, where the names come from a table."""
    return StrOptions(set[str]().union(*names))


Count: TypeAlias = Annotated[int, Interval(Integral, 1, None, closed="left")]
CountOrZero: TypeAlias = Annotated[int, Interval(Integral, 0, None, closed="left")]
Finite: TypeAlias = Annotated[float, Interval(Real, None, None, closed="neither")]
Positive: TypeAlias = Annotated[float, Interval(Real, 0, None, closed="neither")]
NotNegative: TypeAlias = Annotated[float, Interval(Real, 0, None, closed="left")]
Share: TypeAlias = Annotated[float, Interval(Real, 0, 1, closed="both")]
BelowOne: TypeAlias = Annotated[float, Interval(Real, 0, 1, closed="left")]
InnerShare: TypeAlias = Annotated[float, Interval(Real, 0, 1, closed="neither")]
Numbers: TypeAlias = Annotated[ArrayLike, "array-like"]

ActivationName: TypeAlias = Annotated[str, one_of(ACTIVATIONS)] | ActivationFunction
ClassWeight: TypeAlias = dict[Any, float] | Literal["balanced"] | None
Device: TypeAlias = Annotated[str, one_of(["cpu", "cuda"])]
ExecutorName: TypeAlias = Annotated[str, one_of(EXECUTORS)]
FilePath: TypeAlias = str | os.PathLike[str]
Jobs: TypeAlias = Count | Annotated[int, Interval(Integral, None, -1, closed="right")] | None
Precision: TypeAlias = Literal["float64", "float32", "bfloat16"] | None
RateSchedule: TypeAlias = Annotated[str, one_of(["constant", "invscaling", "adaptive"], SCHEDULES)]
Seed: TypeAlias = Annotated[int | np.random.RandomState | None, "random_state"]
Verbosity: TypeAlias = Annotated[bool | int, "verbose"]

_PLAIN: dict[object, list[object]] = {
    Any: [object],
    Callable: [callable],
    NoneType: [None],
    Sequence: [list, tuple],
    bool: ["boolean"],
}
_IN_WORDS = {
    "boolean": "bool",
    "random_state": "int, RandomState or None",
    "verbose": "bool or int",
}


def constraints(annotation: Any) -> list[Any]:
    """The annotation in the terms of scikit-learn's `_parameter_constraints`."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return list(arguments[1:])
    if origin in (Union, UnionType):
        return [found for part in arguments for found in constraints(part)]
    if origin is Literal:
        return [one_of(arguments)]
    return _PLAIN.get(origin or annotation, [origin or annotation])


def in_words(constraint: Any) -> str:
    if isinstance(constraint, Interval):
        return str(constraint).split(" ", 1)[1].replace("the range ", "")
    if options := getattr(constraint, "options", None):
        return "{" + ", ".join(map(repr, sorted(options))) + "}"
    return _IN_WORDS.get(constraint, getattr(constraint, "__name__", str(constraint)))


def float_type(precision: Precision, natural: np.dtype[Any]) -> np.dtype[Any]:
    """The type of the weights. Without a `precision`, it follows that of the input."""
    is_single = natural == np.float32 if precision is None else precision != "float64"
    return np.dtype(np.float32 if is_single else np.float64)
