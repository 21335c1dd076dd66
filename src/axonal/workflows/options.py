"""The options of `train`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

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
    threshold: float = 0.5
    checkpoint: PathLike | None = None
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
    preset: str = "default"
    time_limit: float | None = None
    seed: int = 0
    jobs: int | None = None
    device: str = "cpu"
    progress: bool = False
    # For images.
    size: int | None = None
    architecture: str | None = None
    pretrained: str | None = None

    def shared_settings(self) -> dict[str, Any]:
        """The parameters that the estimators for tables and for images both have."""
        same = {
            name: getattr(self, name) for name in ("preset", "time_limit", "device", "progress")
        }
        return same | {"random_state": self.seed, "n_jobs": self.jobs}
