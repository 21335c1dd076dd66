"""ResNets with timm's ImageNet weights, and a new output layer on one of them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from axonal.engine.buffers import Array
from axonal.models.base.targets import Targets
from axonal.nn.architectures import RESNET_BLOCKS, resnet
from axonal.nn.convolution import Unflatten
from axonal.nn.folding import folded
from axonal.nn.layers import Dense
from axonal.nn.network import Network
from axonal.nn.normalization import Standardize
from axonal.nn.objective import Objective
from axonal.nn.winograd import with_winograd
from axonal.store.atomic import PathLike
from axonal.training.backend import Backend
from axonal.training.lbfgs import FullBatch
from axonal.training.predictor import raw_predictor
from axonal.training.rows import Examples

SHAPE = (224, 224, 3)
REPOSITORIES = {"resnet18": "timm/resnet18.a1_in1k", "resnet50": "timm/resnet50.a1_in1k"}
_FILE = "model.safetensors"
_PIXELS = Standardize((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))
_HEAD_PENALTY, _HEAD_ITERATIONS = 3.0, 200


def imagenet_network(source: PathLike) -> Network:
    """`source` is a name in `REPOSITORIES`, or a folder. The last layer gives the logits."""
    if source in REPOSITORIES:
        from huggingface_hub import hf_hub_download

        path = Path(hf_hub_download(REPOSITORIES[str(source)], _FILE))
    elif not (path := Path(source, _FILE)).is_file():
        raise ValueError(
            f"pretrained must be one of {list(REPOSITORIES)} or a folder with a {_FILE}, not "
            f"{str(source)!r}."
        )
    try:
        return _with_tensors(load_file(path))
    except (KeyError, ValueError, SafetensorError) as error:
        raise ValueError(f"{path} does not hold a ResNet in timm's format: {error}") from error


def with_new_output(
    pretrained: Network, examples: Examples, targets: Targets, n_jobs: int | None
) -> Network:
    """Keeps all but the last layer, and fits a penalised linear model to what they give."""
    base = Network(pretrained.layers[:-1], pretrained.inputs, np.float32, pretrained.weights[:-2])
    features = raw_predictor(with_winograd(base))(examples.inputs, n_jobs)
    mean = features.mean(axis=0)
    spread = float((features - mean).std()) or 1.0
    head = Network([Dense(targets.outputs)], base.outputs, np.float32)
    scaled = examples._replace(inputs=(features - mean) / spread)
    problem = FullBatch(head, Objective(targets.loss), scaled, Backend(), _HEAD_PENALTY)
    problem.minimize(_HEAD_ITERATIONS, 10 * _HEAD_ITERATIONS, 1e-4)
    weights = head.weights[0] / spread
    matrices = [*base.weights, weights, head.weights[1] - mean @ weights]
    return Network([*base.layers, *head.layers], base.inputs, np.float32, matrices)


def _with_tensors(tensors: dict[str, Array]) -> Network:
    convolutions = sum(name.startswith("layer") and ".conv" in name for name in tensors)
    depth = convolutions + 2
    layers = [Unflatten(*SHAPE[:2]), _PIXELS, *resnet(depth), Dense(len(tensors["fc.bias"]))]
    matrices: list[Array] = []
    for convolution, norm in _names(tensors, depth):
        kernel = tensors[f"{convolution}.weight"]
        matrices.append(kernel.transpose(2, 3, 1, 0).reshape(-1, len(kernel)))
        matrices += [
            tensors[f"{norm}.{n}"] for n in ("weight", "bias", "running_mean", "running_var")
        ]
        matrices.append(np.ones(len(kernel)))
    matrices += [tensors["fc.weight"].T, tensors["fc.bias"]]
    return folded(Network(layers, int(np.prod(SHAPE)), np.float32, matrices))


def _names(tensors: dict[str, Array], depth: int) -> Iterator[tuple[str, str]]:
    """Each convolution and its batch normalisation, in the order of `resnet`'s layers."""
    yield "conv1", "bn1"
    for stage, count in enumerate(RESNET_BLOCKS[depth], 1):
        for block in (f"layer{stage}.{number}" for number in range(count)):
            pairs = [(f"{block}.conv{n}", f"{block}.bn{n}") for n in (1, 2, 3)]
            pairs.append((f"{block}.downsample.0", f"{block}.downsample.1"))
            yield from (pair for pair in pairs if f"{pair[0]}.weight" in tensors)
