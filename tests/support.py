"""Helpers that several test files share."""

import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from typer.testing import CliRunner

from axonal import nn
from axonal.cli.main import app
from axonal.formulas.losses import SQUARED
from axonal.formulas.updates import SGD, KeepGradient
from axonal.nn.network import Network
from axonal.nn.objective import Objective
from axonal.training.backend import Backend
from axonal.training.predictor import Predictor
from axonal.training.rows import Examples
from axonal.training.trainer import Batching, Optimizer, Trainer


def run_python(code, *, check=True, timeout=240, **environment):
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def run(*arguments, fails=False, input=None):
    """The command line."""
    result = CliRunner().invoke(app, list(map(str, arguments)), input, catch_exceptions=False)
    assert result.exit_code == fails, result.output
    return result


def new_network(layers, inputs, dtype=np.float64, seed=0):
    network = Network(layers, inputs, dtype)
    network.initialize(np.random.RandomState(seed))
    return network


def new_trainer(network, examples, batch, backend=None, rule=None, loss=SQUARED, l2=0.0, **options):
    optimizer = Optimizer(rule or KeepGradient(), rate=0.0, **options)
    optimizer.bind(network)
    batching = Batching.of(examples, batch)
    return Trainer(network, Objective(loss), optimizer, batching, backend or Backend(), l2)


def random_examples(rows, inputs, outputs, dtype=np.float64, weighted=False, seed=0):
    random = np.random.default_rng(seed)
    matrices = [random.standard_normal((rows, width)).astype(dtype) for width in (inputs, outputs)]
    return Examples(
        *matrices, random.uniform(0.5, 2, (rows, 1)).astype(dtype) if weighted else None
    )


TOLERANCE = {np.float32: 2e-4, np.float64: 1e-10}


def trained(executor, layers, examples, batch, **options):
    dtype, rows = examples.targets.dtype, len(examples.targets)
    network = new_network(layers, examples.inputs.shape[1], dtype)
    trainer = new_trainer(network, examples, batch, executor, SGD(0.5, True), l2=0.1, **options)
    loss = trainer.epoch(examples, np.random.default_rng(0).permutation(rows), rate=0.002)
    outputs = Predictor(network, lambda z: z, executor)
    dense = examples.inputs[:2] if sparse.issparse(examples.inputs) else examples.inputs[:2].copy()
    return [
        np.array(loss),
        *network.weights,
        *trainer.optimizer.state,
        outputs(examples.inputs),
        outputs(dense),
    ]


def assert_executors_agree(layers, examples, batch, backend=None, tolerance=None, **options):
    expected = trained(Backend("array"), layers, examples, batch, **options)
    actual = trained(backend or Backend("cpu"), layers, examples, batch, **options)
    tolerance = tolerance or TOLERANCE[examples.targets.dtype.type]
    for found, wanted in zip(actual, expected, strict=True):
        assert np.isfinite(wanted).all()
        np.testing.assert_allclose(
            found, wanted, rtol=0, atol=tolerance * np.abs(wanted).max() + 1e-30
        )


def assert_gradients_match_differences(network, examples, loss=SQUARED, l2=0.0):
    """Along random directions, one parameter at a time, with the dropout masks held still."""
    trainer = new_trainer(network, examples, len(examples.targets), loss=loss, l2=l2)

    def value():
        trainer.optimizer.steps = 0
        return trainer.epoch(examples)

    value()
    gradients = [matrix.copy() for matrix in trainer.optimizer.state]
    random, step = np.random.default_rng(0), 1e-7
    for weights, gradient in zip(network.weights, gradients, strict=True):
        start, direction = weights.copy(), random.standard_normal(weights.shape)
        values = []
        for moved in (start + step * direction, start - step * direction, start):
            weights[...] = moved
            values.append(value())
        difference = (values[0] - values[1]) / (2 * step)
        np.testing.assert_allclose(
            (gradient * direction).sum(), difference, 1e-5, 1e-7 * abs(values[2]) + 1e-8
        )


SOFTPLUS = nn.ActivationFunction(
    "softplus", lambda x: np.logaddexp(x, 0), lambda x, y: 1 / (1 + np.exp(-x))
)


@dataclass(eq=False)
class Gated(nn.Layer):
    """A user's layer that goes through most of the public ops."""

    units: int

    def forward(self, x):
        def normal(random, shape):
            return random.normal(0, 0.4, shape)

        weights = self.parameter(x, "weights", (x.width, 2 * self.units), normal, penalty=1)
        gains = self.parameter(x, "gains", (1, 2 * self.units), normal)
        both = x @ (weights * (1 + gains))
        gate = nn.ops.activate(nn.ops.columns(both, 0, self.units), SOFTPLUS)
        value = nn.ops.columns(both, self.units, 2 * self.units)
        offset = self.parameter(x, "offset", (1, 1), 0.3)
        return gate * value / (1 + nn.ops.row_sum(gate)) - offset


@dataclass(eq=False)
class TiedAutoencoder(nn.Layer):
    units: int

    def forward(self, x):
        weights = self.parameter(
            x, "weights", (x.width, self.units), lambda r, s: r.normal(0, 0.3, s)
        )
        return nn.ops.matmul(nn.Activation("tanh").forward(x @ weights), weights, transpose=True)


@dataclass(eq=False)
class Curves(nn.Layer):
    knots: int
    shared: bool

    def forward(self, x):
        shape = self.knots, max(16, 4 * x.width)
        # Slopes near 1 in x: steep ones make training chaotic, which magnifies rounding.
        table = self.parameter(x, "table", shape, lambda r, s: r.normal(0, 1 / self.knots, s))
        return nn.ops.look_up((x + 1) * (self.knots / 2), table, 4, self.shared)


class Sliced(nn.Layer):
    def forward(self, x):
        return nn.ops.concatenate(x[:, 1:] ** 2, (1 + x[:, [-1, 0]] ** 2) ** -0.5, x[:, 0] ** 3)


def _shared(a, b):
    dense = nn.Dense(a)
    return [nn.Dense(a), nn.Activation("tanh"), dense, nn.Activation("tanh"), dense]


ARCHITECTURES = {
    "dense": lambda a, b: [nn.Dense(a), nn.Activation("relu"), nn.Dense(b, bias=False)],
    "dropout": lambda a, b: [nn.Dense(a), nn.Activation("silu"), nn.Dropout(0.3), nn.Dense(b)],
    "residual": lambda a, b: [
        nn.Dense(a),
        nn.Add([[nn.Dense(b), nn.Activation("tanh"), nn.Dense(a)], []]),
    ],
    "concatenate": lambda a, b: [
        nn.Concatenate([nn.Dense(a), [], [nn.Dense(b), nn.Activation("softmax")]])
    ],
    "shared": _shared,
    "gated": lambda a, b: [nn.Dense(a), Gated(b)],
    "tied": lambda a, b: [TiedAutoencoder(a)],
    "curves": lambda a, b: [nn.Dense(a), Curves(b + 1, shared=bool(b % 2))],
}


_TANH = nn.Activation("tanh")

GRID_ARCHITECTURES = {
    "convolution": lambda a: [nn.Conv(a), _TANH, nn.Conv(a + 1, 2, padding=0), nn.Dropout(0.2)],
    "max_pool": lambda a: [nn.Conv(a), nn.MaxPool(), _TANH, nn.MaxPool(3, 2, 1)],
    "average_pool": lambda a: [nn.Conv(a, 1), nn.AveragePool(3, 2, 1), nn.GlobalPool()],
    "global_max": lambda a: [nn.Dense(a), nn.GlobalPool("max")],
    "batch_norm": lambda a: [
        *(nn.Conv(a, bias=False), nn.BatchNorm(), _TANH),
        *(nn.Flatten(), nn.Dense(a, bias=False), nn.BatchNorm(epsilon=0.1)),
    ],
    "layer_norm": lambda a: [nn.Conv(a + 2), nn.LayerNorm(), nn.Concatenate([[], nn.Conv(2)])],
    "residual": lambda a: [
        nn.Residual([nn.Conv(a, stride=2), _TANH, nn.Conv(a)], [nn.Conv(a, 1, 2)]),
        nn.Residual([nn.Conv(a)]),
    ],
    "augmented": lambda a: [
        *(nn.RandomFlip(), nn.RandomShift(1), nn.RandomAffine(20, 0.1, 0.1, 1), nn.Cutout(2)),
        nn.Conv(a),
    ],
    "elman": lambda a: [nn.Elman(a), nn.Dropout(0.1), nn.Elman(a + 1, "silu")],
    "gru": lambda a: [nn.Dense(a), nn.GRU(a + 1)],
    "lstm": lambda a: [nn.LSTM(a + 1)],
    "dilated": lambda a: [nn.Conv1D(a, 3, 2), _TANH, nn.Conv1D(2, 2, 3, causal=False)],
    # Between whole numbers an embedding interpolates, so differences can check it.
    "embedding": lambda a: [nn.Dense(2), nn.Embedding(3, a), Sliced()],
}
ON_SEQUENCES = ("elman", "gru", "lstm", "dilated", "embedding")


def on_grid(grid, layers):
    return [nn.Unflatten(*grid), *layers, nn.Flatten(), nn.Dense(3)]


def grid_examples(rows, grid, channels, dtype=np.float64, weighted=False):
    return random_examples(rows, grid[0] * grid[1] * channels, 3, dtype, weighted)


def reviews(rows):
    """Sentences that seldom repeat, and whether each has an angry word."""
    random = np.random.default_rng(1)
    words = [f"{a}{b}" for a in ("red", "old", "big", "new") for b in ("box", "lid", "cup", "mat")]
    is_angry = random.random(rows) < 0.5
    moods = np.where(is_angry, "dreadful", "lovely")
    return [f"{' '.join(random.choice(words, 5))} {mood}" for mood in moods], is_angry


def shop(rows=600, seed=0):
    """A table of every kind of column, and the spending that follows from it."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": np.arange(rows) + 1000 * seed,
            "income": random.uniform(1000, 9000, rows).round(2),
            "age": np.where(random.random(rows) < 0.1, np.nan, random.integers(18, 80, rows)),
            "city": random.choice(np.array(["Zürich", "Köln", "Saint-Étienne", None]), rows),
            "member": random.random(rows) < 0.5,
            "joined": pd.Timestamp("2023-01-01")
            + pd.to_timedelta(random.integers(0, 700, rows), "D"),
            "country": "here",
        }
    )
    spending = frame.income / 2000 + 2 * (frame.city == "Köln") + frame.member + frame.age.isna()
    spending += 2 * (frame.joined.dt.day_of_week > 4) + random.normal(0, 0.2, rows)
    return frame, spending.to_numpy(float).round(3)
