"""Well-known convolutional networks, as lists of layers up to but without the output layer."""

from collections.abc import Sequence
from dataclasses import dataclass

from axonal.nn.convolution import Conv, Flatten, GlobalPool, MaxPool
from axonal.nn.layers import Activation, Add, Container, Dense, Layer, apply
from axonal.nn.normalization import BatchNorm
from axonal.nn.ops import Tensor

RESNET_BLOCKS = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}
_FIRST_BOTTLENECK = 50
_RELU = Activation("relu")


@dataclass(frozen=True, eq=False)
class Residual(Container):
    """A residual block: `relu(block(x) + shortcut(x))`.

    Parameters
    ----------
    block : list of Layer
        The main path.
    shortcut : list of Layer, default=()
        Brings the input to the block's shape. With none, the input itself is added.
    """

    block: Sequence[Layer]
    shortcut: Sequence[Layer] = ()

    def forward(self, x: Tensor) -> Tensor:
        return apply([Add([self.block, self.shortcut]), _RELU], x)


def lenet5() -> list[Layer]:
    """LeNet-5 with ReLU and max pooling, for images of 28 by 28.

    Returns
    -------
    list of Layer
        All layers but the output layer.
    """
    return [
        *(Conv(6, 5, padding=2), MaxPool(), _RELU),
        *(Conv(16, 5, padding=0), MaxPool(), _RELU),
        *(Flatten(), Dense(120), _RELU, Dense(84), _RELU),
    ]


def resnet(depth: int, small_images: bool = False) -> list[Layer]:
    """A residual network in the form of He et al.

    Parameters
    ----------
    depth : {18, 34, 50, 101, 152}
        The number of layers. From 50 on, the blocks are bottlenecks.
    small_images : bool, default=False
        Whether to start without shrinking the images to a quarter of their side.

    Returns
    -------
    list of Layer
        All layers but the output layer.
    """
    if depth not in RESNET_BLOCKS:
        raise ValueError(f"A ResNet has one of the depths {list(RESNET_BLOCKS)}, not {depth!r}.")
    layers = [*_normalized(64, 3), _RELU]
    if not small_images:
        layers = [*_normalized(64, 7, 2), _RELU, MaxPool(3, 2, 1)]
    channels = 64
    for stage, count in enumerate(RESNET_BLOCKS[depth]):
        width = 64 << stage
        for number in range(count):
            stride = 2 if stage and not number else 1
            if depth < _FIRST_BOTTLENECK:
                outputs = width
                block = [*_normalized(width, 3, stride), _RELU, *_normalized(width, 3, last=True)]
            else:
                outputs = 4 * width
                block = [*_normalized(width, 1), _RELU, *_normalized(width, 3, stride), _RELU]
                block += _normalized(outputs, 1, last=True)
            same = (stride, channels) == (1, outputs)
            layers.append(Residual(block, [] if same else _normalized(outputs, 1, stride)))
            channels = outputs
    return [*layers, GlobalPool()]


def _normalized(filters: int, size: int, stride: int = 1, last: bool = False) -> list[Layer]:
    """A convolution with batch normalisation.

    The `last` one of a residual block starts with a scale of 0. The block then starts as the
    identity, which keeps even a very deep network easy to train.
    """
    return [Conv(filters, size, stride, bias=False), BatchNorm(initial_scale=float(not last))]
