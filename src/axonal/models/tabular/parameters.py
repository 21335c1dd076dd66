"""The parameters that shape a table's ensemble."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from itertools import cycle, islice
from typing import Annotated, Any

import numpy as np

from axonal.models.base.estimator import estimator
from axonal.models.base.parameters import BelowOne, Count, Device, Jobs, Positive, Seed, one_of
from axonal.models.tabular.networks.recipe import PRESETS, Stage, fixed_styles


@estimator
class EnsembleParameters:
    """The parameters that say which members are trained, and how.

    Parameters
    ----------
    preset
        How far the ensemble may grow: "fast" has two small members, "default" adds larger ones
        while held-out rows gain by them, and "best" trains seven kinds.
    n_members
        The networks of each size, in place of the preset's 2 or 4. For "best", all networks.
    hidden_layer_sizes
        The units in each hidden layer of every member. With this or `epochs`, there is no growth.
    epochs
        The passes over the rows that each member makes. By default, fewer for a larger table.
    learning_rate
        The highest rate of the schedule. By default 0.06, or 0.105 for plain quantities.
    dropout
        The share of hidden units that is zeroed in a step early in training.
        By default it differs by member, around 0.05.
    scoring
        The name of one of scikit-learn's scorers, such as "roc_auc". The members are then stopped
        and selected by that score on their held-out rows, in place of the loss.
    monotonic_cst
        For some columns of numbers, 1 if the prediction may only rise with them, and -1 if it may
        only fall: a dict by name or position, or a list with 1, -1 or 0 for each column. With two
        classes, it is about the probability of the positive one.
    image_features
        The names of columns of paths to photos, which a pretrained ResNet-50 looks at. A dict gives
        each name its own weights, as `pretrained` does in `ImageClassifier`.
    """

    _: KW_ONLY
    preset: Annotated[str, one_of(PRESETS)] = "default"
    n_members: Count | None = None
    hidden_layer_sizes: Sequence[int] | Count | None = None
    epochs: Count | None = None
    learning_rate: Positive | None = None
    dropout: BelowOne | None = None
    scoring: str | None = None
    monotonic_cst: dict[Any, int] | Annotated[Sequence[int], "array-like"] | None = None
    image_features: dict[Any, Any] | Annotated[Sequence[Any], "array-like"] | None = None
    random_state: Seed = 0
    n_jobs: Jobs = None
    device: Device = "cpu"

    @property
    def member_count(self) -> int:
        """How many members each stage of a fit has, at the most."""
        return max(len(stage.styles) for stage in self._stages())

    def _stages(self) -> list[Stage]:
        """A size that the user has chosen takes the place of the preset's growth."""
        stages, sizes = PRESETS[self.preset], self.hidden_layer_sizes
        sizes = None if sizes is None else tuple(np.ravel(sizes).tolist())
        if sizes is not None and not (sizes and all(isinstance(n, int) and n > 0 for n in sizes)):
            raise ValueError(f"hidden_layer_sizes must be whole numbers above 0, not {sizes}.")
        if sizes or self.epochs or (self.n_members and not stages[-1].gain):
            stages = [Stage(fixed_styles(stages))]
        if self.n_members:
            stages = [Stage(list(islice(cycle(own), self.n_members)), gain) for own, gain in stages]
        given = {"widths": sizes, "exact_epochs": self.epochs, "rate": self.learning_rate}
        own: dict[str, Any] = given | {"dropout": self.dropout}
        own = {name: value for name, value in own.items() if value is not None}
        return [
            stage._replace(styles=[style._replace(**own) for style in stage.styles])
            for stage in stages
        ]
