"""Python objects as JSON and tensors. Decoding builds only the classes that it is handed."""

import inspect
import math
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any

import numpy as np

from axonal.engine.buffers import Array
from axonal.formulas.activations import ACTIVATIONS, ActivationFunction
from axonal.nn.layers import Layer

# Each belongs to the running program, not to the model.
_UNSAVED_ATTRIBUTES = ("callback", "checkpoint", "_metadata_request")


def _is_estimator(thing: Any) -> bool:
    return hasattr(thing, "get_params")


def is_listed(kind: type, homes: Mapping[str, str]) -> bool:
    """`homes` gives the module of each class that a file may name."""
    return homes.get(kind.__name__) == kind.__module__


class Encoder:
    """Anything but a JSON scalar or a list becomes an object whose first key names its kind."""

    def __init__(self, homes: Mapping[str, str]) -> None:
        self.tensors: dict[str, Array] = {}
        self._homes = homes
        self._objects: dict[int, tuple[int, Any]] = {}

    def encode(self, value: Any) -> Any:
        match value:
            case np.generic():
                return self.encode(value.item())
            case float() if not math.isfinite(value):
                return {"float": str(value)}
            case None | bool() | int() | float() | str():
                return value
            case list():
                return list(map(self.encode, value))
            case tuple() | range():
                return {"tuple": list(map(self.encode, value))}
            case dict():
                return {"dict": [[self.encode(k), self.encode(v)] for k, v in value.items()]}
            case np.ndarray():
                return self._array(value)
            case np.dtype():
                return value.name
            case np.random.RandomState():
                return {"random_state": self.encode(value.get_state())}
            case ActivationFunction():
                return {"activation" if value in ACTIVATIONS.values() else "custom": value.name}
        return self._object(value)

    def _array(self, array: Array) -> Any:
        if array.dtype.kind in "UO":
            return {"array": self.encode(array.tolist()), "of": array.dtype.kind}
        if array.dtype.kind in "mM":
            return {"array": self.encode(array.astype(np.int64)), "of": array.dtype.name}
        if array.dtype.kind not in "biuf":
            raise TypeError(f"An array of {array.dtype} cannot be saved.")
        name = str(len(self.tensors))
        self.tensors[name] = np.array(array, order="C")
        return {"tensor": name}

    def _object(self, value: Any) -> Any:
        if id(value) in self._objects:
            return {"same": self._objects[id(value)][0]}
        kind = type(value)
        listed = is_listed(kind, self._homes)
        if not (listed or isinstance(value, Layer) or _is_estimator(value)):
            raise TypeError(f"A model that holds a {kind.__name__} cannot be saved: {value!r}.")
        if _is_estimator(value):
            fields = {n: v for n, v in value.__getstate__().items() if n not in _UNSAVED_ATTRIBUTES}
        else:
            names = list(inspect.signature(kind).parameters)
            if absent := [name for name in names if not hasattr(value, name)]:
                raise TypeError(f"To be saved, {kind.__name__} must keep {absent} as attributes.")
            fields = {name: getattr(value, name) for name in names}
        encoded = {name: self.encode(field) for name, field in fields.items()}
        self._objects[id(value)] = len(self._objects), value
        return {"class" if listed else "custom": kind.__name__, "fields": encoded}


class MissingCustomError(ValueError):
    pass


class Decoder:
    def __init__(
        self, homes: Mapping[str, str], custom: Iterable[Any], tensors: Mapping[str, Array]
    ) -> None:
        self._named: dict[str, Mapping[str, Any]] = {
            "activation": ACTIVATIONS,
            "custom": {
                c.name if isinstance(c, ActivationFunction) else c.__name__: c for c in custom
            },
            "tensor": tensors,
        }
        self._homes = homes
        self._objects: list[Any] = []

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self.decode, value))
        if not isinstance(value, dict):
            return value
        kind, content = next(iter(value.items()))
        match kind:
            case "float":
                return float(content)
            case "tuple":
                return tuple(self.decode(content))
            case "dict":
                return dict(self.decode(content))
            case "array":
                of = value["of"]
                return (
                    np.array(self.decode(content), of)
                    if of in "UO"
                    else self.decode(content).view(of)
                )
            case "random_state":
                random = np.random.RandomState()
                random.set_state(self.decode(content))
                return random
            case "class":
                module = import_module(self._homes[content])
                return self._build(getattr(module, content), value["fields"])
            case "same":
                return self._objects[content]
            case "custom" if content not in self._named[kind]:
                raise MissingCustomError(
                    f"The model uses {content!r}, which is not part of Axonal. Hand it over with "
                    "axonal.load(path, custom=[...])."
                )
        found = self._named[kind][content]
        return self._build(found, value["fields"]) if "fields" in value else found

    def _build(self, kind: Any, encoded: Mapping[str, Any]) -> Any:
        fields = {name: self.decode(field) for name, field in encoded.items()}
        if _is_estimator(kind):
            built = kind.__new__(kind)
            built.__setstate__(fields)
        else:
            built = kind(**fields)
        self._objects.append(built)
        return built
