"""The docstrings of `axonal.nn` name the parameters that the signatures have."""

import inspect
import re

import pytest

from axonal import nn

OPS = [
    f for f in vars(nn.ops).values() if inspect.isfunction(f) and f.__module__ == nn.ops.__name__
]
PUBLIC = [getattr(nn, name) for name in nn.__all__ if name != "ops"]
PUBLIC += [nn.Layer.forward, nn.Layer.parameter, *(f for f in OPS if f.__name__[0] != "_")]


@pytest.mark.parametrize("thing", PUBLIC, ids=lambda thing: thing.__qualname__)
def test_parameters_and_results_are_described(thing):
    entries = re.findall(r"^\*?(\w.*) : (.+)\n    (.+)", inspect.getdoc(thing), re.MULTILINE)
    described = {name: entry for names, *entry in entries for name in names.split(", ")}
    parameters = [p for p in inspect.signature(thing).parameters.values() if p.name != "self"]
    assert list(described) == [parameter.name for parameter in parameters]
    for parameter in parameters:
        kind, text = described[parameter.name]
        assert kind and text
        assert ("default=" in kind or "optional" in kind) == (
            parameter.default is not parameter.empty
        )
    assert ("Returns\n-------" in inspect.getdoc(thing)) == inspect.isfunction(thing)
    assert not thing.__doc__.startswith(f"{thing.__name__}(")  # What a dataclass makes up.
