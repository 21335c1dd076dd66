"""ResNets with timm's ImageNet weights, for the image estimators and for columns of photos."""

import json
import warnings
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, deserialize

from axonal.data.images.arrays import MISSING_EXTRA
from axonal.engine.buffers import Array
from axonal.nn.architectures import RESNET_BLOCKS, resnet
from axonal.nn.convolution import AveragePool, Flatten, MaxPool, Unflatten
from axonal.nn.folding import folded
from axonal.nn.layers import Concatenate, Dense, Layer
from axonal.nn.network import Network
from axonal.nn.normalization import Standardize
from axonal.nn.ops import Tensor
from axonal.nn.pixel_pairs import with_pixel_pairs
from axonal.nn.winograd import with_winograd
from axonal.store.atomic import PathLike
from axonal.training.backend import Backend, has_bfloat16
from axonal.training.predictor import Predictor, goes_one_by_one

SHAPE = (224, 224, 3)
REPOSITORIES = {"resnet18": "timm/resnet18.a1_in1k", "resnet50": "timm/resnet50.a1_in1k"}
_CELLS = 9
_FILE = "model.safetensors"
# timm's repositories do not name the classes.
_NAMES, _CLASSES = ("microsoft/resnet-50", "config.json"), 1000
# A change to a repository must not change what a release of Axonal learns.
_REVISIONS = {
    REPOSITORIES["resnet18"]: "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    REPOSITORIES["resnet50"]: "767268603ca0cb0bfe326fa87277f19c419566ef",
    _NAMES[0]: "34c2154c194f829b11125337b98c8f5f9965ff19",
}
_FLOATS = {"F16": "<f2", "F32": "<f4", "F64": "<f8"}
_PIXELS = Standardize((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))


class DownloadError(OSError):
    """A file is not in Hugging Face's cache on this computer, and could not be fetched."""


def hub_file(repository: str, name: str, download: bool = True) -> Path | None:
    """A file from Hugging Face. The cache is tried first, so only the first use needs a network."""
    try:
        import huggingface_hub
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{repository} is on Hugging Face. {MISSING_EXTRA}") from error
    revision = _REVISIONS[repository]
    cached = huggingface_hub.try_to_load_from_cache(repository, name, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    if not download:
        return None
    try:
        # This fails at once where there is no network. The download would retry for half a minute.
        address = huggingface_hub.hf_hub_url(repository, name, revision=revision)
        huggingface_hub.get_hf_file_metadata(address, token=False)
        return Path(
            huggingface_hub.hf_hub_download(repository, name, revision=revision, token=False)
        )
    except Exception as error:  # Its HTTP client's errors have no common base with its own.
        raise DownloadError(
            f"Cannot download {repository} from Hugging Face: {_first_cause(error)}."
        ) from error


def _first_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def is_name(model: PathLike) -> bool:
    """Whether a command's model is the name of ImageNet weights, such as resnet18."""
    return str(model) in REPOSITORIES and not Path(model).exists()


def needs_download(source: PathLike) -> bool:
    can_download = source in REPOSITORIES and find_spec("huggingface_hub") is not None
    return can_download and not hub_file(REPOSITORIES[str(source)], _FILE, download=False)


def weights_file(source: PathLike) -> Path:
    """`source` is a name in `REPOSITORIES`, or a folder."""
    on_hub = source in REPOSITORIES
    path = hub_file(REPOSITORIES[str(source)], _FILE) if on_hub else Path(source, _FILE)
    if not (path and path.is_file()):
        raise ValueError(
            f"pretrained must be one of {['auto', 'none', *REPOSITORIES]} or a folder with a "
            f"{_FILE}, not {str(source)!r}."
        )
    return path


def imagenet_network(source: PathLike) -> Network:
    """The last layer gives the logits."""
    path = weights_file(source)
    try:
        return _with_tensors(_read_floats(path))
    except (KeyError, ValueError, SafetensorError) as error:
        raise ValueError(f"{path} does not hold a ResNet in timm's format: {error}") from error


def _read_floats(path: Path) -> dict[str, Array]:
    """The file's floating-point tensors. NumPy has no bfloat16, the upper half of a float32."""
    tensors = {}
    for name, stored in deserialize(path.read_bytes()):
        if stored["dtype"] == "BF16":
            halves = np.frombuffer(stored["data"], "<u2").reshape(stored["shape"])
            tensors[name] = (halves.astype(np.uint32) << 16).view(np.float32)
        elif stored["dtype"] in _FLOATS:
            values = np.frombuffer(stored["data"], _FLOATS[stored["dtype"]])
            tensors[name] = values.reshape(stored["shape"])
    return tensors


def imagenet_names() -> Array:
    """The names of ImageNet's classes. They are downloaded once, like the weights.

    Returns
    -------
    ndarray of str, of shape (1000,)
        Index it with what a pretrained classifier predicts before `fit`. If the names cannot be
        downloaded, there is a warning, and it holds the numbers as text.
    """
    try:
        names = json.loads(Path(str(hub_file(*_NAMES))).read_bytes())["id2label"]
    except DownloadError as error:
        warnings.warn(f"{error} It names the classes, so they go by their numbers.", stacklevel=2)
        return np.arange(_CLASSES).astype(str)
    return np.array([names[str(number)].split(",")[0] for number in range(_CLASSES)])


def part_of(network: Network, layers: Sequence[Layer]) -> Network:
    """Other layers, with copies of the weights that they have in `network`. New ones are 0."""
    part, known = Network(layers, network.inputs, network.dtype), network.weights_by_key()
    for key, matrix in part.weights_by_key().items():
        matrix[...] = known.get(key, 0)
    return part


def feature_layers(pretrained: Network) -> tuple[list[Layer], list[Layer], list[Layer]]:
    """Those that standardise rows as images, the first two stages, and the last two.

    They give the features of both last stages, each pooled to 3 by 3 cells. The very last alone
    knows little but ImageNet's classes, and its mean over the photo has lost all shape.
    """
    layers, cells = list(pretrained.layers[:-2]), [MaxPool(3, 2), Flatten()]
    *_, third, fourth = (n for n, layer in enumerate(layers) if getattr(layer, "shortcut", None))
    fork = Concatenate([[AveragePool(2), *cells], [*layers[fourth:], *cells]])
    return layers[:2], layers[2:third], [*layers[third:fourth], fork]


def by_stage(features: Array) -> list[Array]:
    """Rows from `feature_layers` as (photos, cells, channels). The last has twice the channels."""
    stages = np.split(features, [features.shape[1] // 3], axis=1)
    return [stage.reshape(len(features), _CELLS, -1) for stage in stages]


def embedding_network(source: PathLike) -> Network:
    """The pretrained network without its output layer."""
    network = imagenet_network(source)
    return part_of(network, network.layers[:-1])


def fast_predictor(
    network: Network,
    device: str,
    head: Callable[[Tensor], Tensor] | None = None,
    bfloat16: bool = False,
) -> Predictor:
    """It may hold a copy of the weights, so it does not follow further training."""
    backend = Backend(bfloat16=bfloat16, device=device, fixed_weights=True)
    if goes_one_by_one(network) and device == "cpu":
        network = with_pixel_pairs(network)
        # Winograd's form would magnify the rounding of bfloat16, or of a GPU's products.
        network = network if bfloat16 and has_bfloat16() else with_winograd(network)
    return Predictor(network, head or (lambda output: output), backend)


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
