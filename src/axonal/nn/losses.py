"""A loss of the user's own, and losses that read a network's output through further ops."""

from collections.abc import Callable
from dataclasses import dataclass

from axonal.formulas import losses
from axonal.formulas.tracing import Values
from axonal.nn.ops import Tensor


@dataclass(frozen=True)
class Loss:
    """A loss of your own: an element-wise function and its slope, in NumPy.

    For a regressor, `output` is the prediction and `target` is `y`, both in the units of `y`. For
    a classifier, `output` is each class's probability, and `target` is 1 for the true class and 0
    for the others. An example's loss is the sum over its columns.

    Parameters
    ----------
    name : str
        Names it in a model file.
    function : callable
        The loss `function(output, target)`.
    slope : callable
        Its derivative in the output, `slope(output, target)`.
    """

    name: str
    function: Callable[[Values, Values], Values]
    slope: Callable[[Values, Values], Values]

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and callable(self.function) and callable(self.slope)):
            raise TypeError("A Loss takes a name, and two functions of (output, target).")


@dataclass(frozen=True, kw_only=True)
class ComposedLoss(losses.Loss):
    """Its formulas compare `head(output)` with `decode(target)`, of `target_width` columns."""

    head: Callable[[Tensor], Tensor]
    decode: Callable[[Tensor], Tensor]
    target_width: int
