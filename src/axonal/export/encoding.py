"""A table's `Encoding` as ONNX nodes, with one input for each column that the model reads."""

from collections.abc import Sequence

import numpy as np

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.specification import Category, NumberLevels, Quantity
from axonal.data.schema.field import MISSING
from axonal.data.schema.reading import missing_numbers
from axonal.data.table import LONG_INTEGER
from axonal.export.builder import Builder
from axonal.export.network import add_network
from axonal.nn.network import Network

CONVENTIONS = {
    "numbers": "double; NaN if missing; false and true are 0 and 1",
    "times": "double: seconds since 1970-01-01 00:00 on the column's own clock; NaN if missing",
    "categories": (
        "string, as two or more training rows wrote it, or else in NFKC, trimmed and case-folded, "
        'with whole numbers as "7" and not "07"; empty if missing'
    ),
}


def add_encoding(builder: Builder, encoding: Encoding) -> str:
    """Gives the float32 matrix that `Encoding.encode` would."""
    node = builder.node
    if encoding.photos:
        raise ValueError(f"ONNX cannot open the photos that {encoding.photos[0]!r} names.")
    if free := [name for name in encoding.texts if not isinstance(encoding.needed[name], Category)]:
        raise ValueError(
            f"The model reads {', '.join(map(repr, free))} as free text, and standard ONNX "
            "cannot hash it. Train with --no-text (text_features=[] in Python)."
        )
    if not encoding.needed:
        raise ValueError("The model reads no column, so there is nothing to export.")
    given = {column.name: _numbers(builder, column) for column in encoding.quantities}
    sources = [_without(builder, given[c.name], c.field.far) for c in encoding.quantities]
    scores = []
    for column in encoding.all_categories:
        if isinstance(column, NumberLevels):
            codes = _number_codes(builder, column, given[column.name])
        else:
            cells, known = builder.input(column.name, object), _codes_of_texts(column)
            codes = node("Unsqueeze", _looked_up(builder, cells, known), [1])
            scores += [_text_scores(builder, column, cells, list(known))] if column.text else []
        sources.append(builder.cast(codes, np.float64))
    x = node("Concat", *sources, *scores, axis=1)
    no_layers = Network([], encoding.source_width, float)
    return builder.cast(add_network(builder, no_layers, encoding.forward, x)[0], np.float32)


def _number_codes(builder: Builder, category: NumberLevels, numbers: str) -> str:
    """A word cannot be given as a number, so it gets the code of a missing value."""
    node, levels = builder.node, category.numbers
    gap = category.codes(np.array([np.nan]))[0]
    codes = node("Where", node("IsNaN", numbers), gap, np.int64(0))
    if len(levels) and np.abs(levels).max() < LONG_INTEGER and not (levels % 1).any():
        other = levels[0] - 1
        bounded = node("Clip", numbers, other, levels[-1] + 1)
        whole = node("Where", node("Equal", node("Floor", bounded), numbers), numbers, other)
        known = dict(zip(map(int, levels), category.number_codes[1:].tolist(), strict=True))
        return node("Add", codes, _looked_up(builder, builder.cast(whole, np.int64), known))
    for code, level in zip(category.number_codes[1:], levels.tolist(), strict=True):
        codes = node("Where", node("Equal", numbers, level), np.int64(code), codes)
    return codes


def _looked_up(builder: Builder, cells: str, known: dict[str, int] | dict[int, int]) -> str:
    """The code of each text or whole number, or 0 if it is not `known`."""
    is_whole = any(isinstance(key, int) for key in known)
    keys = {"keys_int64s" if is_whole else "keys_strings": list(known)}
    codes = list(known.values())
    return builder.node("LabelEncoder", cells, **keys, values_int64s=codes, default_int64=0)


def _text_scores(builder: Builder, category: Category, cells: str, texts: list[str]) -> str:
    """Known levels need no hashing. Any other cell gets the scores of an empty one."""
    assert category.text is not None
    table = category.text.outputs(np.array(["", *texts], object)).T.astype(np.float64)
    rows = _looked_up(builder, cells, {text: row for row, text in enumerate(texts, 1)})
    return builder.node("Gather", table, rows)


def _numbers(builder: Builder, column: Quantity) -> str:
    node = builder.node
    numbers = node("Unsqueeze", builder.input(column.name, np.float64), [1])
    declared = missing_numbers(column.field.missing, column.field.decimal)
    return numbers if column.is_time else _without(builder, numbers, declared.tolist())


def _without(builder: Builder, numbers: str, gaps: Sequence[float]) -> str:
    for gap in gaps:
        numbers = builder.node("Where", builder.node("Equal", numbers, gap), np.nan, numbers)
    return numbers


def _codes_of_texts(category: Category) -> dict[str, int]:
    """ONNX matches text exactly, so each usual way to write a level is listed with its code."""
    words = [*category.levels, *sorted(MISSING), *category.field.missing, "true", "false"]
    texts = [*category.written, "NaN", "NaT"]
    for word in words:
        texts += [word, word.capitalize(), word.title(), word.upper()]
        if word.removeprefix("-").isdigit():
            texts.append(f"{word}.0")
    codes = category.codes(np.array(texts, object)).tolist()
    known = {text: code for text, code in zip(texts, codes, strict=True) if code}
    return known | {level: code for code, level in enumerate(category.levels, 1)}
