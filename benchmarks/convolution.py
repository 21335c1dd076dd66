"""The speed of convolutional and recurrent networks, each beside its fastest peer."""

import argparse
import io
import sys
import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Suite, Trial, measure
from benchmarks.with_jax import adam_step

BATCH, RATE, UNITS = 128, 1e-3, 64


@dataclass(frozen=True)
class Work:
    name: str
    shape: tuple[int, ...]
    rows: int
    epochs: int = 1
    cell: str = ""
    levels: int = 0
    """If not 0, the inputs are that many tokens, and each is embedded in `UNITS` numbers."""

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        """Noise, plus a faint pattern for each of ten classes."""
        random = np.random.default_rng(0)
        labels = random.integers(10, size=self.rows)
        if self.levels:  # The first token and the last one give the class away.
            tokens = random.integers(self.levels // 10, size=(self.rows, *self.shape)) * 10
            noise = random.integers(10, size=tokens.shape)
            noise[:, 0] = noise[:, -1] = labels
            return tokens + noise, labels
        patterns = random.standard_normal((10, *self.shape), np.float32)
        return random.standard_normal((self.rows, *self.shape), np.float32) + patterns[
            labels
        ], labels


LENET, SIX = Work("LeNet-5", (28, 28, 1), 25_600, 2), Work("six convolutions", (32, 32, 3), 3_840)
SEQUENCES = [Work(cell, (28, 28), 25_600, 2, cell) for cell in ("gru", "elman")]
LSTM = Work("lstm", (28, 28), 25_600, 2, "lstm")
TOKENS = [
    Work("28 of 5,000 tokens, lstm", (28,), 25_600, 2, "lstm", 5_000),
    Work("rows of 8 of 20,000 tokens, dense", (8,), 102_400, 2, levels=20_000),
]
_GATES = {"elman": 1, "gru": 3, "lstm": 4}
PHOTOS = [Work("one photo", (224, 224, 3), 1, 32), Work("32 photos", (224, 224, 3), 32)]
_WIDTHS = (32, 32, 64, 64, 128, 128)


def axonal_training(work: Work, precision: str = "float32") -> Trial:
    import axonal
    from axonal import nn

    warnings.simplefilter("ignore")
    X, y = work.data()
    settings = {"batch_size": BATCH, "precision": precision, "random_state": 0}
    if work.cell:
        layers = [nn.Embedding(work.levels, UNITS), nn.LSTM(UNITS)] if work.levels else None
        model = axonal.SequenceClassifier(
            cell=work.cell, units=UNITS, layers=layers, epochs=work.epochs, **settings
        )
    elif work.levels:
        layers = [nn.Embedding(work.levels, UNITS), nn.Dense(UNITS), nn.Activation("relu")]
        model = axonal.NetworkClassifier(layers, alpha=0, max_iter=work.epochs, **settings)
    else:
        layers = nn.lenet5() if work == LENET else []
        for number, width in enumerate(_WIDTHS if work == SIX else ()):
            layers += [nn.Conv(width, bias=False), nn.BatchNorm(), nn.Activation("relu")]
            layers += [nn.MaxPool()] * (number % 2)
        layers = [nn.Unflatten(*work.shape[:2]), *layers, nn.Flatten()]
        model = axonal.NetworkClassifier(layers, alpha=0, max_iter=work.epochs, **settings)
        X = X.reshape(len(X), -1)

    def run() -> float:
        model.fit(X, y)
        return work.rows * work.epochs

    return Trial(run, lambda: model.score(X[:1000], y[:1000]))


def _torch_model(work: Work, sparse: bool) -> Any:
    from torch import nn

    embedding = nn.Embedding(work.levels, UNITS, sparse=sparse) if work.levels else nn.Identity()
    if work.cell:

        class Recurrent(nn.Module):
            def __init__(self) -> None:
                super().__init__()
                cell = {"elman": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}[work.cell]
                self.cell = cell(UNITS if work.levels else 28, UNITS, batch_first=True)
                self.head = nn.Linear(UNITS, 10)

            def forward(self, x: Any) -> Any:
                state = self.cell(x)[1]
                return self.head((state[0] if work.cell == "lstm" else state)[0])

        return nn.Sequential(embedding, Recurrent())
    if work.levels:
        hidden = nn.Linear(work.shape[0] * UNITS, UNITS)
        return nn.Sequential(embedding, nn.Flatten(), hidden, nn.ReLU(), nn.Linear(UNITS, 10))
    if work == LENET:
        return nn.Sequential(
            *(nn.Conv2d(1, 6, 5, padding=2), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(6, 16, 5), nn.MaxPool2d(2), nn.ReLU(), nn.Flatten()),
            *(nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)),
        )
    layers = []
    for number, (inputs, width) in enumerate(zip((3, *_WIDTHS), _WIDTHS, strict=False)):
        layers += [nn.Conv2d(inputs, width, 3, padding=1, bias=False), nn.BatchNorm2d(width)]
        layers += [nn.ReLU(inplace=True), *[nn.MaxPool2d(2)] * (number % 2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(2048, 10))


def torch_training(
    work: Work, compiled: bool = False, bfloat16: bool = False, sparse: bool = False
) -> Trial:
    import torch

    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    X, y = map(torch.from_numpy, work.data())
    model = _torch_model(work, sparse)
    if len(work.shape) == 3:
        X, model = X.permute(0, 3, 1, 2), model.to(memory_format=torch.channels_last)
    dense = list(model.parameters())[sparse:]
    optimizers = [torch.optim.Adam(dense, RATE, fused=True)]
    optimizers += [torch.optim.SparseAdam(model[0].parameters(), RATE)] if sparse else []

    def loss(x: Any, labels: Any) -> Any:
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            return torch.nn.functional.cross_entropy(model(x), labels)

    loss = torch.compile(loss, dynamic=False) if compiled else loss

    def run() -> float:
        for _ in range(work.epochs):
            for rows in torch.randperm(work.rows).view(-1, BATCH):
                model.zero_grad()
                loss(X[rows], y[rows]).backward()
                if work.cell:
                    torch.nn.utils.clip_grad_norm_(dense, 1.0)
                for optimizer in optimizers:
                    optimizer.step()
        return work.rows * work.epochs

    return Trial(run, lambda: (model(X[:1000]).argmax(1) == y[:1000]).float().mean().item())


def jax_training(work: Work) -> Trial:
    import jax
    import jax.numpy as jnp

    X, y = map(jnp.asarray, work.data())
    random, gates = np.random.default_rng(0), _GATES.get(work.cell, 0)
    if work.cell:
        inputs = UNITS if work.levels else 28
        shapes = [(inputs, gates * UNITS), (UNITS, gates * UNITS), (UNITS, 10)]
    elif work.levels:
        shapes = [(work.shape[0] * UNITS, UNITS), (UNITS, 10)]
    elif work == LENET:
        shapes = [(5, 5, 1, 6), (5, 5, 6, 16), (400, 120), (120, 84), (84, 10)]
    else:
        shapes = [
            *((3, 3, *pair) for pair in zip((3, *_WIDTHS), _WIDTHS, strict=False)),
            (2048, 10),
        ]

    def recur(weights: Any, state: Any, fed: Any) -> Any:
        if work.cell == "lstm":
            keep, add, show, new = jnp.split(fed + state[0] @ weights, 4, axis=1)
            cell = jax.nn.sigmoid(keep) * state[1] + jax.nn.sigmoid(add) * jnp.tanh(new)
            return (jax.nn.sigmoid(show) * jnp.tanh(cell), cell), None
        own = state @ weights
        if gates == 1:
            return jnp.tanh(fed + own), None
        reset, keep = jnp.split(jax.nn.sigmoid((fed + own)[:, : 2 * UNITS]), 2, axis=1)
        new = jnp.tanh(fed[:, 2 * UNITS :] + reset * own[:, 2 * UNITS :])
        return new + keep * (state - new), None

    def logits(layers: Any, x: Any) -> Any:
        if work.levels:
            x, layers = layers[0][0][x], layers[1:]
        if work.cell:
            fed, zeros = x.swapaxes(0, 1) @ layers[0][0] + layers[0][1], jnp.zeros((len(x), UNITS))
            step = partial(recur, layers[1][0])
            is_lstm = work.cell == "lstm"
            x = jax.lax.scan(step, (zeros, zeros) if is_lstm else zeros, fed)[0]
            x = x[0] if is_lstm else x
        for number, (weights, bias) in enumerate([] if work.cell else layers[:-1]):
            if weights.ndim == 2:
                x = jax.nn.relu(x.reshape(len(x), -1) @ weights + bias)
                continue
            padding = "VALID" if work == LENET and number else "SAME"
            axes = ("NHWC", "HWIO", "NHWC")
            x = jax.lax.conv_general_dilated(x, weights, (1, 1), padding, dimension_numbers=axes)
            x = (x if work == LENET else jax.nn.standardize(x, (0, 1, 2))) + bias
            if work == LENET or number % 2:
                x = x.reshape(len(x), x.shape[1] // 2, 2, x.shape[2] // 2, 2, -1).max((2, 4))
            x = jax.nn.relu(x)
        return x.reshape(len(x), -1) @ layers[-1][0] + layers[-1][1]

    def loss(layers: Any, x: Any, labels: Any) -> Any:
        return -jnp.take_along_axis(
            jax.nn.log_softmax(logits(layers, x)), labels[:, None], 1
        ).mean()

    def step(X: Any, y: Any, state: Any, rows: Any) -> Any:
        return adam_step(state, jax.grad(loss)(state[0], X[rows], y[rows])), None

    epoch = jax.jit(
        lambda state, X, y, batches: jax.lax.scan(partial(step, X, y), state, batches)[0]
    )
    one_step = jax.jit(step)
    start = [
        (random.normal(0, np.prod(s[:-1]) ** -0.5, s).astype("f"), np.zeros(s[-1], "f"))
        for s in [(work.levels, UNITS)] * bool(work.levels) + shapes
    ]
    zeros = jax.tree.map(np.zeros_like, start)
    states = [(start, zeros, zeros, np.float32(0))]

    def run() -> float:
        for _ in range(work.epochs):
            batches = random.permutation(work.rows).reshape(-1, BATCH)
            if len(work.shape) < 3:
                states[0] = epoch(states[0], X, y, batches)
            else:
                for rows in batches:  # Inside `scan`, XLA's convolutions are many times slower.
                    states[0] = one_step(X, y, states[0], rows)[0]
        jax.block_until_ready(states)
        return work.rows * work.epochs

    return Trial(run, lambda: (logits(states[0][0], X[:1000]).argmax(1) == y[:1000]).mean())


def torch_resnet(name: str) -> Any:
    """timm's weights as a function of pixels from 0 to 255, written without Axonal."""
    import torch
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from torch.nn import functional

    weights = load_file(hf_hub_download(f"timm/{name}.a1_in1k", "model.safetensors"))
    blocks = sorted({key[:8] for key in weights if key.startswith("layer")})
    mean, spread = (
        torch.tensor(v)[:, None, None] for v in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    )

    def normalised(x: Any, convolution: str, norm: str, stride: int) -> Any:
        kernel = weights[f"{convolution}.weight"]
        x = functional.conv2d(x, kernel, None, stride, kernel.shape[2] // 2)
        names = "running_mean", "running_var", "weight", "bias"
        return functional.batch_norm(x, *(weights[f"{norm}.{name}"] for name in names))

    class ResNet(torch.nn.Module):
        def forward(self, images: Any) -> Any:
            x = (images.permute(0, 3, 1, 2) / 255 - mean) / spread
            x = functional.max_pool2d(normalised(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
            for block in blocks:
                stride = 2 if block.endswith(".0") and block[5] != "1" else 1
                strides, y = ([1, stride, 1] if name == "resnet50" else [stride, 1]), x
                for n, step in enumerate(strides, 1):
                    y = normalised(
                        y.relu() if n > 1 else y, f"{block}.conv{n}", f"{block}.bn{n}", step
                    )
                if f"{block}.downsample.0.weight" in weights:
                    x = normalised(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
                x = (x + y).relu()
            x = functional.adaptive_avg_pool2d(x, 1).flatten(1)
            return functional.linear(x, weights["fc.weight"], weights["fc.bias"])

    return ResNet().eval()


def photos(count: int) -> np.ndarray:
    from sklearn.datasets import load_sample_images

    samples = load_sample_images().images
    return np.stack([samples[n % 2][6 * n :, 12 * n :][:224, :224] for n in range(count)])


def resnet_prediction(library: str, work: Work, precision: str = "float32") -> Trial:
    X = photos(work.rows)
    if library == "axonal":
        import axonal

        model = axonal.ImageClassifier(pretrained="resnet18", prediction_precision=precision)
        predict = model.predict_proba
    else:
        import onnxruntime
        import torch

        warnings.simplefilter("ignore")
        X, file = X.astype(np.float32), io.BytesIO()
        torch.onnx.export(
            torch_resnet("resnet18"), (torch.from_numpy(X),), file, dynamo=False, input_names=["X"]
        )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        session = onnxruntime.InferenceSession(file.getvalue(), options)

        def predict(images: np.ndarray) -> np.ndarray:
            return session.run(None, {"X": images})[0]

    return Trial(
        lambda: sum(len(predict(X)) for _ in range(work.epochs)), lambda: predict(X)[0].argmax()
    )


def logits_agree() -> bool:
    import torch

    import axonal

    X, met = photos(4), True
    for name in ("resnet18", "resnet50"):
        ours = axonal.ImageClassifier(pretrained=name).decision_function(X)
        gap = abs(ours - torch_resnet(name)(torch.from_numpy(X).float()).numpy()).max()
        print(f"{name}: logits within {gap:.1e} of PyTorch's (target 1e-3)")
        met &= gap < 1e-3
    return met


_PEERS = {
    "PyTorch": torch_training,
    "PyTorch compiled": partial(torch_training, compiled=True),
    "JAX": jax_training,
}
_BFLOAT16 = {
    "Axonal": partial(axonal_training, precision="bfloat16"),
    **_PEERS,
    "PyTorch bfloat16": partial(torch_training, bfloat16=True),
    "PyTorch bfloat16 compiled": partial(torch_training, compiled=True, bfloat16=True),
}
_FLOAT32 = {"Axonal": axonal_training, **_PEERS}
_UNCOMPILED = {name: peer for name, peer in _FLOAT32.items() if "compiled" not in name}
_PREDICTORS = {
    "Axonal": partial(resnet_prediction, "axonal"),
    "ONNX Runtime": partial(resnet_prediction, "onnxruntime"),
}
SUITES = {
    "lenet": Suite("LeNet-5 in float32, images a second", [LENET], _FLOAT32, 3, 3),
    "six": Suite("Training in float32, images a second", [SIX], _FLOAT32, 1.4, 1.4),
    "six-bfloat16": Suite("Training in bfloat16, images a second", [SIX], _BFLOAT16, 1.5, 1.5),
    "resnet": Suite(
        "ResNet-18, photos a second (first class found)", PHOTOS, _PREDICTORS, 1.1, 1.1
    ),
    "resnet-bfloat16": Suite(
        "The same with Axonal in bfloat16",
        PHOTOS,
        _PREDICTORS | {"Axonal": partial(resnet_prediction, "axonal", precision="bfloat16")},
        1.6,
        1.6,
    ),
    "sequences": Suite(
        "Recurrent networks in float32, sequences a second",
        SEQUENCES,
        _UNCOMPILED,
        2,
        2,
    ),
    "lstm": Suite("An LSTM in float32, sequences a second", [LSTM], _UNCOMPILED, 2, 2),
    "lstm-bfloat16": Suite(
        "The same in bfloat16, which is the default",
        [LSTM, TOKENS[0]],
        {name: peer for name, peer in _BFLOAT16.items() if "compiled" not in name},
        2,
        2,
    ),
    "embedding": Suite(
        "Embeddings of 64 numbers in float32, examples a second",
        TOKENS,
        _UNCOMPILED | {"PyTorch sparse": partial(torch_training, sparse=True)},
        2,
        2,
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.convolution", description=__doc__)
    parser.add_argument(
        "--lines", nargs="+", choices=[*SUITES, "logits"], default=[*SUITES, "logits"]
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--without", nargs="+", default=[], help="skip peers with these in their name"
    )
    options, results = parser.parse_args(), []
    for line in options.lines:
        if line == "logits":
            results.append(logits_agree())
        else:
            results.append(measure(SUITES[line].without(options.without), options.rounds))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
