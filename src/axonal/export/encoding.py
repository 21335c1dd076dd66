"""A table's `Encoding` as ONNX nodes, with one input for each column that the model reads."""

import numpy as np

from axonal.data.columns.encoding import LARGEST_SCORE, Encoding
from axonal.data.columns.specification import CYCLES, Category, Quantity, Scale
from axonal.data.columns.spelling import MISSING
from axonal.export.builder import Builder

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
    if not encoding.quantities and not encoding.categories:
        raise ValueError("The model reads no column, so there is nothing to export.")
    numbers = [_numbers(builder, column) for column in encoding.quantities]
    values, columns = [], []
    for column, part, scale in encoding.features:
        value = numbers[column]
        if part == "gap":
            value = builder.cast(node("IsNaN", value), np.float64)
        elif part != "value":
            period, shift = CYCLES[part]
            shifted = node("Add", value, shift)
            value = node(
                "Sub", shifted, node("Mul", node("Floor", node("Div", shifted, period)), period)
            )
        values.append(node("Where", node("IsNaN", value), scale.center, value))
        score = node("Div", node("Sub", values[-1], scale.center), scale.spread)
        columns.append(node("Clip", score, -LARGEST_SCORE, LARGEST_SCORE))
    columns += [
        _rank(builder, values[index], encoding.features[index].scale) for index in encoding.ranked
    ]
    for category in encoding.categories:
        known = _codes_of_texts(category)
        codes = node(
            "LabelEncoder",
            builder.input(category.name, object),
            keys_strings=list(known),
            values_int64s=list(known.values()),
            default_int64=0,
        )
        columns.append(builder.cast(node("Unsqueeze", codes, [1]), np.float64))
    return builder.cast(node("Concat", *columns, axis=1), np.float32)


def _numbers(builder: Builder, column: Quantity) -> str:
    node = builder.node
    numbers = node("Unsqueeze", builder.input(column.name, np.float64), [1])
    declared = column.spelling.missing_numbers.tolist() if not column.is_time else []
    for missing in (*column.sentinels, *declared):
        numbers = node("Where", node("Equal", numbers, missing), np.nan, numbers)
    return numbers


def _codes_of_texts(category: Category) -> dict[str, int]:
    """ONNX matches text exactly, so each usual way to write a level is listed with its code."""
    words = [*category.levels, *sorted(MISSING), *category.spelling.missing, "true", "false"]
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
