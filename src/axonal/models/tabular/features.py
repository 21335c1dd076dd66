"""Learns how a table becomes the members' inputs."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.survey import Survey
from axonal.data.rows import Rows
from axonal.engine.buffers import Array


class FeatureSettings(NamedTuple):
    """All of an estimator's that the inputs depend on."""

    is_class: bool
    seed: int
    text: Sequence[object] | None = None
    """The estimator's `text_features`."""
    monotone: Collection[str] = ()
    """Columns that may reach the members only as their own value and gap."""
    encoding: Encoding | None = None
    """That of these very rows, if it is known already."""


def learn_inputs(settings: FeatureSettings, rows: Rows) -> tuple[Encoding, Array]:
    """The encoding, and the matrix on which the members train."""
    encoding = (settings.encoding or Encoding.learn(rows.table)).require_columns(rows.table.rows)
    return encoding, encoding.encode(rows.table, np.float32)


def learn_streamed(settings: FeatureSettings, survey: Survey) -> Encoding:
    """The encoding of a table that is too large to hold."""
    return (settings.encoding or survey.encoding()).require_columns(survey.rows)
