"""Python objects as JSON and tensors. Decoding builds only the classes that it is handed."""

import inspect
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from datetime import date, datetime
from importlib import import_module
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from axonal.engine.buffers import Array
from axonal.formulas.activations import ACTIVATIONS, ActivationFunction
from axonal.nn.layers import Layer
from axonal.nn.losses import Loss

# These parameters are not saved: they belong to the running program, and not to the model.
_UNSAVED = ("callback", "checkpoint", "_metadata_request")
_FEWEST_HALVED = 64
_FROM_TEXT: dict[str, Callable[[str], object]] = {
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "float": float,
    "path": Path,
}
_FROM_LIST: dict[str, Callable[[Any], object]] = {"dict": dict, "set": set, "tuple": tuple}


def _is_estimator(thing: object) -> bool:
    return hasattr(thing, "get_params")


def _fits_float16(array: Array) -> bool:
    """Whether it loses nothing by that. Most arrays show in their first numbers that they would."""
    with np.errstate(over="ignore"):
        parts = array.flat[:_FEWEST_HALVED], array
        return all((part.astype(np.float16) == part).all() for part in parts)


def is_listed(kind: type, homes: Mapping[str, str]) -> bool:
    """Whether a file may name this class. `homes` gives the module of each one that it may."""
    return homes.get(kind.__name__) == kind.__module__


class Encoder:
    """Anything but a JSON scalar or a list becomes an object whose first key names its kind."""

    def __init__(self, homes: Mapping[str, str]) -> None:
        self.tensors: dict[str, Array] = {}
        self._homes = homes
        self._objects: dict[int, tuple[int, Any]] = {}

    def encode(self, value: Any) -> Any:
        match value:
            case np.datetime64() | np.timedelta64():
                return {"scalar": self._array(np.array([value]))}
            case np.generic() if not isinstance(value, np.floating):
                return self.encode(value.item())
            case float() if not math.isfinite(value):
                return {"float": str(value)}
            case None | bool() | int() | float() | str():
                return value
            case Real():
                return self.encode(float(value))
            case date():
                return {"datetime" if isinstance(value, datetime) else "date": value.isoformat()}
            case os.PathLike():
                return {"path": os.fspath(value)}
            case list():
                return list(map(self.encode, value))
            case Sequence():
                return {"tuple": list(map(self.encode, value))}
            case Set():
                return {"set": list(map(self.encode, sorted(value, key=repr)))}
            case Mapping():
                return {"dict": [[self.encode(k), self.encode(v)] for k, v in value.items()]}
            case np.dtype():
                return value.name
            case np.random.RandomState():
                return {"random_state": self.encode(value.get_state())}
            case ActivationFunction():
                return {"activation" if value in ACTIVATIONS.values() else "custom": value.name}
            case Loss():
                return {"custom": value.name}
        if hasattr(value, "__array__"):  # Also an index or a column of a data frame.
            return self._array(np.asarray(value))
        return self._object(value)

    def _array(self, array: Array) -> Any:
        if (kind := array.dtype.kind) in "UOT":
            return {"array": self.encode(array.tolist()), "of": "U" if kind == "U" else "O"}
        if array.dtype.kind in "mM":
            return {"array": self.encode(array.astype(np.int64)), "of": array.dtype.name}
        if array.dtype.kind not in "biuf":
            raise TypeError(f"An array of {array.dtype} cannot be saved.")
        if array.dtype == np.float32 and array.size >= _FEWEST_HALVED and _fits_float16(array):
            return {"array": self.encode(array.astype(np.float16)), "of": "float32"}
        name = str(len(self.tensors))
        self.tensors[name] = np.array(array, order="C")
        return {"tensor": name}

    def _object(self, value: Any) -> Any:
        if id(value) in self._objects:
            return {"same": self._objects[id(value)][0]}
        kind = type(value)
        listed = is_listed(kind, self._homes)
        is_ours = kind.__module__.startswith("axonal.")
        if not (listed or (not is_ours and (isinstance(value, Layer) or _is_estimator(value)))):
            raise TypeError(f"A model that holds a {kind.__name__} cannot be saved: {value!r}.")
        if hasattr(value, "get_state"):
            parts = {"parameters": value.get_params(deep=False), "state": value.get_state()}
        else:
            names = list(inspect.signature(kind).parameters)
            if absent := [name for name in names if not hasattr(value, name)]:
                raise TypeError(f"To be saved, {kind.__name__} must keep {absent} as attributes.")
            parts = {"fields": {name: getattr(value, name) for name in names}}
        unsaved = _UNSAVED if _is_estimator(value) else ()
        encoded = {
            part: {name: self.encode(v) for name, v in named.items() if name not in unsaved}
            for part, named in parts.items()
        }
        self._objects[id(value)] = len(self._objects), value
        return {"class" if listed else "custom": kind.__name__, **encoded}


class MissingCustomError(ValueError):
    pass


class Decoder:
    """`migrate` builds whatever has `fields`, which may be those of an earlier version."""

    def __init__(
        self,
        homes: Mapping[str, str],
        custom: Iterable[type | ActivationFunction | Loss],
        tensors: Mapping[str, Array],
        migrate: Callable[[type, dict[str, Any]], object] | None = None,
    ) -> None:
        self._named: dict[str, Mapping[str, Any]] = {
            "activation": ACTIVATIONS,
            "custom": {
                c.name if isinstance(c, ActivationFunction | Loss) else c.__name__: c
                for c in custom
            },
            "tensor": tensors,
        }
        self._homes, self._migrate = homes, migrate
        self._objects: list[Any] = []

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self.decode, value))
        if not isinstance(value, dict):
            return value
        kind, content = next(iter(value.items()))
        if kind in _FROM_TEXT:
            return _FROM_TEXT[kind](content)
        if kind in _FROM_LIST:
            return _FROM_LIST[kind](self.decode(content))
        match kind:
            case "scalar":
                return self.decode(content)[0]
            case "array":
                of = value["of"]
                return (
                    np.array(self.decode(content), of)
                    if of in "UO"
                    else self.decode(content).astype(of)
                )
            case "random_state":
                random = np.random.RandomState()
                random.set_state(self.decode(content))
                return random
            case "class":
                if content not in self._homes:
                    raise ValueError(f"this Axonal has no class {content!r}")
                return self._build(getattr(import_module(self._homes[content]), content), value)
            case "same":
                return self._objects[content]
            case "custom" if content not in self._named[kind]:
                raise MissingCustomError(
                    f"The model uses {content!r}, which is not part of Axonal. Hand it over with "
                    "axonal.load(path, custom=[...])."
                )
        found = self._named[kind][content]
        return self._build(found, value) if len(value) > 1 else found

    def _build(self, kind: type, value: Mapping[str, Any]) -> object:
        def named(part: str) -> dict[str, Any]:
            return {name: self.decode(each) for name, each in value[part].items()}

        if "state" in value:
            built = kind(**named("parameters")).set_state(named("state"))
        elif self._migrate:
            built = self._migrate(kind, named("fields"))
        else:
            built = kind(**named("fields"))
        self._objects.append(built)
        return built
