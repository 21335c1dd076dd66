"""What an ensemble predicts. A task has the settings from which its target is learnt."""

from typing import TypeAlias

from axonal.models.tabular.targets.classes import Classification, ClassTarget
from axonal.models.tabular.targets.quantities import QuantityTarget, Regression

Target: TypeAlias = ClassTarget | QuantityTarget
Task: TypeAlias = Classification | Regression
