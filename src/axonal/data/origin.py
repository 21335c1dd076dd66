"""What a model keeps about the table that it was trained on, beside its columns."""

from dataclasses import dataclass

from axonal.data.schema.field import Field

UNNAMED = "(unnamed)"
"""Stands for the name of a column whose values came apart from the table."""


@dataclass(frozen=True)
class Origin:
    """Its fields are part of the file format."""

    names: list[str]
    """Of all columns, in their order."""
    targets: dict[str, Field]
    """Empty if they were handed over apart from the table."""
    separator: str = ""
    has_header: bool = True
    weight: str | None = None
    """The column that said how much each row counts."""
    exposure: str | None = None
    """The column of the time or amount at risk, per which the model predicts."""
    offset: str | None = None
    """The column of the known part of each prediction."""
    censored: str | None = None
    """The column that said which times had not ended yet."""
