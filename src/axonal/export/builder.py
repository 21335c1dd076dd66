"""Collects the nodes of an ONNX graph."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from axonal.version import __version__

_OPSETS = {"": 18, "ai.onnx.ml": 2}
_IR_VERSION = 8


def element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Builder:
    """Builds an ONNX graph, in which a value is known by its name.

    The names of inner values start with a prefix that no input's name has.
    """

    def __init__(self, input_names: Sequence[str]) -> None:
        self._prefix = "axonal/"
        while any(name.startswith(self._prefix) for name in input_names):
            self._prefix += "/"
        self._nodes: list[NodeProto] = []
        self._numbers = count()
        self.output_axes = ["rows"]
        self._constants: list[TensorProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []

    def input(self, name: str, dtype: DTypeLike, *widths: int | str) -> str:
        self._inputs.append(
            helper.make_tensor_value_info(name, element_type(dtype), ["rows", *widths])
        )
        return name

    def output(self, name: str, value: str, dtype: DTypeLike, *widths: int) -> None:
        while name in (known.name for known in self._inputs):
            name += "_"
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        shape = [*self.output_axes, *widths]
        self._outputs.append(helper.make_tensor_value_info(name, element_type(dtype), shape))

    def constant(self, values: ArrayLike, dtype: DTypeLike | None = None) -> str:
        name = f"{self._prefix}constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.array(values, dtype, order="C"), name))
        return name

    def node(self, operator: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        """Adds a node and gives its output's name.

        An input that is not a name becomes a constant.
        """
        name = self._new_name(operator)
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        domain = "ai.onnx.ml" if operator == "LabelEncoder" else None
        self._nodes.append(
            helper.make_node(operator, names, [name], name, domain=domain, **attributes)
        )
        return name

    def scan(
        self,
        starts: Sequence[str],
        series: Sequence[str],
        step: Callable[[Sequence[str], Sequence[str]], Sequence[str]],
        dtype: DTypeLike,
    ) -> list[str]:
        """Loops `states = step(states, items)` over the first axis of `series`.

        Returns, for each state, its values at all steps.
        """
        states, items = ([self._new_name("step") for _ in part] for part in (starts, series))
        outer, self._nodes = self._nodes, []
        results = [self.node("Identity", state) for state in [*step(states, items)] * 2]
        inputs, outputs = (
            [helper.make_tensor_value_info(name, element_type(dtype), None) for name in names]
            for names in (states + items, results)
        )
        body, self._nodes = helper.make_graph(self._nodes, "step", inputs, outputs), outer
        names = [self._new_name("Scan") for _ in results]
        self._nodes.append(
            helper.make_node(
                "Scan", [*starts, *series], names, body=body, num_scan_inputs=len(series)
            )
        )
        return names[len(starts) :]

    def _new_name(self, kind: str) -> str:
        return f"{self._prefix}{kind}{next(self._numbers)}"

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.node("Cast", value, to=element_type(dtype))

    def columns(self, value: str, start: int, stop: int) -> str:
        return self.node("Slice", value, [start], [stop], [1])

    def model(self, metadata: dict[str, str]) -> ModelProto:
        graph = helper.make_graph(
            self._nodes, "axonal", self._inputs, self._outputs, self._constants
        )
        model = helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="axonal",
            producer_version=__version__,
        )
        helper.set_model_props(model, metadata)
        return model
