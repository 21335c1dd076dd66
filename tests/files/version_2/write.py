"""Wrote `estimators/`, with Axonal 0.2.0 (commit 5d40040). It runs with no later one."""

import json
import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import axonal
from axonal import nn
from axonal.models.base import imagenet
from axonal.models.tabular import recipe
from axonal.store.file import read_file
from axonal.workflows.training import TrainOptions, train

FOLDER = Path(__file__).resolve().with_name("estimators")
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


def answers(model, inputs, methods, arguments):
    calls = {name: getattr(model, name) for name in methods if hasattr(model, name)}
    return {name: plain(call(inputs, **arguments.get(name, {}))) for name, call in calls.items()}


def saved(name, model, *parts):
    """The model as it loads. Its file must mention each of `parts`."""
    path = FOLDER / f"{name}.safetensors"
    axonal.save(model, path)
    document = json.dumps(read_file(path)[0])
    assert not (absent := [part for part in parts if f'"{part}"' not in document]), (name, absent)
    return axonal.load(path)


def write(name, record):
    (FOLDER / f"{name}.json").write_text(json.dumps(record) + "\n", encoding="utf-8")


for name, (settings, inputs, y) in CASES.items():
    model = saved(name, getattr(axonal, name)(**settings).fit(inputs, y))
    few = {n: v[:6] for n, v in inputs.items()} if inputs is TABLE else inputs[:6]
    methods = ["score_samples"] if name == "BoltzmannMachine" else METHODS
    record = {"inputs": plain(few), "answers": answers(model, few, methods, {})}
    if hasattr(model, "partial_fit"):
        record["targets"] = None if y is None else plain(y[:6])
        model.partial_fit(few, None if y is None else y[:6])
        record["after_partial_fit"] = answers(model, few, methods, {})
    write(name, record)


# One file for each mechanism of the tabular models.
def mechanism(name, kind, table, y, new, *parts, fit=None, arguments=None, **settings):
    """The recorded rows are three of training's, and those of `new`, whose other cells are gaps."""
    settings = {"preset": "fast", "hidden_layer_sizes": 8, "n_jobs": 1, **SEEDED, **settings}
    table = {column: np.asarray(cells, object).tolist() for column, cells in table.items()}
    model = saved(f"tabular_{name}", kind(**settings).fit(table, y, **fit or {}), *parts)
    count = len(next(iter(new.values())))
    rows = {column: cells[:3] + new.get(column, [None] * count) for column, cells in table.items()}
    arguments = {"predict_quantiles": {"quantiles": [0.02, 0.25, 0.5, 0.9]}, **(arguments or {})}
    found = answers(model, rows, [*METHODS, "predict_quantiles", "jacobian"], arguments)
    write(f"tabular_{name}", {"inputs": rows, "arguments": arguments, "answers": found})
    return model


def gaps(cells, every):
    return [None if n % every == every - 1 else cell for n, cell in enumerate(plain(cells))]


Classifier, Regressor = axonal.TabularClassifier, axonal.TabularRegressor
random = np.random.default_rng(1)
a, b, noise = *random.uniform(1, 9, (2, 4000)).round(2), random.normal(0, 1, 4000)
town = random.choice(["Ayr", "Ely", "Rye"], 4000)
NEW = {"a": [2.5, None, -40.0, 1e4, 8.0], "b": [7.0, 3.0, 0.0, 5.0, None]}
NEW["town"] = ["ely ", "Ayr", "Wick", None, "Rye"]


def simple(rows):
    return {"a": gaps(a[:rows], 17), "b": b[:rows], "town": gaps(town[:rows], 13)}


n = np.arange(200)
model = mechanism(
    "spellings",
    Regressor,
    {
        "weight": [f"{x} kg" for x in a[n]],
        "share": [f"{10 * x:.1f}%" for x in b[n]],
        "price": [f"{1000 * x:,.2f} €".translate(str.maketrans(",.", ".,")) for x in a[n + 200]],
        "depth": np.where(n % 10 == 1, -999, b[n + 200]),
        "level": np.where(n % 11 == 2, "unknown", np.where(n % 23 == 3, "<1", a[n + 400])),
        "answer": np.where(n % 7 == 0, "refused", b[n + 400]),
        "day": [f"{1 + k * 5 % 28:02}/{1 + k % 12:02}/{22 + k % 3}" for k in n],
        "seen": [f"2024-03-{1 + k % 28:02}T{k * 7 % 24:02}:30:00+02:00" for k in n],
        "lap": [f"0:{k % 50:02}:{k * 7 % 60:02}" for k in n],
        "member": n % 3 == 0,
        "shop_id": 100 + n % 4,
        "brand": np.array(["Acme", "ACME ", "Bolt", "NA", "1.0"])[n % 5],
        "only_gaps": gaps(np.ones(200), 4),
        "serial": [f"s{k}" for k in n],
    },
    a[n] + b[n] + a[n + 200] + 3 * (n % 10 == 1) + n % 4 + n % 5 + 0.3 * noise[n],
    {
        "weight": ["4.5 kg", 3, "900 kg", None],
        "share": ["55%", 0.55, "250%", None],
        "price": ["1.234,50 €", "2.500,00", "7,25 €", None],
        "depth": [-999, 4.0, -998, None],
        "level": ["unknown", "<1", "4.2", "n/a"],
        "answer": ["refused", "3.5", "99", None],
        "day": ["04/03/23", "2023-03-04", "31/12/35", None],
        "seen": ["2024-03-05T23:30:00-05:00", "2024-03-05 08:00:00", "2031-01-01T00:00:00Z", None],
        "lap": ["0:12:30", "2:00:00", "0:00:01", None],
        "member": [True, False, None, None],
        "shop_id": [101, "102", 999, None],
        "brand": ["acme", "NA", "1", "Zed"],
        "only_gaps": [1.0, None, 5.0, None],
    },
    *("kg", "%"),
    missing=["refused"],
)
columns = {column.name: column for column in model.encoding_.columns}
assert columns["depth"].sentinels == (-999,) and columns["price"].spelling.decimal == ","
assert columns["day"].spelling.date_order == "dmy" and "day" in columns["seen"].cycles
print(model.columns_)

WORDS = ["red", "old", "big", "box", "lid", "cup"]
moods = random.choice(["awful", "fine", "lovely"], 240)
notes = [f"{' '.join(random.choice(WORDS, 4))} {mood}" for mood in moods]
texts = {"note": ["a lovely cup", "AWFUL lid!", "zzz qqq", "", None], "a": NEW["a"]}
model = mechanism(
    "text", Classifier, {"note": gaps(notes, 19), "a": a[:240]}, moods, texts, "TextLayer", "Text"
)
assert any(isinstance(part[0], nn.Dense) for part in model.ensembles_[0].network.layers[0].parts)

jobs = [f"{r} {t} worker" for r in ("senior", "junior", "chief") for t in WORDS]
job = random.choice(jobs, 300)
pay = np.array([3.0 * each.startswith("chief") for each in job]) + a[:300] + 0.3 * noise[:300]
titles = {"job": ["chief red worker", "chief sky worker", "baker", None], "a": [2.0] * 4}
model = mechanism("worded_levels", Regressor, {"job": job, "a": a[:300]}, pay, titles, "TextLayer")
assert model.columns_["job"].endswith("and text")

store, item = random.integers(0, 36, (2, 4000))
effects = random.normal(0, 1, (38, 36))
model = mechanism(
    "codes",
    Regressor,
    {"store": 7 * store, "item": [f"i{k}" for k in item], "a": a},
    effects[36, store] + effects[37, item] + 2 * effects[store, item] + 0.1 * noise,
    {"store": [14, 15, 9000, None, 21], "item": ["i3", "i4", "i5", "i6", "new"], "a": NEW["a"]},
    "LevelStatistics",
    epochs=3,
)
assert {len(each.names) for each in model.encoding_.statistics} == {1, 2}
assert not model.encoding_.columns[1].has_vectors

c, d, e, f, g, h = random.uniform(1, 9, (6, 2000)).round(2)
others = {"c": c, "d": d, "e": e, "f": f, "g": g, "h": h}
mechanism(
    "ratios",
    Regressor,
    simple(2000) | others,
    np.sin(4 * np.log(a / b))[:2000] + np.sin(c - d) + np.sin(e + f) + np.sin(g * h / 5),
    NEW | {name: [k + 1.0, 0.0, -3.0, None, 2.0 * k] for k, name in enumerate(others)},
    *("Combination", "ratio", "product", "difference", "sum", "Select"),
    epochs=10,
    preset="default",
    n_members=4,
)

days = np.arange(400)
dates = (np.datetime64("2022-01-01") + days).astype(str)
sales = 50 + 0.1 * days + 4 * (days % 7 == 1) + a[days] + 4 * np.sin(days / 25) + noise[days]
later = {"day": ["2023-02-10", "2023-09-01", "2040-01-01", "2019-01-01", None], "a": NEW["a"]}
mechanism("trend", Regressor, {"day": dates, "a": a[days]}, sales, later, "Trend", "Drift")

y = a[:90] - b[:90] + (town[:90] == "Ely") + 2 * noise[:90]
mechanism("linear", Regressor, simple(90), y, NEW, "LinearFeatures", "WeightedSum")
grades = np.digitize(y, [-2, 2])
mechanism("linear_classes", Classifier, simple(90), grades, NEW, "LinearFeatures", "WeightedSum")

y = np.sqrt(a[:300]) * 3 - b[:300] + (town[:300] == "Ely") + 0.3 * noise[:300]
rules = {"a": 1, "b": -1}
mechanism("monotone", Regressor, simple(300), y, NEW, "Monotone", "Hide", monotonic_cst=rules)
mechanism(
    "monotone_classes",
    Classifier,
    *(simple(300), np.where(y > 2, "high", "low"), NEW, "Monotone"),
    monotonic_cst=rules,
    positive="high",
    threshold=0.3,
)

is_rare = a[:1500] + b[:1500] + noise[:1500] > 16
mechanism("rare_class", Classifier, simple(1500), is_rare, NEW, "PooledSum", epochs=8)

years = random.uniform(0.2, 3, 600).round(2)
counts = random.poisson(years * a[:600] / 4)
model = mechanism(
    "exposure",
    Regressor,
    *(simple(600), counts, NEW, "poisson"),
    fit={"exposure": years},
    arguments={"predict": {"exposure": [1, 2, 0.5, 1, 1, 3, 1, 1]}},
    loss="poisson",
)
costs = counts * random.gamma(2, 50, 600)
mechanism("tweedie", Regressor, simple(600), costs, NEW, "tweedie", loss="tweedie")
y = a[:300] + b[:300] * np.exp(noise[:300] / 2)
mechanism("quantile", Regressor, simple(300), y, NEW, "quantile", loss="quantile", quantile=0.8)

y = np.maximum(0, a[:2000] - 3 + b[:2000] / 4 * noise[:2000])
model = mechanism("intervals", Regressor, simple(2000), y, NEW, "Residuals", epochs=8)
(ensemble,) = model.ensembles_
assert ensemble.spread and ensemble.residuals[0].atoms and len(ensemble.residuals[0].knots) > 1

wide = random.normal(0, 1, (3000, 50)).round(1)
table = {f"x{k}": wide[:, k] for k in range(50)}
y, new = np.sin(2 * wide[:, 0]) + wide[:, 1] ** 2, {"x0": [0.5, 40.0, None], "x1": [1.0] * 3}
model = mechanism("pruning", Regressor, table, y, new, "Select", "TableInput", epochs=8)
assert max(len(w) for w in model.ensembles_[0].network.weights if w.shape[1] == 8) < 150

both = np.c_[a[:400] + 0.3 * noise[:400], -1000 * b[:400] * (1 + noise[400:800] / 10)]
mechanism("several_quantities", Regressor, simple(400), both, NEW)
labels = np.c_[np.where(a[:200] > 5, "big", "small"), town[:200]]
mechanism("several_classes", Classifier, simple(200), labels, NEW, class_weight="balanced")

# A tiny network stands in for the pretrained one. The paths are relative to the files' folder.
os.chdir(FOLDER)
tiny = [nn.Unflatten(224, 224), imagenet._PIXELS, nn.Conv(3, 3, 2), nn.MaxPool(37), nn.Flatten()]
network = nn.network.Network(tiny, 224 * 224 * 3, np.float32)
network.weights[0][...] = random.normal(0, 0.2, network.weights[0].shape)
imagenet.imagenet_network, imagenet.feature_layers = lambda _: network, lambda _: [tiny]
colours, photos = random.integers(0, 200, (60, 3)), [f"photo_{k}.png" for k in range(60)]
for colour, photo in zip(colours, photos, strict=True):
    Image.fromarray((colour + random.integers(0, 50, (4, 6, 3))).astype(np.uint8)).save(photo)
table, y = {"photo": photos, "a": a[:60]}, colours[:, 0] / 20 + a[:60]
mechanism("photos", Regressor, table, y, {"a": [2.0]}, "PhotoLayer", image_features=["photo"])
for photo in photos[3:]:
    os.remove(photo)


# The command keeps more than `fit` does: the file's layout, and the columns with a role.
def command(name, frame, target, file, *options, saving=None, **settings):
    table, model = FOLDER / "table.csv", FOLDER / f"{name}.safetensors"
    frame.to_csv(table, index=False, **saving or {})
    train(table, target, model, TrainOptions(preset="fast", jobs=1, **settings))
    table.write_text(file, encoding="utf-8")
    call = [sys.executable, "-m", "axonal", "predict", model, table, *options]
    output = subprocess.run(call, capture_output=True, text=True, check=True).stdout
    table.unlink()
    write(name, {"file": file, "options": options, "output": output, "targets": [target]})


frame = pd.DataFrame(TABLE).assign(price=Y)
frame["day"] = pd.to_datetime(frame.day).dt.strftime("%d/%m/%Y")
file = "size,town,day,shop_id\n0.5,Ely,04/03/2024,101\n,Wick,01/02/2031,7\n"
command("command", frame, "price", file, "--interval", "0.8")
frame = pd.DataFrame(simple(300)).assign(years=years[:300], claims=counts[:300])
file = "a;b;town;years\n2,5;1,250;Ely;2\n;30;Wick;0,5\n"
european = {"sep": ";", "decimal": ","}
command("command_exposure", frame, "claims", file, saving=european, exposure="years")
frame = pd.DataFrame(simple(200)).assign(kind=np.where(a[:200] > 6, "01", "1.0x"))
command("command_classes", frame, "kind", "TOWN,b,a\nEly,2,8.5\nWick,,1\n")
