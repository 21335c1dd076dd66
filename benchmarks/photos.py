"""Accuracy and time on a few hundred photos, and the rate of fine-tuning beside PyTorch's.

FOLDER holds train/ and test/, each with a sub-folder of photos for each class. The targets are for
A. Grigorev's small clothing data set, with 40 photos of each class to train on.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import axonal
from axonal import nn
from axonal.data.images.folders import folder_classes, list_images
from axonal.data.images.pictures import read_images
from axonal.models.base import imagenet

TARGETS = {"default": (0.85, 60), "best": (0.88, 300)}
_RATE_TARGET, _BATCH, _SHIFT, _PHOTOS = 1.5, 32, 16, 192


def accuracy(folder: Path, preset: str) -> bool:
    """Through the commands, so that starting, reading and scoring count."""
    imagenet.weights_file("resnet18"), imagenet.weights_file("resnet50")
    with tempfile.TemporaryDirectory() as scratch:
        model, start = Path(scratch, "model"), time.perf_counter()
        for arguments in (
            ["train", folder / "train", "--preset", preset, "--output", model],
            ["evaluate", model, folder / "test"],
        ):
            command = [sys.executable, "-m", "axonal", *arguments, "--json"]
            printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        seconds = time.perf_counter() - start
    score = json.loads(printed)["scores"][0]["targets"]["class"]["accuracy"]["model"]
    least, most = TARGETS[preset]
    met = score >= least and seconds <= most
    print(f"{preset}: {score:.3f} in {seconds:.0f} s (target {least} in {most} s): {_verdict(met)}")
    return met


def axonal_epochs(X: np.ndarray, y: np.ndarray, epochs: int, tick: Callable[[], None]) -> float:
    augment = [nn.RandomFlip(), nn.RandomShift(_SHIFT)]
    model = axonal.ImageClassifier(
        pretrained="resnet18", epochs=epochs, augment=augment, callback=lambda _: tick()
    )
    return model.fit(X, y).loss_curve_[-1]


def torch_epochs(X: np.ndarray, y: np.ndarray, epochs: int, tick: Callable[[], None]) -> float:
    """At its fastest: in bfloat16, channels last, and with normalisation folded in, as ours is."""
    import torch
    from safetensors.torch import load_file
    from torch.nn import functional

    weights, layers, tuned = load_file(imagenet.weights_file("resnet18")), {}, []
    for name in (key[:-7] for key, tensor in weights.items() if tensor.ndim == 4):
        norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
        gain = weights[f"{norm}.weight"] / (weights[f"{norm}.running_var"] + 1e-5).sqrt()
        kernel = weights[f"{name}.weight"] * gain[:, None, None, None]
        bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
        pair = kernel.contiguous(memory_format=torch.channels_last), bias
        is_tuned = name.startswith(("layer3", "layer4"))
        layers[name] = [t.requires_grad_() if is_tuned else t.bfloat16() for t in pair]
        tuned += layers[name] if is_tuned else []
    head = torch.nn.Linear(512, int(y.max()) + 1)
    groups = [{"params": tuned, "lr": 1e-4}, {"params": head.parameters(), "lr": 3e-3}]
    optimizer = torch.optim.Adam(groups, fused=True)

    def conv(x: torch.Tensor, name: str, stride: int = 1) -> torch.Tensor:
        return functional.conv2d(x, *layers[name], stride, layers[name][0].shape[2] // 2)

    def logits(x: torch.Tensor) -> torch.Tensor:
        x = functional.max_pool2d(conv(x, "conv1", 2).relu_(), 3, 2, 1)
        for block in (f"layer{stage}.{number}" for stage in range(1, 5) for number in (0, 1)):
            stride = 1 + (f"{block}.downsample.0" in layers)
            inner = conv(conv(x, f"{block}.conv1", stride).relu_(), f"{block}.conv2")
            x = inner.add_(conv(x, f"{block}.downsample.0", 2) if stride == 2 else x).relu_()
        return head(x.mean((2, 3)))

    random = np.random.default_rng(0)
    padded = np.pad(X, [(0, 0), *[(_SHIFT, _SHIFT)] * 2, (0, 0)], "edge")
    for _ in range(epochs):
        for rows in random.permutation(len(X)).reshape(-1, _BATCH):
            moves = zip(rows, *random.integers(2 * _SHIFT + 1, size=(2, _BATCH)), strict=True)
            crops = [padded[row, a : a + 224, b : b + 224] for row, a, b in moves]
            x = torch.from_numpy(np.stack(crops)).permute(0, 3, 1, 2)
            x = (torch.cat([x[: _BATCH // 2].flip(3), x[_BATCH // 2 :]]).bfloat16() - 115) / 58
            optimizer.zero_grad()
            with torch.autocast("cpu", torch.bfloat16):
                outputs = logits(x.contiguous(memory_format=torch.channels_last))
                loss = functional.cross_entropy(outputs, torch.from_numpy(y[rows]))
            loss.backward()
            optimizer.step()
        tick()
    return loss.item()


def rate(folder: Path, photos: int, epochs: int) -> bool:
    """ResNet-18's last two stages, with flips and shifts. The first epoch does not count."""
    paths = list_images(folder / "train").images
    rows = np.random.default_rng(0).permutation(len(paths))[: photos // _BATCH * _BATCH]
    X = read_images([paths[row] for row in rows], imagenet.SHAPE, True, 1)
    y = np.unique(folder_classes(folder / "train", paths)[rows], return_inverse=True)[1]
    rates = []
    for name, train in {"Axonal": axonal_epochs, "PyTorch": torch_epochs}.items():
        times: list[float] = []
        loss = train(X, y, epochs, lambda times=times: times.append(time.perf_counter()))
        rates.append(len(X) / np.median(np.diff(times)))
        print(f"{name}: {rates[-1]:.0f} photos a second (last loss {loss:.2f})")
    ratio = rates[0] / rates[1]
    met = ratio >= _RATE_TARGET
    print(f"Ratio {ratio:.2f} (target {_RATE_TARGET}): {_verdict(met)}")
    return met


def _verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.photos", description=__doc__)
    parser.add_argument("folder", type=Path)
    lines = [*TARGETS, "rate"]
    parser.add_argument("--lines", nargs="+", choices=lines, default=["default", "rate"])
    parser.add_argument("--photos", type=int, default=_PHOTOS, help="for the rate")
    parser.add_argument("--epochs", type=int, default=5, help="for the rate")
    options = parser.parse_args()
    results = [
        rate(options.folder, options.photos, options.epochs)
        if line == "rate"
        else accuracy(options.folder, line)
        for line in options.lines
    ]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
