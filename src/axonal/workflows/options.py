"""The options of `train`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from axonal.data.options import ReadOptions
from axonal.store.atomic import PathLike

_LOSS_OF = {"tweedie_power": "tweedie", "quantile": "quantile"}


@dataclass(frozen=True, kw_only=True)
class _TableOptions:
    start_from: PathLike | None = None
    task: str | None = None
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    group: str | None = None
    time_column: str | None = None
    weight: str | None = None
    exposure: str | None = None
    offset: str | None = None
    censored: str | None = None
    text: Sequence[str] = ()
    no_text: bool = False
    increasing: Sequence[str] = ()
    decreasing: Sequence[str] = ()
    loss: str | None = None
    scoring: str | None = None
    tweedie_power: float | None = None
    quantile: float | None = None
    positive: str | None = None
    threshold: float | Literal["auto"] = 0.5
    memory_limit: float | None = None
    scheduler: str | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)

    def given_for_tables(self) -> dict[str, Any]:
        """The options that apply only to tables. Those that the user has set have a true value."""
        own = vars(self)
        given = {
            name: bool(own[name]) if default == () else own[name] != default
            for name, default in vars(_TableOptions()).items()
            if name != "reading"
        }
        return given | vars(self.reading)

    def loss_settings(self) -> dict[str, Any]:
        """The parameters of the regressor that were given."""
        given = {name: getattr(self, name) for name in _LOSS_OF if getattr(self, name) is not None}
        losses = {_LOSS_OF[name] for name in given} | {self.loss} - {None}
        if len(losses) > 1:
            raise ValueError("--quantile is for --loss quantile, and --tweedie-power for tweedie.")
        return given | {"loss": losses.pop()} if losses else {}

    def implied_task(self) -> str | None:
        """A loss, an exposure or censoring makes the target a quantity, even with few values."""
        if self.task not in (None, "classification", "regression"):
            raise ValueError(f"--task is classification or regression, and not {self.task!r}.")
        if not (self.loss_settings() or self.exposure or self.censored):
            return self.task
        if self.task == "classification":
            raise ValueError("--loss, --exposure and --censored are for a quantity, not a class.")
        return "regression"


@dataclass(frozen=True, kw_only=True)
class TrainOptions(_TableOptions):
    """The options of `axonal train`, each under its name on the command line.

    Parameters
    ----------
    start_from : str or path, optional
        For `--from`: a saved model of a table, which is to learn further from these rows.
    task : {"classification", "regression"}, optional
        By default, whichever the target's values suggest.
    drop : sequence of str
        Columns to leave out.
    categorical : sequence of str
        Columns that hold codes.
    group : str, optional
        A column whose groups are held out whole, and which is not learnt from.
    time_column : str, optional
        A column by which the latest rows are held out.
    weight : str, optional
        A column that says how much each row counts, in training and in the scores.
    exposure : str, optional
        A column of the time or amount at risk. The model predicts the target for 1 of it.
    offset : str, optional
        A column of the known part of each prediction, on the scale of the link.
    censored : str, optional
        For times until an event, a column that is true where the event had not come yet.
    text : sequence of str
        The columns of free text. By default they are found from the data.
    no_text : bool
        Whether to read no column as text.
    increasing, decreasing : sequence of str
        Columns of numbers with which the prediction may only rise, or only fall.
    loss : {"squared", "absolute", "huber", "quantile", "poisson", "gamma", "tweedie"}, optional
        For a quantity, the loss to lower.
    scoring : str, optional
        The scorer of scikit-learn's by which members are stopped and selected.
    tweedie_power : float, optional
        From 1 to 2, for the loss "tweedie", which it implies.
    quantile : float, optional
        Between 0 and 1, for the loss "quantile", which it implies.
    positive : str, optional
        Of two classes, the one to look for.
    threshold : float or "auto"
        It is predicted above this probability. "auto" chooses the one with the best F1.
    memory_limit : float, optional
        A table that needs more gigabytes is streamed. By default, half of the memory.
    scheduler : str, optional
        The address of a Dask scheduler, on whose workers to train.
    reading : ReadOptions
        How to read the table.
    preset : {"fast", "default", "best"}
        How much work to spend.
    time_limit : float, optional
        The seconds for all of the training.
    seed : int
        The same seed gives the same model.
    jobs : int, optional
        The most threads. By default, all cores.
    device : {"cpu", "cuda"}
        Where to train.
    progress : bool
        Whether to show a progress bar.
    checkpoint : str or path, optional
        A file in which to keep progress, and from which to resume.
    image : str, optional
        A column of paths to photos, relative to the table.
    size : int, optional
        For images, the pixels on the longer side.
    architecture : str, optional
        For images, "lenet5", or "resnet18" to "resnet152".
    pretrained : str, optional
        For photos, the network with ImageNet's weights to build on.
    """

    preset: str = "default"
    time_limit: float | None = None
    seed: int = 0
    jobs: int | None = None
    device: str = "cpu"
    progress: bool = False
    checkpoint: PathLike | None = None
    # For images.
    image: str | None = None
    size: int | None = None
    architecture: str | None = None
    pretrained: str | None = None

    def column_types(self) -> dict[str, str]:
        """The type of each column that an option names."""
        types = {
            **{name: "ignore" for name in self.drop if name != self.time_column},
            **dict.fromkeys(self.text, "text"),
            **dict.fromkeys([*self.categorical, self.image, self.group, self.censored], "category"),
            **dict.fromkeys([self.weight, self.exposure, self.offset], "number"),
            **self.reading.column_types,
        }
        return {name: kind for name, kind in types.items() if name}

    def shared_settings(self) -> dict[str, Any]:
        """The parameters that the estimators for tables and for images both have."""
        same = {n: getattr(self, n) for n in ("preset", "time_limit", "device", "progress")}
        return same | {"random_state": self.seed, "n_jobs": self.jobs}
