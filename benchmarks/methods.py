"""Times the methods, plots and commands beyond `fit` and `predict`, on a small and a large input.

The inputs are made up, and nothing was tuned to them. A peer does the same job where one exists.
There are no targets: this looks for gaps, and for times that grow faster than the input.
"""

# ruff: noqa: E402
# OpenBLAS reads its settings when NumPy is imported, so they are cleared before that.

import argparse
import io
import os
import time
import warnings
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from benchmarks.__main__ import _SLOWING

for _name in _SLOWING:
    os.environ.pop(_name, None)

import lightgbm
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.inspection import PartialDependenceDisplay
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import axonal
from axonal import nn, plots, theory
from axonal.cli.main import app

Work = Callable[[], object]
FOLDER = TemporaryDirectory()
# Work that takes longer than this is timed only once.
_LONG_SECONDS = 0.3


class Line(NamedTuple):
    """`prepare` gets a size, and gives Axonal's work, alone or together with the peer's."""

    prepare: Callable[[int], Work | tuple[Work, Work]]
    sizes: tuple[int, int]
    unit: str
    peer: str


LINES: dict[str, Line] = {}


def line(small: int, large: int, unit: str = "rows", peer: str = "") -> Callable[[Any], Any]:
    def register(prepare: Any) -> Any:
        LINES[prepare.__name__] = Line(prepare, (small, large), unit, peer)
        return prepare

    return register


@cache
def table(rows: int, numbers: int = 9) -> tuple[pd.DataFrame, np.ndarray]:
    """Columns of numbers and two categories, with a positive target."""
    random = np.random.default_rng(rows)
    X = pd.DataFrame(random.standard_normal((rows, numbers)).round(3)).add_prefix("x")
    shops, towns = random.integers(7, size=rows), random.integers(60, size=rows)
    X["shop"] = pd.Categorical.from_codes(shops, [f"shop{n}" for n in range(7)])
    X["town"] = pd.Categorical.from_codes(towns, [f"town{n}" for n in range(60)])
    signal = X.x0 + X.x1 * X.x2 + np.sin(shops) + np.cos(towns) + random.standard_normal(rows)
    return X, np.exp(signal.to_numpy() / 3)


@cache
def regressors(numbers: int = 9) -> tuple[Any, Any]:
    X, y = table(2000, numbers)
    ours = axonal.TabularRegressor(preset="fast").fit(X, y)
    return ours, lightgbm.LGBMRegressor(verbose=-1).fit(X, y)


@cache
def messages(rows: int) -> tuple[list[str], np.ndarray]:
    random = np.random.default_rng(rows)
    letters = np.random.default_rng(0).choice([*"abcdefghijklmnop"], (5000, 6))
    words, y = np.array(["".join(word) for word in letters]), random.integers(4, size=rows)
    picks = (random.zipf(1.3, (rows, 20)) + 7 * y[:, None] * (np.arange(20) < 3)) % len(words)
    return [" ".join(row) for row in words[picks]], y


def tf_idf() -> Any:
    return make_pipeline(
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5)), LogisticRegression()
    )


@cache
def text_models() -> tuple[Any, Any]:
    texts, y = messages(1000)
    ours = axonal.TabularClassifier(preset="fast", text_features=["text"])
    return ours.fit({"text": texts}, y), tf_idf().fit(texts, y)


def points(rows: int, columns: int = 2) -> tuple[np.ndarray, np.ndarray]:
    """Two classes that a plane nearly separates."""
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, columns))
    return X, (X.sum(axis=1) + 0.3 * random.standard_normal(rows) > 0).astype(int)


def drawn(plot: Callable[..., Any], *arguments: object, keyword: str = "axes") -> Work:
    """Matplotlib does most of its work when the figure is saved."""

    def work() -> None:
        figure = Figure()
        plot(*arguments, **{keyword: figure.add_subplot()})
        figure.savefig(io.BytesIO(), format="png")

    return work


def command(*words: object) -> Work:
    """It runs in this process, so the time leaves out Python's start and the imports."""

    def work() -> None:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as messages:
            failed = app(list(map(str, words)), standalone_mode=False)
        if failed:
            raise RuntimeError(messages.getvalue())

    return work


@cache
def table_file(rows: int) -> Path:
    (X, y), path = table(rows), Path(FOLDER.name, f"{rows}.csv")
    X.assign(cost=y, rare=y > 3, years=1 + np.arange(rows) % 3).to_csv(path, index=False)
    return path


def training(rows: int, *options: object) -> Work:
    output = Path(FOLDER.name, "trained.axonal")
    return command("train", table_file(rows), "--preset", "fast", "--output", output, *options)


@cache
def model_file() -> Path:
    training(2000, "--target", "cost", "--drop", "rare", "--exposure", "years")()
    return Path(FOLDER.name, "trained.axonal").rename(Path(FOLDER.name, "kept.axonal"))


def predicting(rows: int, *options: object) -> Work:
    output = Path(FOLDER.name, "predictions.csv")
    return command("predict", model_file(), table_file(rows), "--output", output, *options)


@line(1, 2000, peer="LightGBM's TreeSHAP")
def explain(rows: int) -> tuple[Work, Work]:
    (ours, peer), X = regressors(), table(rows)[0]
    return partial(ours.explain, X), partial(peer.predict, X, pred_contrib=True)


@line(20, 200, "columns", "LightGBM's TreeSHAP")
def explain_50_wide_rows(columns: int) -> tuple[Work, Work]:
    (ours, peer), X = regressors(columns), table(50, columns)[0]
    return partial(ours.explain, X), partial(peer.predict, X, pred_contrib=True)


@line(20, 200, "columns")
def feature_importances(columns: int) -> Work:
    """On a copy, which has not computed them yet."""
    state = regressors(columns)[0].get_state()
    return lambda: axonal.TabularRegressor().set_state(state).feature_importances_


def quantile_peers(rows: int, levels: list[float]) -> Work:
    peers = [lightgbm.LGBMRegressor(objective="quantile", alpha=q, verbose=-1) for q in levels]
    fitted, X = [peer.fit(*table(2000)) for peer in peers], table(rows)[0]
    return lambda: [peer.predict(X) for peer in fitted]


@line(1, 100_000, peer="2 LightGBM models")
def predict_interval(rows: int) -> tuple[Work, Work]:
    ours = partial(regressors()[0].predict_interval, table(rows)[0], 0.9)
    return ours, quantile_peers(rows, [0.05, 0.95])


@line(1, 100_000, peer="3 LightGBM models")
def predict_quantiles(rows: int) -> tuple[Work, Work]:
    levels = [0.1, 0.5, 0.9]
    ours = partial(regressors()[0].predict_quantiles, table(rows)[0], levels)
    return ours, quantile_peers(rows, levels)


@line(300, 20_000, peer="LightGBM")
def fit_monotone_tweedie(rows: int) -> tuple[Work, Work]:
    X, y = table(rows)
    ours = axonal.TabularRegressor(preset="fast", loss="tweedie", monotonic_cst={"x0": 1})
    rules = [int(name == "x0") for name in X]
    peer = lightgbm.LGBMRegressor(objective="tweedie", monotone_constraints=rules, verbose=-1)
    return partial(ours.fit, X, y), partial(peer.fit, X, y)


@line(300, 10_000, "texts", "TF-IDF and logistic regression")
def fit_text(rows: int) -> tuple[Work, Work]:
    texts, y = messages(rows)
    ours = axonal.TabularClassifier(preset="fast", text_features=["text"])
    return partial(ours.fit, {"text": texts}, y), partial(tf_idf().fit, texts, y)


@line(1, 10_000, "texts", "TF-IDF and logistic regression")
def predict_text(rows: int) -> tuple[Work, Work]:
    (ours, peer), texts = text_models(), messages(rows)[0]
    return partial(ours.predict, {"text": texts}), partial(peer.predict, texts)


@line(1, 100_000, peer="NumPy")
def transform_layer(rows: int) -> tuple[Work, Work]:
    model = axonal.MLPClassifier((96, 48, 24), max_iter=1).fit(*points(300, 40))
    (first, second, *_), biases, X = model.coefs_, model.intercepts_, points(rows, 40)[0]
    return (
        partial(model.transform, X, layer=1),
        lambda: np.maximum(np.maximum(X @ first + biases[0], 0) @ second + biases[1], 0),
    )


@line(300, 30_000)
def fit_several_targets(rows: int) -> Work:
    X, y = points(rows, 40)
    model = axonal.NetworkClassifier([nn.Dense(64), nn.Activation("relu")], max_iter=5)
    return partial(model.fit, X, np.c_[y, X[:, :5].argmax(axis=1)])


@line(300, 30_000, peer="the built-in squared loss")
def fit_own_loss(rows: int) -> tuple[Work, Work]:
    X, layers = points(rows, 40)[0], [nn.Dense(64), nn.Activation("relu")]
    loss = nn.Loss("squared", lambda out, y: (out - y) ** 2 / 2, lambda out, y: out - y)
    own, usual = (axonal.NetworkRegressor(layers, max_iter=5, **s) for s in ({"loss": loss}, {}))
    return partial(own.fit, X, X[:, 0]), partial(usual.fit, X, X[:, 0])


def token_layers(kind: str) -> list[nn.Layer]:
    if kind == "lstm":
        return [nn.Embedding(1000, 24), nn.LSTM(48)]
    return [nn.Embedding(1000, 24), nn.Conv1D(48), nn.Activation("relu"), nn.GlobalPool("max")]


def one_epoch_on_tokens(kind: str, rows: int) -> tuple[Work, Work]:
    import torch

    tokens = np.random.default_rng(0).integers(1000, size=(rows, 40))
    y = (tokens < 20).any(axis=1).astype(int)
    ours = axonal.SequenceClassifier(
        layers=token_layers(kind), epochs=1, batch_size=64, precision="float32"
    )

    def with_torch() -> None:
        middle = torch.nn.LSTM(24, 48) if kind == "lstm" else torch.nn.Conv1d(24, 48, 3)
        parts = torch.nn.ModuleList([torch.nn.Embedding(1000, 24), middle, torch.nn.Linear(48, 2)])
        optimizer = torch.optim.AdamW(parts.parameters(), fused=True)
        for batch in torch.randperm(rows).split(64):
            vectors = parts[0](torch.from_numpy(tokens)[batch])
            if kind == "lstm":
                summary = middle(vectors.transpose(0, 1))[0][-1]
            else:
                summary = middle(vectors.transpose(1, 2)).relu().amax(dim=2)
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(
                parts[2](summary), torch.from_numpy(y)[batch]
            ).backward()
            torch.nn.utils.clip_grad_norm_(parts.parameters(), 1.0)
            optimizer.step()

    return partial(ours.fit, tokens, y), with_torch


@line(300, 20_000, "sequences", "PyTorch")
def fit_embedding_lstm(rows: int) -> tuple[Work, Work]:
    return one_epoch_on_tokens("lstm", rows)


@line(300, 20_000, "sequences", "PyTorch")
def fit_embedding_conv1d(rows: int) -> tuple[Work, Work]:
    return one_epoch_on_tokens("conv1d", rows)


@line(1, 20_000, "sequences")
def predict_ragged_tokens(rows: int) -> Work:
    random = np.random.default_rng(0)
    sequences = [random.integers(1000, size=n) for n in random.integers(5, 80, max(rows, 100))]
    model = axonal.SequenceClassifier(layers=token_layers("lstm"), epochs=1)
    return partial(model.fit(sequences[:100], np.arange(100) % 2).predict, sequences[:rows])


@line(16, 512, "units")
def lstm_to_onnx(units: int) -> Work:
    X, y = points(64, 10)
    model = axonal.SequenceClassifier(cell="lstm", units=units, epochs=1).fit(X, y)
    return partial(axonal.to_onnx, model, Path(FOLDER.name, "model.onnx"))


@line(20, 200, "columns")
def get_and_set_state(columns: int) -> Work:
    model = regressors(columns)[0]
    return lambda: axonal.TabularRegressor().set_state(model.get_state())


@line(1, 2000)
def trace_perceptron(rows: int) -> Work:
    return lambda: str(axonal.trace(axonal.Perceptron(), *points(rows, 20), classes=[0, 1]))


@line(1, 2000)
def trace_adaline(rows: int) -> Work:
    return lambda: str(axonal.trace(axonal.Adaline(), *points(rows, 20)))


@line(1, 2000)
def trace_logistic(rows: int) -> Work:
    return lambda: str(axonal.trace(axonal.LogisticNetwork(), *points(rows, 20), classes=[0, 1]))


@line(100, 10_000, peer="no history")
def history_of_each_step(rows: int) -> tuple[Work, Work]:
    models = (axonal.Perceptron(history=kept, max_iter=5, tol=None) for kept in ("step", None))
    ours, without = (partial(model.fit, *points(rows)) for model in models)
    return ours, without


@line(4, 14, "points in 3-D")
def shattering(count: int) -> Work:
    return partial(theory.shattering, points(count, 3)[0])


@line(10, 10_000, "points")
def cover_count(count: int) -> Work:
    return partial(theory.cover_count, count, count // 2)


@line(100, 20_000)
def plot_boundary_history(rows: int) -> Work:
    model = axonal.Perceptron(history="epoch", max_iter=20).fit(*points(rows))
    return drawn(plots.boundary_history, model, *points(rows))


@line(100, 20_000)
def plot_error_surface(rows: int) -> Work:
    X, y = points(rows, 1)
    return drawn(plots.error_surface, axonal.Adaline(history="epoch", max_iter=20).fit(X, y), X, y)


@line(1, 6, "functions")
def plot_activations(count: int) -> Work:
    return drawn(
        plots.activations, ["logistic", "tanh", "relu", "gelu", "silu", "identity"][:count]
    )


@line(1, 6, "hidden layers")
def plot_computational_graph(layers: int) -> Work:
    step = axonal.trace(axonal.MLPRegressor(hidden_layer_sizes=(2,) * layers), [[1.0, 2.0]], [1.0])
    return drawn(plots.computational_graph, step)


@line(8, 32, "pixels a side")
def plot_image_network(side: int) -> Work:
    X, y = points(64, side * side)
    model = axonal.ImageClassifier(preset="fast", epochs=1).fit(X.reshape(-1, side, side), y)
    return drawn(plots.network_diagram, model)


@line(20, 200, "columns")
def plot_row_reasons(columns: int) -> Work:
    return drawn(plots.row_reasons, regressors(columns)[0].explain(table(1, columns)[0]))


@line(200, 100_000, peer="scikit-learn on LightGBM, 200 rows")
def plot_effect_curve(rows: int) -> tuple[Work, Work]:
    (ours, peer), X = regressors(), table(rows)[0]
    theirs = drawn(PartialDependenceDisplay.from_estimator, peer, X[:200], ["x0"], keyword="ax")
    return drawn(plots.effect_curve, ours, X, "x0"), theirs


@line(300, 100_000, peer="pandas")
def read_table_with_notations(rows: int) -> tuple[Work, Work]:
    X, path = table(rows)[0], Path(FOLDER.name, "notations.csv")
    days = pd.Timestamp(2020, 1, 1) + pd.to_timedelta(np.arange(rows) % 1500, "D")
    written = X.assign(day=days.strftime("%d.%m.%Y"), x0=X.x0.map("{:.2f} kg".format))
    written.assign(x1=X.x1.map("{:.1%}".format)).to_csv(path, index=False)

    def with_pandas() -> None:
        frame = pd.read_csv(path, parse_dates=["day"], date_format="%d.%m.%Y")
        frame.x0.str.removesuffix(" kg").astype(float)
        frame.x1.str.removesuffix("%").astype(float)

    return partial(axonal.read_table, path), with_pandas


@line(100, 2000, "columns", "pandas")
def read_json_lines(columns: int) -> tuple[Work, Work]:
    path = Path(FOLDER.name, "wide.jsonl")
    table(200, columns)[0].to_json(path, orient="records", lines=True)
    return partial(axonal.read_table, path), partial(pd.read_json, path, lines=True)


@line(300, 20_000)
def train_with_weight_and_threshold(rows: int) -> Work:
    options = "--target rare --drop cost --weight years --threshold auto --missing -999"
    return training(rows, *options.split())


@line(300, 20_000)
def train_with_exposure_and_report(rows: int) -> Work:
    options = "--target cost --drop rare --exposure years --loss gamma --increasing x0"
    return training(rows, *options.split(), "--report", Path(FOLDER.name, "report.html"))


@line(10, 100_000)
def predict_command_with_quantiles(rows: int) -> Work:
    return predicting(rows, "--quantiles", "0.1,0.5,0.9", "--interval", 0.9)


@line(10, 2000)
def predict_command_with_reasons(rows: int) -> Work:
    return predicting(rows, "--explain", 3)


@line(300, 100_000)
def evaluate_command(rows: int) -> Work:
    return command("evaluate", model_file(), table_file(rows))


def seconds(work: Work) -> float:
    """The least of a few calls. The first one may compile."""
    times: list[float] = []
    while len(times) < 2 or (sum(times) < _LONG_SECONDS and len(times) < 100):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.methods", description=__doc__)
    parser.add_argument("--lines", nargs="+", choices=LINES, default=list(LINES), metavar="LINE")
    parser.add_argument("--small", action="store_true", help="leave out the large inputs")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print("Milliseconds, with the peer's time over Axonal's in brackets.\n")
    print("| line | small input | time | large input | time | peer |\n" + "|---" * 6 + "|")
    for name in options.lines:
        prepare, sizes, unit, peer = LINES[name]
        cells = []
        for size in sizes[: 1 if options.small else 2]:
            works = prepare(size)
            own, *theirs = (seconds(w) for w in (works if peer else [works]))
            ratios = "".join(f" ({other / own:.2g})" for other in theirs)
            cells += [
                f"{size:,} {unit}",
                f"{1000 * own:,.{3 if own < 0.001 else 1 if own < 0.1 else 0}f}{ratios}",
            ]
        cells += ["", ""] * options.small
        print(f"| {name} | {' | '.join(cells)} | {peer} |", flush=True)


if __name__ == "__main__":
    main()
