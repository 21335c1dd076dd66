"""Updates of only the touched rows of a large table, against the oracle and the dense update."""

from dataclasses import dataclass

import numpy as np
import pytest
from support import new_network, new_trainer

from axonal import nn
from axonal.engine.ops import UpdateRows
from axonal.formulas.updates import SGD, Adam, Averaged
from axonal.training.backend import Backend
from axonal.training.rows import Examples

RULE = Averaged(Adam(0.85, 0.93), share=0.05)


@dataclass(eq=False)
class Vectors(nn.Layer):
    rows: int
    columns: int = 16

    def forward(self, x):
        table = self.parameter(
            x, "table", (self.rows, self.columns), lambda r, s: r.normal(0, 0.3, s), penalty=1
        )
        return nn.ops.look_up(x, table, 4, shared=True)


def codes(rows, levels, dtype=np.float32):
    """Some rows of the table are frequent, and most are rare."""
    random = np.random.default_rng(0)
    inputs = np.floor(levels * random.random((rows, 2)) ** 6)
    return Examples(inputs.astype(dtype), np.sin(inputs[:, :1]).astype(dtype))


def train(table, examples, batch, executor="cpu", threads=1, hidden=8, rate=0.01, **options):
    layers = [table, nn.Dense(hidden), nn.Activation("tanh"), nn.Dense(1)]
    network = new_network(layers, 2, examples.inputs.dtype)
    options = {"rule": RULE, "decay": 0.3} | options
    trainer = new_trainer(network, examples, batch, Backend(executor), **options)
    losses = [trainer.epoch(examples, threads=threads, rate=rate) for _ in range(2)]
    return trainer, [np.array(losses), *network.weights, *trainer.optimizer.state]


def is_lazy(trainer):
    return any(isinstance(op, UpdateRows) for op in trainer.executor.program.ops)


@pytest.mark.parametrize(("batch", "columns"), [(1, 16), (5, 19), (100, 16), (1100, 40)])
def test_the_kernel_agrees_with_the_oracle(batch, columns):
    examples = codes(3 * batch + 7, 9000, np.float64)
    examples.inputs[:7, 1] = [-3, 0.25, 17.5, 8998.5, 8999, 1e9, np.nan]
    (trainer, found), (_, wanted) = (
        train(Vectors(9000, columns), examples, batch, name) for name in ("cpu", "array")
    )
    assert is_lazy(trainer)
    for a, b in zip(found, wanted, strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=1e-10 * np.abs(b).max())


class Summed(nn.Layer):
    def forward(self, x):
        first, second = (self.parameter(x, name, (5000, 16)) for name in "ab")
        return nn.ops.look_up(x, first + second, 4, shared=True)


@pytest.mark.parametrize("executor", ["cpu", "array"])
def test_two_tables_with_one_gradient_both_learn(executor):
    first, second, *_ = train(Summed(), codes(40, 5000), 8, executor)[0].network.weights
    assert first.any()
    np.testing.assert_array_equal(first, second)


def test_no_step_holds_a_gradient_of_the_whole_table():
    trainer, _ = train(Vectors(9000), codes(40, 9000), 8)
    assert max(np.prod(shape) for _, shape in trainer.executor.plan.memory.scratch.values()) < 9000


def test_the_same_bits_on_any_number_of_threads():
    runs = [train(Vectors(9000), codes(9000, 9000), 256, threads=n, hidden=900) for n in (1, 2, 5)]
    assert is_lazy(runs[0][0]) and 2 in runs[1][0].executor.loaded.schedules
    assert len({b"".join(array.tobytes() for array in arrays) for _, arrays in runs}) == 1


@pytest.mark.parametrize("steps", [0, 1, 7, 300])
def test_coasting_equals_that_many_steps_with_no_gradient(steps):
    rule, start = Adam(0.85, 0.93, epsilon=0), (0.5, -0.2, 0.09)
    weight, *state = start
    for _ in range(steps):
        weight, *state = rule.apply(weight, 0, 1, 0.01, *state)
    np.testing.assert_allclose(rule.catch_up(start[0], steps, 0.01, *start[1:]), [weight, *state])


def test_rare_frequent_and_untouched_rows_end_close_to_the_dense_update():
    examples, start = codes(6000, 5000), new_network([Vectors(5000)], 2, np.float32).weights[0]
    counts = np.bincount(examples.inputs.astype(int).ravel(), minlength=5000)

    def table_and_average(**options):
        trainer, _ = train(Vectors(5000), examples, 32, rate=0.001, **options)
        return is_lazy(trainer), trainer.network.weights[0], trainer.optimizer.state[2]

    was_lazy, *lazy = table_and_average()
    is_still_lazy, *dense = table_and_average(clip=1e30)  # Clipping needs the whole gradient.
    assert was_lazy and not is_still_lazy
    for rows, share in ((counts == 0, 0.1), (counts == 1, 0.2), (counts > 20, 0.2)):
        change = np.linalg.norm((dense[0] - start)[rows])
        for found, wanted in zip(lazy, dense, strict=True):
            assert np.linalg.norm((found - wanted)[rows]) < share * change


@pytest.mark.parametrize(
    ("rows", "batch", "options"),
    [
        (4000, 8, {}),
        (5000, 1000, {}),
        (5000, 8, {"l2": 0.1}),
        (5000, 8, {"clip": 1.0}),
        (5000, 8, {"rule": SGD(0.9)}),
        (5000, 8, {"rule": Adam(0.9, 0.5)}),
    ],
)
def test_other_tables_and_rules_keep_the_dense_update(rows, batch, options):
    assert not is_lazy(train(Vectors(rows), codes(16, rows), batch, "array", **options)[0])
