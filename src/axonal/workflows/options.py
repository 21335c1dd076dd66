"""The options of `train`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from axonal.data.options import ReadOptions
from axonal.store.atomic import PathLike


@dataclass(frozen=True, kw_only=True)
class _TableOptions:
    task: str | None = None
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    group: str | None = None
    time_column: str | None = None
    positive: str | None = None
    threshold: float | Literal["auto"] = 0.5
    memory_limit: float | None = None
    scheduler: str | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)

    def given_for_tables(self) -> dict[str, Any]:
        defaults = vars(_TableOptions()).items()
        given = {
            name: getattr(self, name) != value for name, value in defaults if name != "reading"
        }
        return given | vars(self.reading)


@dataclass(frozen=True, kw_only=True)
class TrainOptions(_TableOptions):
    """The options of `axonal train`, each under its name on the command line.

    Parameters
    ----------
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

    def shared_settings(self) -> dict[str, Any]:
        """The parameters that the estimators for tables and for images both have."""
        same = {
            name: getattr(self, name) for name in ("preset", "time_limit", "device", "progress")
        }
        return same | {"random_state": self.seed, "n_jobs": self.jobs}
