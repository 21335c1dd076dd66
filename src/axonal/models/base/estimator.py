"""What every estimator is made of: declared parameters, declared state, and their docstring."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import Field, dataclass, field, fields
from typing import Any, ClassVar, Literal, Self, TypeVar, dataclass_transform

from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from axonal.docstrings import Entry, complete, entries, hide_annotations, with_entries
from axonal.engine.buffers import Array
from axonal.models.base import glossary
from axonal.models.base.parameters import constraints, in_words
from axonal.models.base.sklearn_private import check_parameters

_Class = TypeVar("_Class", bound=type)
_SELF = {"self": Entry("object", "This estimator.")}
# What scikit-learn's `set_output` chose, and its name in a state.
OUTPUT_CONFIG, _OUTPUT = "_sklearn_output_config", "set_output"
_NO_STATE = ("callback", "checkpoint", "_metadata_request", OUTPUT_CONFIG)


def fitted(*, init: Literal[False] = False) -> Any:
    """Declares an attribute that `fit` sets and a model file holds. Its name ends in `_`."""
    return field(init=init)


@dataclass_transform(eq_default=False, field_specifiers=(field, fitted))
def estimator(cls: _Class) -> _Class:
    """Writes the constructor and the checks of the parameters from the annotated fields.

    It also completes the docstrings of the class and of its public methods, from those of the base
    classes and from the glossary.
    """
    made: Any = dataclass(eq=False, repr=False)(cls)
    parameters = _parameters(made)
    made._parameter_constraints = {f.name: constraints(f.type) for f in parameters}
    hide_annotations(made.__init__, ["self", *made._parameter_constraints])
    cls.__doc__ = _class_docstring(cls, parameters)
    arguments = glossary.PARAMETERS | entries(getattr(cls, "_arguments", None), "Parameters")
    for name, method in vars(cls).items():
        method = getattr(method, "fn", method)  # Behind `available_if`.
        if inspect.isfunction(method) and not name.startswith("_"):
            gives_self = inspect.signature(method).return_annotation is Self
            complete(method, arguments, _SELF if gives_self else {})
    return cls


def _parameters(cls: Any) -> list[Field[Any]]:
    """Orders the parameters: the positional ones, the class's own, and last the shared ones."""
    declared = [name for base in cls.__mro__ for name in inspect.get_annotations(base)]
    found = (each for each in fields(cls) if each.init)
    return sorted(found, key=lambda each: 1 + declared.index(each.name) if each.kw_only else 0)


def _class_docstring(cls: type, parameters: list[Field[Any]]) -> str:
    """Completes the class's docstring. A parameter's type and default come from its field."""
    texts = _inherited(cls, "Parameters", glossary.PARAMETERS)
    for each in parameters:
        if each.name in texts:
            kinds = " or ".join(map(in_words, constraints(each.type)))
            texts[each.name] = Entry(f"{kinds}, default={each.default!r}", texts[each.name].text)
    attributes = _inherited(cls, "Attributes", glossary.ATTRIBUTES)
    computed = [name for name in attributes if isinstance(getattr(cls, name, None), property)]
    text = with_entries(cls.__doc__, "Parameters", [each.name for each in parameters], texts)
    return with_entries(text, "Attributes", [*state_names(cls), *computed], attributes)


def _inherited(cls: type, heading: str, shared: Mapping[str, Entry]) -> dict[str, Entry]:
    found = dict(shared)
    for base in reversed(cls.__mro__):
        if not base.__module__.startswith("sklearn"):
            found |= entries(base.__doc__, heading)
    return found


def state_names(cls: type) -> tuple[str, ...]:
    """The fitted attributes, which the class and its bases annotate with a trailing underscore."""
    names = (name for base in cls.__mro__ for name in inspect.get_annotations(base))
    return tuple(dict.fromkeys(n for n in names if n.endswith("_") and not n.startswith("_")))


@estimator
class Estimator(BaseEstimator):
    """The base of Axonal's estimators. Whatever one compiles to run lies in `_runtime`.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns of `X`, where it is a matrix.
    feature_names_in_ : ndarray
        The names of those columns, where `X` had any.
    """

    n_features_in_: int = fitted()
    feature_names_in_: Array = fitted()

    _fitted_attribute: ClassVar[str]
    """The model counts as fitted once it has this."""
    _arguments: ClassVar[str | None] = None
    """A docstring with the family's own text for arguments such as `X`."""

    def get_state(self) -> dict[str, Any]:
        """All that the model has learnt, which a model file holds beside the parameters.

        Returns
        -------
        dict
            The fitted attributes by name. They are not copies.
        """
        own, names = vars(self), state_names(type(self))
        if not _is_ours(type(self)):
            names += tuple(self.__getstate__().keys() - {*self.get_params(), *_NO_STATE})
        state = {name: value for name, value in own.items() if name in names}
        return state | ({_OUTPUT: own[OUTPUT_CONFIG]} if OUTPUT_CONFIG in own else {})

    def set_state(self, state: Mapping[str, Any]) -> Self:
        """Makes this the model that has learnt `state`.

        Parameters
        ----------
        state : dict
            Fitted attributes by name, as `get_state` gives them.
        """
        unknown = state.keys() - {*state_names(type(self)), _OUTPUT}
        if unknown and _is_ours(type(self)):
            raise ValueError(f"{type(self).__name__} has no attributes {sorted(unknown)}.")
        with Transaction(self, afresh=True):
            self.__setstate__({OUTPUT_CONFIG if n == _OUTPUT else n: v for n, v in state.items()})
        return self

    def _validate_params(self) -> None:
        check_parameters(self)

    def _restored(self) -> None:
        """Checks a state that came from outside, and joins its arrays to the engine's."""

    def _require_fitted(self) -> None:
        if self._fitted_attribute not in self.__dict__:
            check_is_fitted(self)

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted_attribute in self.__dict__

    def __getstate__(self) -> dict[str, Any]:
        return {name: v for name, v in super().__getstate__().items() if name != "_runtime"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            self._restored()


class FloatTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    """The mixin for a `transform` that gives numbered columns, in the float type of training."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _is_ours(cls: type) -> bool:
    """Whether it is Axonal's class. A user's subclass declares no state, so all of it is saved."""
    return cls.__module__.startswith("axonal.")


class Transaction:
    """A `with` block that leaves the model as it was if it ends in an error or Ctrl-C.

    Attributes that the block assigns are put back. For a change in place, append a function to
    `undo`. With `afresh`, the block starts without the attributes of an earlier fit.
    """

    def __init__(self, model: BaseEstimator, afresh: bool = False) -> None:
        self.undo: list[Callable[[], object]] = []
        self._attributes, self._afresh = vars(model), afresh

    def __enter__(self) -> Self:
        self._before = self._attributes.copy()
        if self._afresh:
            for name in self._before:
                if name.endswith("_") or name == "_runtime":
                    del self._attributes[name]
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is not None:
            for undo in reversed(self.undo):
                undo()
            for name in self._attributes.keys() - self._before.keys():
                del self._attributes[name]
            self._attributes.update(self._before)
