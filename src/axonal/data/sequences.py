"""Sequences of different lengths, and the padded matrices that a network takes them in."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_array

from axonal.engine.buffers import Array


class Sequences(NamedTuple):
    steps: Array
    """A row for each step of the first sequence, then of the next."""
    lengths: Array

    @staticmethod
    def of(X: Any) -> "Sequences":
        """Takes an array of (sequences, steps, features), or a list of (steps, features).

        With one feature, that axis may be left out.
        """
        if is_ragged(X):
            parts = [np.asarray(part) for part in X]
            for number, part in enumerate(parts):
                if part.ndim not in (1, 2) or not len(part) or part.shape[1:] != parts[0].shape[1:]:
                    raise ValueError(
                        f"Sequence {number} has the shape {part.shape}. Each needs at least one "
                        "step, and as many features as the others."
                    )
            steps, lengths = np.concatenate(parts), np.array(list(map(len, parts)))
        else:
            X = check_array(X, allow_nd=True, ensure_all_finite=False, input_name="X")
            if X.ndim > 3 or not X.size:
                raise ValueError(f"X must be (sequences, steps, features), not {X.shape}.")
            steps, lengths = X.reshape(X.shape[0] * X.shape[1], -1), np.full(len(X), X.shape[1])
        steps = check_array(steps.reshape(len(steps), -1), input_name="X")
        return Sequences(steps, lengths)

    def buckets(self) -> Iterator["Bucket"]:
        """Groups the sequences by length, within a factor of √2, so that little is padding."""
        grades = np.ceil(2 * np.log2(self.lengths))
        starts = np.cumsum(self.lengths) - self.lengths
        for grade in np.unique(grades):
            rows = np.flatnonzero(grades == grade)
            yield Bucket(rows, starts[rows], self.lengths[rows])


def is_ragged(X: Any) -> bool:
    listed = isinstance(X, list | tuple) or (getattr(X, "dtype", None) == object and X.ndim == 1)  # noqa: E721
    return listed and len(X) > 0 and np.ndim(next(iter(X))) > 0


class Bucket(NamedTuple):
    rows: Array
    starts: Array
    lengths: Array

    @property
    def length(self) -> int:
        return int(self.lengths.max())

    def present(self) -> Array:
        """A mask of shape (sequences, steps) that is true for real steps, and false for padding."""
        return np.arange(self.length) < self.lengths[:, None]

    def places(self) -> Array:
        """For each of (sequences, steps), its row among all steps.

        Padding repeats the last step.
        """
        return self.starts[:, None] + np.minimum(np.arange(self.length), self.lengths[:, None] - 1)

    def inputs(self, steps: Array, dtype: Any) -> Array:
        """The padded input, with a row for each sequence.

        Each step has its features and then a mark for `PaddedSteps`: 0 for padding, 2 for the last
        real step, and 1 for any other.
        """
        padded = np.zeros((len(self.rows), self.length, steps.shape[1] + 1), dtype)
        whole = len(steps) == len(self.rows) * self.length == self.lengths.sum()
        padded[..., :-1] = steps.reshape(*padded.shape[:2], -1) if whole else steps[self.places()]
        padded[..., -1] = self.present()
        padded[np.arange(len(padded)), self.lengths - 1, -1] = 2
        return padded.reshape(len(padded), -1)
