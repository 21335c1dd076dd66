"""Turns the columns of format versions 1 and 2 into those that have a `Field`."""

from dataclasses import replace
from typing import Any

import numpy as np

from axonal.data.columns.specification import Category, NumberLevels, Quantity
from axonal.data.options import ReadOptions
from axonal.data.schema.field import Field
from axonal.data.schema.inference import TalliedColumn
from axonal.data.schema.numerals import CLOCK
from axonal.data.schema.schema import FileHints, infer_fields
from axonal.data.schema.tally import Tally

# Bounds were missing values, and every time counted in UTC.
_OLD = Field("number", has_bounds=False, zone="UTC")


class Spelling:
    """Version 2 had this class in place of `Field`."""


def field_of_spelling(kind: str = "number", **settings: Any) -> Field:
    """From the fields of a `Spelling`."""
    if kind == "text":
        return Field("category", missing=settings["missing"])
    if kind == "time":
        return replace(_OLD, type="date", **settings)
    return replace(
        _OLD, type="duration" if settings.get("unit") == CLOCK else "number", zone="", **settings
    )


def quantity(fields: dict[str, Any]) -> Quantity:
    """From the fields of an older `Quantity`."""
    if "spelling" in fields:
        field = fields.pop("spelling")
    elif fields.pop("is_time"):
        field = replace(_OLD, type="date", first_year=1969)
    else:
        field = replace(_OLD, percent=0, zone="")  # In version 1, 12% was read as 12.
    largest = max(field.largest_bare, -3 * fields["low"], 3 * fields["high"])
    codes = fields.pop("levels", None)
    field = replace(
        field, far=fields.pop("sentinels", ()), largest_bare=largest, has_codes=codes is not None
    )
    if codes is not None:
        levels = NumberLevels(fields["name"], codes.tolist(), field=field, has_vectors=False)
        fields["category"] = levels
    return Quantity(field=field, **fields)


def category(fields: dict[str, Any]) -> Category:
    """From the fields of an older `Category`."""
    if "spelling" in fields:
        old = fields.pop("spelling")
        field = Field(missing=old.missing, notation=old if old.is_quantity else None)
    else:
        tally = Tally.of(np.array(fields["levels"] + fields["rare"], object))
        column = TalliedColumn("", tally, Field(is_declared=True))
        field = Field(notation=infer_fields([column], ReadOptions(), FileHints())[0].notation)
    return Category(field=field, **fields)
