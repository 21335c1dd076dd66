"""Completes NumPy-style docstrings, so that the text of a shared parameter is written once."""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

_ORDER = ("Parameters", "Attributes", "Returns", "Yields", "Raises", "Notes", "Examples")
_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_ENTRY = re.compile(r"^(\S.*?)(?: : (.*))?$((?:\n(?: .*)?$)*)", re.MULTILINE)


class Entry(NamedTuple):
    """What a docstring says of one parameter or attribute. `kind` is its type, in words."""

    kind: str
    text: str


def sections(docstring: str | None) -> dict[str, str]:
    """The text under each heading. What comes before the first is under ""."""
    summary, *rest = _HEADING.split(inspect.cleandoc(docstring or "") + "\n")
    found = zip(["", *rest[::2]], [summary, *rest[1::2]], strict=True)
    return {heading: text.strip("\n") for heading, text in found}


def entries(docstring: str | None, heading: str) -> dict[str, Entry]:
    """By name. An entry for `a, b` counts for both."""
    return {
        name.strip("* "): Entry(kind, textwrap.dedent(text).strip())
        for names, kind, text in _ENTRY.findall(sections(docstring).get(heading, ""))
        for name in names.split(",")
    }


def with_entries(
    docstring: str | None, heading: str, names: Iterable[str], known: Mapping[str, Entry]
) -> str:
    """The docstring with a section of those names in order, as far as they are `known`."""
    lines = [
        f"{name}{' : ' if entry.kind else ''}{entry.kind}\n{textwrap.indent(entry.text, '    ')}"
        for name in names
        if (entry := known.get(name))
    ]
    found = sections(docstring) | {heading: "\n".join(lines)}
    parts = [f"{h}\n{'-' * len(h)}\n{found[h]}" for h in _ORDER if found.get(h)]
    return "\n\n".join([found[""], *parts])


def complete(
    function: Callable[..., object], shared: Mapping[str, Entry], returns: Mapping[str, Entry]
) -> None:
    """Describes the parameters that the docstring leaves out, and the result if it has none."""
    known = {**shared, **entries(function.__doc__, "Parameters")}
    names = inspect.signature(function).parameters
    text = with_entries(function.__doc__, "Parameters", names, known)
    if "Returns" not in sections(text):
        text = with_entries(text, "Returns", returns, returns)
    function.__doc__ = text
    hide_annotations(function, names)


def hide_annotations(function: Callable[..., object], order: Iterable[str]) -> None:
    """Spelt out, they would fill the page of `help`. The docstring has the types in words."""
    parameters = inspect.signature(function).parameters
    plain = [parameters[name].replace(annotation=inspect.Parameter.empty) for name in order]
    vars(function)["__signature__"] = inspect.Signature(plain)
