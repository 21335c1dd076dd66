"""Every public name is described in full, as its signature has it, and the examples run."""

import dataclasses
import doctest
import inspect

import pytest
from sklearn.base import BaseEstimator

import axonal
from axonal import nn, plots, theory
from axonal.data.options import ReadOptions
from axonal.docstrings import entries, sections, with_entries
from axonal.models.base.estimator import state_names
from axonal.workflows import evaluation, exporting, prediction, results, training


def is_ours(thing):
    module = getattr(thing, "__module__", None) or ""
    return module.startswith("axonal")


def public_things():
    found = [axonal.to_onnx, training.train, prediction.predict, evaluation.evaluate]
    found += [results.info, exporting.export, ReadOptions, training.TrainOptions]
    for module in (axonal, nn, plots, theory):
        found += [getattr(module, name) for name in module.__all__]
    found += [f for n, f in vars(nn.ops).items() if n[0] != "_" and inspect.getmodule(f) is nn.ops]
    return list(dict.fromkeys(thing for thing in found if callable(thing) and is_ours(thing)))


def methods_of(kind):
    found = (inspect.getattr_static(kind, name) for name in dir(kind) if name[0] != "_")
    found = (getattr(method, "fn", method) for method in found)  # Behind `available_if`.
    return [method for method in found if inspect.isfunction(method) and is_ours(method)]


THINGS = public_things()
CLASSES = [kind for kind in THINGS if inspect.isclass(kind) and not issubclass(kind, Exception)]
ESTIMATORS = [kind for kind in CLASSES if issubclass(kind, BaseEstimator)]
METHODS = [method for kind in (*ESTIMATORS, nn.Layer) for method in methods_of(kind)]
FUNCTIONS = list(dict.fromkeys([*filter(inspect.isfunction, THINGS), *METHODS]))


def name_of(thing):
    return thing.__qualname__


def assert_describes(docstring, heading, names):
    described = entries(docstring, heading)
    assert list(described) == list(names)
    assert all(entry.text for entry in described.values())


@pytest.mark.parametrize("thing", THINGS, ids=name_of)
def test_it_has_a_summary_that_needs_no_other_page(thing):
    summary = sections(thing.__doc__)[""]
    assert summary and not summary.startswith(f"{thing.__name__}(")  # What a dataclass makes up.
    assert ".md" not in thing.__doc__


@pytest.mark.parametrize("function", FUNCTIONS, ids=name_of)
def test_a_function_describes_its_parameters_and_its_result(function):
    found = sections(function.__doc__)
    names = [name for name in inspect.signature(function).parameters if name != "self"]
    assert found[""]
    assert_describes(function.__doc__, "Parameters", names)
    assert ("Returns" in found) == (function.__annotations__["return"] is not None)


@pytest.mark.parametrize("kind", CLASSES, ids=name_of)
def test_a_class_describes_its_parameters(kind):
    is_result = dataclasses.is_dataclass(kind) and kind.__module__.startswith("axonal.theory")
    heading = "Attributes" if is_result else "Parameters"
    assert_describes(kind.__doc__, heading, inspect.signature(kind).parameters)


@pytest.mark.parametrize("kind", ESTIMATORS, ids=name_of)
def test_an_estimator_describes_its_attributes_and_its_example_runs(kind):
    computed = [n for n in dir(kind) if n[0] != "_" and n[-1] == "_" and n not in state_names(kind)]
    assert set(entries(kind.__doc__, "Attributes")) == {*state_names(kind), *computed}
    example = sections(kind.__doc__)["Examples"]
    test = doctest.DocTestParser().get_doctest(example, {}, kind.__name__, None, 0)
    failed, tried = doctest.DocTestRunner().run(test)
    assert tried and not failed


def test_a_section_is_completed_in_the_order_asked_for():
    own = "Does it.\n\nParameters\n----------\nb, c : int\n    Two\n    lines."
    own += "\n\nReturns\n-------\nint"
    known = entries("Parameters\n----------\na\n    Shared.", "Parameters") | entries(
        own, "Parameters"
    )
    assert with_entries(own, "Parameters", "ab", known) == own.replace("b, c", "a\n    Shared.\nb")
