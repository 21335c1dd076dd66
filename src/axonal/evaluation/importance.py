"""How much the loss on held-out rows rises when a column is shuffled."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from axonal.data.copies import with_each_replaced
from axonal.data.rows import Rows
from axonal.engine.buffers import Array
from axonal.evaluation.forecasts import forecasts
from axonal.evaluation.metrics import main_loss, mean_loss, row_losses
from axonal.evaluation.scores import Evidence, Jackknife, margin

_MOST_ROWS, _FEWEST_ROWS, _MOST_SHUFFLES = 5000, 50, 20
# Shuffling costs a prediction of all columns for each column, so wide tables use fewer rows.
_CELLS = 50_000_000


class Rise(NamedTuple):
    """How much the main loss rises, and half the width of its 95% interval."""

    amount: float
    margin: float


def permutation_importance(evidence: Evidence) -> list[dict[str, Rise]]:
    """For each target, the rise for each column. A small table is shuffled several times."""
    names = list(dict.fromkeys(n for model, _ in evidence.folds for n in model.encoding_.needed))
    random, rows = np.random.default_rng(0), evidence.rows
    budget = max(_FEWEST_ROWS, min(_MOST_ROWS, _CELLS // len(names) ** 2))
    shuffles = min(_MOST_SHUFFLES, max(1, budget // rows.table.rows))
    chosen = random.permutation(rows.table.rows) < budget
    ends = np.cumsum([each.table.rows for _, each in evidence.folds])
    losses = np.concatenate(
        [
            np.stack(list(_losses(model, own.take(mask), rows, names, shuffles, random)), axis=1)
            for (model, own), mask in zip(evidence.folds, np.split(chosen, ends[:-1]), strict=True)
            if mask.any()
        ],
        axis=2,
    )
    jackknife, found = Jackknife(*(each[chosen] for each in evidence.jackknife)), []
    for forecast, by_column in zip(evidence.forecasts, losses, strict=True):
        before, *after = (jackknife.values(mean_loss(main_loss(forecast), c)) for c in by_column)
        rises = (Rise(each[0] - before[0], margin(each - before)) for each in after)
        found.append(dict(zip(names, rises, strict=True)))
    return found


def _losses(
    model: Any,
    own: Rows,
    donors: Rows,
    names: list[str],
    shuffles: int,
    random: np.random.Generator,
) -> Iterator[Array]:
    """Yields losses of shape (targets, rows): for the rows as they are, then for each column.

    A column is shuffled by giving it the values of random rows of `donors`.
    """
    count = shuffles * own.table.rows
    kept = [*names, *filter(None, (model.origin_.offset, model.origin_.censored))]
    columns = {name: np.tile(own.table.columns[name], shuffles) for name in kept}
    table = own.table._replace(columns=columns, rows=count)
    # All columns use the same donors, so that chance hardly affects how they compare.
    drawn = np.resize(random.permutation(donors.table.rows), count)
    others = {name: donors.table.columns[name][drawn] for name in names}
    for copies, changed in chain([(1, table)], with_each_replaced(table, others)):
        found = [
            row_losses(forecast, np.tile(y, copies * shuffles)).reshape(copies, shuffles, -1)
            for forecast, y in zip(forecasts(model, changed), own.targets.values(), strict=True)
        ]
        yield from np.stack(found, axis=1).mean(axis=2)
