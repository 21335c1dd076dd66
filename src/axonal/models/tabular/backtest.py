"""One small network, trained on the earlier rows, shows how errors grow on the later ones."""

from collections.abc import Callable

import numpy as np

from axonal.engine.buffers import Array
from axonal.models.tabular.blending import raw_outputs
from axonal.models.tabular.planning import Plan
from axonal.models.tabular.recipe import Recipe, Style
from axonal.models.tabular.targets import QuantityTarget
from axonal.models.tabular.trend import BACKTEST_SHARE, Drift
from axonal.training.ensemble.member import Ensemble, LocalRun, Member
from axonal.training.rows import Examples

_STYLE = Style(64, 2, 16)
_MOST_ROWS, _FEWEST_LATER = 8000, 10
_HELD_OUT_SHARE = 0.15


def backtest(plan: Plan, target: QuantityTarget, widths: Callable[[Array], Array]) -> Drift | None:
    """None if there are too few rows, or errors do not grow.

    Errors count in the `widths` of the intervals at encoded rows, which may have grown already.
    """
    assert plan.time is not None
    column, (members, examples, _, objective) = plan.time.column, plan.ensemble
    random = np.random.RandomState(members[0].seed)
    rows = random.permutation(len(examples.targets))[:_MOST_ROWS]
    time = examples.inputs[rows, column]
    cut = np.quantile(time, 1 - BACKTEST_SHARE, method="lower")
    earlier, later = examples.take(rows[time <= cut]), examples.take(rows[time > cut])
    if len(later.targets) < _FEWEST_LATER:
        return None
    count, recipe = len(earlier.targets), Recipe(_STYLE, plan.encoding, target)
    held_out = np.arange(max(_FEWEST_LATER, round(_HELD_OUT_SHARE * count)))
    member = Member(
        recipe.start_network, recipe.hyperparameters(count, "cpu"), members[0].seed, held_out
    )
    run = LocalRun(Ensemble([member], earlier, None, objective), 0)
    run.run()
    network = run.result().network

    def large_error(scored: Examples) -> Array:
        inputs = scored.inputs.copy()
        inputs[:, column] = np.minimum(inputs[:, column], cut)
        errors = target.from_raw(raw_outputs(network, inputs)) - target.in_units(scored.targets)
        return (
            np.quantile(
                np.abs(errors) / (widths(scored.inputs) + 1e-9 * target.spreads), 0.9, axis=0
            )
            + 1e-9
        )

    # Between the last two dates, since the last may be a single row's.
    last = np.unique(examples.inputs[:, column])[-2:].mean(dtype=float)
    factors = np.maximum(1, large_error(later) / large_error(earlier.take(held_out)))
    return (
        Drift(column, float(last), float(time.max() - cut), factors)
        if (factors > 1).any()
        else None
    )
