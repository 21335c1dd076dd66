"""Large embedding tables, of which a step updates only the rows that its batch touches.

A row that a step passes over has a gradient of 0, but momentum, weight decay and the moving average
would still change it. It makes up for all such steps at once, when it is next touched or the run
ends. The result is close to that of updating every row, but not the same: a batch reads a row
before the row has caught up, and the missed steps are taken at the present learning rate.
"""

from typing import TypeGuard

import numpy as np

from axonal.engine.buffers import Buffer, FloatType, Role, allocate_matrices
from axonal.engine.ops import Lookup, Map, UpdateRows
from axonal.formulas.tracing import Values
from axonal.formulas.updates import Adam, Averaged, UpdateRule
from axonal.nn.graph import Graph, Parameter

# A smaller table fits in the cache with its optimizer state, so updating all of it is cheap.
_FEWEST_ROWS = 4096
# A touched row costs several times as much as one in a pass over the whole table.
_ROWS_PER_POSITION = 4


def large_lookup(graph: Graph, gradient: Buffer, batch_size: int) -> Lookup | None:
    """The op that makes `gradient`, if it is the only one and the table is large enough to gain."""
    if gradient.shape[0] >= _FEWEST_ROWS:
        for op in graph.ops:
            if isinstance(op, Lookup) and op.output is gradient and op.shared:
                positions = batch_size * op.positions.shape[1]
                return op if gradient.shape[0] >= _ROWS_PER_POSITION * positions else None
    return None


def can_catch_up(rule: UpdateRule) -> TypeGuard[Adam | Averaged]:
    """Whether the rule can take many steps with a gradient of 0 at once."""
    inner = rule.rule if isinstance(rule, Averaged) else rule
    return isinstance(inner, Adam) and inner.can_catch_up


class LazyTable:
    """A table whose rows are updated only when a batch reads them.

    Each row remembers its last update by the setting "step", which counts a run's steps from 1.
    """

    def __init__(
        self,
        parameter: Parameter,
        state: tuple[Buffer, ...],
        rule: Adam | Averaged,
        decay: float,
        dtype: FloatType,
    ) -> None:
        self._changed = parameter.buffer, *state
        self._rule, self._decay, self._rate_factor = rule, decay, parameter.rate_factor
        self.updated_at = Buffer((parameter.buffer.shape[0], 1), Role.STATE)
        (self.steps,) = allocate_matrices([self.updated_at.shape], dtype)
        """For each row, the step of its last update. They must be 0 when a run begins."""

    def on_touched_rows(self, graph: Graph, gradient: Lookup, update: Map) -> UpdateRows:
        """Turns the usual `update` into one that first makes up for each row's missed steps.

        The last inputs of `update` must be the table and its state.
        """
        count = len(self._changed)

        def lazy(step: Values, rate: Values, size: Values, last: Values, *inputs: Values) -> Values:
            present = self._caught_up(step - 1, rate, size, last, *inputs[-count:])
            return *update.function(*inputs[:-count], *present), step

        inputs = *self._timing(graph), *update.inputs
        return UpdateRows(gradient, Map(lazy, inputs, (*self._changed, self.updated_at)))

    def append_catching_up(self, graph: Graph) -> None:
        """Adds the op that applies all missed steps to every row, at the end of a run."""
        graph.assign(self._changed, self._caught_up, *self._timing(graph), *self._changed)

    def _timing(self, graph: Graph) -> tuple[Buffer, ...]:
        return *map(graph.setting, ("step", "rate", "step_size")), self.updated_at

    def _caught_up(
        self, step: Values, rate: Values, size: Values, last: Values, weight: Values, *state: Values
    ) -> Values:
        missed = step - last
        if self._decay:
            weight = weight * np.exp(missed * (rate * -self._decay))
        return self._rule.catch_up(weight, missed, size * self._rate_factor, *state)
