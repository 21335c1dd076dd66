"""The labelled rows that `train` works on, in memory or in partitions, and how each is split."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.survey import Survey, sample_mask
from axonal.data.partitions import Part, Partitions, Step
from axonal.data.splitting.keys import Lowest, most_kept
from axonal.data.table import Table
from axonal.models.tabular.jobs import Job
from axonal.training.distributed.workers import Workers
from axonal.workflows import splits
from axonal.workflows.files import Labelled, class_names, no_targets
from axonal.workflows.splits import Split
from axonal.workflows.targets import Counts, count_values, merge_counts


class Roles(NamedTuple):
    """The columns that the user has named."""

    group: str | None = None
    moment: str | None = None
    dropped: Sequence[str] = ()
    categorical: Sequence[str] = ()

    @property
    def left_out(self) -> dict[str, str]:
        group = {} if self.group is None else {self.group: "left out: the group"}
        return dict.fromkeys(self.dropped, "left out: dropped") | group

    def inputs(self, table: Table) -> Table:
        left_out = self.left_out
        columns = {name: v for name, v in table.columns.items() if name not in left_out}
        return table._replace(columns=columns, categorical=frozenset(self.categorical))

    def part(self, groups: str | None, rows: Labelled) -> Part:
        owners = None if groups is None else rows.table.columns[groups]
        return Part(self.inputs(rows.table), rows.y, groups=owners)


class Sides(NamedTuple):
    job: Job
    seen: Labelled
    """The job's rows, or a sample of them."""
    unseen: Labelled


class Dataset(ABC):
    workers: Workers
    roles: Roles
    rows: int
    unlabelled: int
    sample: Labelled
    """All rows, if they are in memory."""
    counts: Counts
    encoding: Encoding

    @abstractmethod
    def name_classes(self, names: Mapping[str, list[Any]]) -> None: ...

    @abstractmethod
    def job(self) -> Job:
        """To fit on all rows."""

    @abstractmethod
    def split(self, split: Split, seed: int, is_class: bool) -> Sides: ...


def _with_classes(names: Mapping[str, list[Any]], rows: Labelled) -> Labelled:
    return rows._replace(targets={n: class_names(y, names[n]) for n, y in rows.targets.items()})


class WholeDataset(Dataset):
    def __init__(self, workers: Workers, rows: Labelled, roles: Roles) -> None:
        self.workers, self.sample, self.roles = workers, rows, roles
        self.rows, self.unlabelled = rows.table.rows, rows.unlabelled
        self.counts = count_values(rows)

    @cached_property
    def encoding(self) -> Encoding:  # type: ignore[override]
        return Encoding.learn(self.roles.inputs(self.sample.table))

    def name_classes(self, names: Mapping[str, list[Any]]) -> None:
        self.sample = _with_classes(names, self.sample)

    def job(self) -> Job:
        part = self.roles.part(self.roles.group, self.sample)
        return Job(self.workers, part, encoding=self.encoding)

    def split(self, split: Split, seed: int, is_class: bool) -> Sides:
        classes = next(iter(self.sample.targets.values())) if is_class else None
        held = split.mask(self.sample.table, seed, classes)
        seen = self.sample.take(~held)
        job = Job(self.workers, self.roles.part(split.groups, seen))
        return Sides(job, seen, self.sample.take(held))


class PartitionedDataset(Dataset):
    """Only a sample, and the rows to score on, are ever held here."""

    def __init__(
        self,
        workers: Workers,
        partitions: Partitions,
        roles: Roles,
        targets: Sequence[str],
        total: int,
    ) -> None:
        """`total` counts the rows with no target too."""
        self.workers, self._partitions, self.roles = workers, partitions, roles
        look = partial(_look, total, partitions.columns, roles.categorical)
        if (found := workers.fetch(workers.fold(partitions, look, _merge_looks))) is None:
            raise no_targets(targets)
        survey, self.counts = found
        self.sample, self.rows, self.unlabelled = survey.sample, survey.rows, total - survey.rows
        inputs = {name: v for name, v in survey.tallies.items() if name not in roles.left_out}
        self.encoding = survey._replace(tallies=inputs).encoding()

    def name_classes(self, names: Mapping[str, list[Any]]) -> None:
        self.sample = _with_classes(names, self.sample)
        self._partitions = self._partitions.then(partial(_with_classes, names))

    def job(self) -> Job:
        rows = self._partitions.then(partial(self.roles.part, self.roles.group))
        return Job(self.workers, rows, encoding=self.encoding)

    def split(self, split: Split, seed: int, is_class: bool) -> Sides:
        keys = split.keys(self.sample.table, self.rows, seed)
        most = most_kept(splits.held_out_count(self.rows), self._partitions.columns)
        lowest = self.workers.fold(self._partitions, partial(_lowest, keys, most), Lowest.merge)
        held = self.workers.fetch(lowest).trimmed()
        rows = self._partitions.without(keys, held.bound)
        job = Job(self.workers, rows.then(partial(self.roles.part, split.groups)))
        return Sides(job, self.sample.take(keys(self.sample, 0) > held.bound), held.rows)


def _look(
    total: int, columns: int, categorical: Sequence[str], rows: Labelled, number: int
) -> tuple[Survey, Counts]:
    sampled = sample_mask(rows.table.rows, number, total, columns)
    return Survey.of(rows, sampled, categorical), count_values(rows)


def _merge_looks(looks: Sequence[tuple[Survey, Counts]]) -> tuple[Survey, Counts]:
    surveys, counts = zip(*looks, strict=True)
    return Survey.merge(surveys), merge_counts(counts)


def _lowest(keys: Step, most: int, rows: Labelled, number: int) -> Lowest:
    return Lowest.of(rows, keys(rows, number), most)
