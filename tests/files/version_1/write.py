"""Wrote `estimators/`, with the Axonal of commit ec1b6fd. It runs with no later one."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import axonal
from axonal import nn
from axonal.models import recipe
from axonal.workflows.training import TrainOptions, train

FOLDER = Path(__file__).with_name("estimators")
METHODS = [
    "predict",
    "predict_proba",
    "decision_function",
    "transform",
    "reconstruct",
    "reconstruction_error",
    "free_energy",
    "recall",
    "predict_interval",
    "in_range",
]

warnings.simplefilter("ignore")
recipe.PRESETS["fast"] = [recipe.Style(8, 2, 2), recipe.Style(8, 2, 2)]  # For small files.
random = np.random.default_rng(0)
X = random.random((80, 4)).round(3)
BITS, Y = (X > 0.5).astype(float), (X @ [1, -2, 0.5, 3]).round(3)
LABELS = np.array(["low", "middle", "high"])[np.digitize(Y, np.quantile(Y, [0.33, 0.66]))]
IMAGES, STEPS = random.random((80, 6, 6, 1)).round(2), random.random((80, 5, 2)).round(2)
TABLE = {
    "size": [None if n % 9 == 0 else x for n, x in enumerate(X[:, 0].tolist())],
    "town": [["Ayr", "Ely", "NA", None][n % 4] for n in range(80)],
    "day": [f"2024-{1 + n % 12:02}-{1 + n * 5 % 28:02}" for n in range(80)],
    "shop_id": [100 + n % 3 for n in range(80)],
    "country": ["here"] * 80,
}
SEEDED = {"random_state": 0}
MLP = {"hidden_layer_sizes": (5,), "max_iter": 3, **SEEDED}
DENSE = {"layers": [nn.Dense(4), nn.BatchNorm(), nn.Activation("tanh")], "max_iter": 3, **SEEDED}
CONVOLUTION = {"architecture": [nn.Conv(3), nn.BatchNorm(), nn.MaxPool()], "epochs": 2}
CASES = {
    "ART1": ({}, BITS, None),
    "Adaline": ({"max_iter": 3, **SEEDED}, X, Y),
    "Autoencoder": ({"n_components": 2, **MLP}, X, None),
    "BoltzmannMachine": ({"n_hidden": 2, "n_iter": 2, "momentum": 0.5, **SEEDED}, BITS, None),
    "DeepBeliefNetwork": (MLP, X, LABELS),
    "FuzzyART": ({}, X, None),
    "HebbianNetwork": ({"n_components": 2, "max_iter": 3, **SEEDED}, X, None),
    "HopfieldNetwork": (SEEDED, 2 * (IMAGES[:3].reshape(3, -1) > 0.5) - 1.0, None),
    "ImageClassifier": ({"augment": [nn.RandomFlip()], **CONVOLUTION}, IMAGES, LABELS),
    "ImageRegressor": ({"augment": [], **CONVOLUTION}, IMAGES, Y),
    "LogisticNetwork": (SEEDED, X, LABELS),
    "MLPClassifier": (MLP, X, LABELS),
    "MLPRegressor": ({"solver": "sgd", **MLP}, X, Y),
    "NetworkClassifier": (DENSE, X, LABELS),
    "NetworkRegressor": (DENSE, X, Y),
    "Perceptron": ({"average": True, "max_iter": 3, "min_steps": 0}, X, LABELS),
    "RBM": ({"n_components": 3, "n_iter": 2, "momentum": 0.5, **SEEDED}, BITS, None),
    "SelfOrganizingMap": ({"shape": (2, 3), "max_iter": 3, **SEEDED}, X, None),
    "SequenceClassifier": ({"units": 3, "epochs": 2, "precision": "float32"}, STEPS, LABELS),
    "SequenceRegressor": (
        {"units": 3, "epochs": 2, "cell": "elman", "precision": "float32"},
        STEPS,
        Y,
    ),
    "TabularClassifier": ({"preset": "fast"}, TABLE, np.c_[LABELS, np.where(Y > 1, "a", "b")]),
    "TabularRegressor": ({"preset": "fast"}, TABLE, Y),
}


def plain(value):
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return value.tolist() if isinstance(value, np.ndarray) else value


def answers(model, inputs):
    names = ["score_samples"] if isinstance(model, axonal.BoltzmannMachine) else METHODS
    return {name: plain(getattr(model, name)(inputs)) for name in names if hasattr(model, name)}


for name, (settings, inputs, y) in CASES.items():
    model = getattr(axonal, name)(**settings).fit(inputs, y)
    axonal.save(model, FOLDER / f"{name}.safetensors")
    model = axonal.load(FOLDER / f"{name}.safetensors")
    few = {n: v[:6] for n, v in inputs.items()} if inputs is TABLE else inputs[:6]
    record = {"inputs": plain(few), "answers": answers(model, few)}
    if hasattr(model, "partial_fit"):
        record["targets"] = None if y is None else plain(y[:6])
        model.partial_fit(few, None if y is None else y[:6])
        record["after_partial_fit"] = answers(model, few)
    (FOLDER / f"{name}.json").write_text(json.dumps(record) + "\n", encoding="utf-8")

# The command keeps more than `fit` does: the targets' names and the order of day and month.
frame = pd.DataFrame(TABLE).assign(price=Y)
frame["day"] = pd.to_datetime(frame.day).dt.strftime("%d/%m/%Y")
frame.to_csv(FOLDER / "table.csv", index=False)
train(FOLDER / "table.csv", "price", FOLDER / "command.safetensors", TrainOptions(preset="fast"))
(FOLDER / "table.csv").unlink()
row = {"size": [0.5], "town": ["Ely"], "day": ["2024-03-04"], "shop_id": [101]}
found = axonal.load(FOLDER / "command.safetensors").predict(row).tolist()
record = {"file": "size,town,day,shop_id\n0.5,Ely,04/03/2024,101\n", "predictions": found}
(FOLDER / "command.json").write_text(json.dumps(record) + "\n", encoding="utf-8")

# Its windows are centred. The answers in `test_padding.py` are those for one sequence at a time.
layers = [nn.Dense(2), nn.Conv(2), nn.MaxPool(3, 1, 1), nn.AveragePool(3, 1, 1), nn.Elman(2)]
model = axonal.SequenceRegressor(layers=layers, epochs=2).fit(STEPS[..., 0], Y)
axonal.save(model, FOLDER.with_name("sequence_convolution.safetensors"))
print([model.predict([np.sin(np.arange(length))]).item() for length in (9, 10, 11)])
