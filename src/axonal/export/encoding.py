"""A table's `Encoding` as ONNX nodes, with one input for each column that the model reads."""

from collections.abc import Sequence

import numpy as np

from axonal.data.columns.derived import KEY_BASE, Combination, LevelStatistics
from axonal.data.columns.encoding import LARGEST_SCORE, Encoding
from axonal.data.columns.specification import CYCLES, Category, NumberLevels, Quantity, Scale
from axonal.data.schema.field import MISSING
from axonal.data.schema.reading import missing_numbers
from axonal.data.table import LONG_INTEGER
from axonal.engine.buffers import Array
from axonal.export.builder import Builder

_OPERATORS = {"ratio": "Div", "product": "Mul", "difference": "Sub", "sum": "Add"}

CONVENTIONS = {
    "numbers": "double; NaN if missing; false and true are 0 and 1",
    "times": "double: seconds since 1970-01-01 00:00 UTC; NaN if missing",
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
    if encoding.texts:
        raise ValueError(
            f"The model reads {', '.join(map(repr, encoding.texts))} as text, and standard ONNX "
            "cannot hash it. Train with --no-text (text_features=[] in Python)."
        )
    if not encoding.needed:
        raise ValueError("The model reads no column, so there is nothing to export.")
    given = {column.name: _numbers(builder, column) for column in encoding.quantities}
    numbers = [_without(builder, given[c.name], c.field.far) for c in encoding.quantities]
    codes = {
        c.name: _number_codes(builder, c, given[c.name])
        if isinstance(c, NumberLevels)
        else _category_codes(builder, c)
        for c in encoding.all_categories
    }
    values = [_part(builder, numbers[f.column], f.part) for f in encoding.features if f.column >= 0]
    for statistics in encoding.statistics:
        values += _statistics(builder, statistics, [codes[name] for name in statistics.names])
    values += [_combination(builder, each, numbers) for each in encoding.combinations]
    columns = []
    for index, scale in enumerate(feature.scale for feature in encoding.features):
        values[index] = node("Where", node("IsNaN", values[index]), scale.center, values[index])
        score = node("Div", node("Sub", values[index], scale.center), scale.spread)
        columns.append(node("Clip", score, -LARGEST_SCORE, LARGEST_SCORE))
    columns += [
        _rank(builder, values[index], encoding.features[index].scale) for index in encoding.ranked
    ]
    columns += [builder.cast(codes[category.name], np.float64) for category in encoding.categories]
    return builder.cast(node("Concat", *columns, axis=1), np.float32)


def _part(builder: Builder, value: str, part: str) -> str:
    node = builder.node
    if part == "value":
        return value
    if part == "gap":
        return builder.cast(node("IsNaN", value), np.float64)
    period, shift = CYCLES[part]
    shifted = node("Add", value, shift)
    return node("Sub", shifted, node("Mul", node("Floor", node("Div", shifted, period)), period))


def _combination(builder: Builder, combination: Combination, numbers: list[str]) -> str:
    left, right = numbers[combination.left], numbers[combination.right]
    if combination.operation == "ratio":
        right = builder.node("Add", builder.node("Abs", right), combination.offset)
    return builder.node(_OPERATORS[combination.operation], left, right)


def _statistics(builder: Builder, statistics: LevelStatistics, codes: list[str]) -> list[str]:
    """Looks up the statistics of levels.

    An unknown level has the code 0, which is in no stored key, so it needs no check of its own.
    """
    node, (keys, *others) = builder.node, codes
    for each in others:
        keys = node("Add", node("Mul", keys, np.int64(KEY_BASE)), each)
    places = _places(builder, statistics.keys, keys)
    rows = statistics.values.astype(np.float32)
    return [builder.cast(node("Gather", row, places), np.float64) for row in rows]


def _number_codes(builder: Builder, category: NumberLevels, numbers: str) -> str:
    """A word cannot be given as a number, so it gets the code of a missing value."""
    node, levels = builder.node, category.numbers
    gap = category.codes(np.array([np.nan]))[0]
    codes = node("Where", node("IsNaN", numbers), gap, np.int64(0))
    if len(levels) and np.abs(levels).max() < LONG_INTEGER and not (levels % 1).any():
        other = levels[0] - 1
        bounded = node("Clip", numbers, other, levels[-1] + 1)
        whole = node("Where", node("Equal", node("Floor", bounded), numbers), numbers, other)
        return node("Add", codes, _places(builder, levels, builder.cast(whole, np.int64)))
    for code, level in enumerate(levels.tolist(), 1):
        codes = node("Where", node("Equal", numbers, level), np.int64(code), codes)
    return codes


def _places(builder: Builder, known: Array, values: str) -> str:
    return builder.node(
        "LabelEncoder",
        values,
        keys_int64s=known.astype(np.int64).tolist(),
        values_int64s=list(range(1, len(known) + 1)),
        default_int64=0,
    )


def _category_codes(builder: Builder, category: Category) -> str:
    known = _codes_of_texts(category)
    codes = builder.node(
        "LabelEncoder",
        builder.input(category.name, object),
        keys_strings=list(known),
        values_int64s=list(known.values()),
        default_int64=0,
    )
    return builder.node("Unsqueeze", codes, [1])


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
        texts += [f"{word}.0"] * word.removeprefix("-").isdigit()
    codes = category.codes(np.array(texts, object)).tolist()
    known = {text: code for text, code in zip(texts, codes, strict=True) if code}
    return known | {level: code for code, level in enumerate(category.levels, 1)}


def _rank(builder: Builder, value: str, scale: Scale) -> str:
    """Linear interpolation, as a sum of one ramp between each two knots."""
    node = builder.node
    ramps = node("Div", node("Sub", value, scale.knots[:-1]), np.diff(scale.knots))
    return node("MatMul", node("Clip", ramps, 0.0, 1.0), np.diff(scale.ranks)[:, None])
