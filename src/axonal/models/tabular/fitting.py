"""From a dataset to trained ensembles. Each step that sees rows is a call on its workers."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from numbers import Integral
from operator import attrgetter, itemgetter
from typing import NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from axonal.data.columns.encoding import Encoding
from axonal.data.dataset import Dataset
from axonal.data.partitions import Partitions
from axonal.data.rows import Rows
from axonal.engine.buffers import Array
from axonal.models.tabular.assembling import assemble
from axonal.models.tabular.ensemble import FittedEnsemble
from axonal.models.tabular.overview import Overview, validation_keys
from axonal.models.tabular.planning import Plan, Settings, plan_streamed, plan_whole
from axonal.models.tabular.targets import Target
from axonal.models.tabular.tasks import Task
from axonal.store.atomic import PathLike
from axonal.training.checkpoint import Checkpoint, fingerprint, sharing_checkpoints
from axonal.training.distributed.workers import Handle, ShuffledBlocks, Workers
from axonal.training.ensemble.blocks import mixed
from axonal.training.ensemble.members import FitOptions


class Controls(NamedTuple):
    """What watches over training, and changes its result only by ending it early."""

    deadline: float
    progress: bool
    checkpoint: PathLike | None
    callback: Callable[[int, Array], object] | None
    check: Callable[[Target], object]
    """May refuse a target before it is trained on."""


@sharing_checkpoints()
def fit_ensembles(
    dataset: Dataset[Workers], settings: Settings, controls: Controls
) -> tuple[Encoding, list[FittedEnsemble]]:
    """The dataset's rows have been interpreted and checked."""
    workers, seed = dataset.workers, 0
    if isinstance(dataset.content, Partitions) and not isinstance(settings.seed, Integral):
        # A task that runs again must draw the same numbers.
        settings = settings._replace(seed=check_random_state(settings.seed).randint(1 << 31))
    if dataset.streams:
        seed, shape = (
            check_random_state(settings.seed).randint(1 << 31),
            (sum(dataset.lengths), dataset.columns),
        )
        look = partial(Overview.of, settings.task, seed, shape)
        overview = dataset.fold(look, partial(Overview.merge, settings.task))
        plans = workers.call(partial(plan_streamed, settings), overview)
    else:
        plans = workers.call(partial(plan_whole, settings), dataset.whole())
    ensembles, count = [], workers.ask(len, plans)
    for index in range(count):
        plan, now = workers.call(itemgetter(index), plans), time.monotonic()
        target, encoding, bound, shape = workers.ask(_outline, plan)
        controls.check(target)
        own = controls._replace(deadline=now + (controls.deadline - now) / (count - index))
        blocks = nullcontext()
        if isinstance(rest := dataset.content, Partitions) and dataset.streams:
            rest = dataset.without(partial(validation_keys, seed), bound).content
            encode = partial(_encode_partition, seed, settings.task, index)
            blocks = workers.shuffle(rest, encode, plan, shape)  # type: ignore[arg-type, assignment]
        with blocks as shuffled:
            ensembles.append(_train(workers, plan, shuffled, settings, own))
    return encoding.for_prediction(), ensembles


def _outline(plan: Plan) -> tuple[Target, Encoding, float, tuple[int, int]]:
    return plan.target, plan.encoding, plan.bound, plan.shape


def _encode_partition(
    seed: int, task: Task, index: int, rows: Rows, number: int, plan: Plan
) -> Array:
    examples = plan.coder.streamed(task.split(rows)[index], rows, plan.mean_weight)
    return mixed(examples, np.random.default_rng([seed, number, 1]))


def _train(
    workers: Workers,
    plan: Handle,
    shuffled: ShuffledBlocks | None,
    settings: Settings,
    controls: Controls,
) -> FittedEnsemble:
    checkpoint = None
    if shuffled:
        shuffled.blocks.check()
    if controls.checkpoint is not None:
        blocks = [shuffled.blocks, *workers.digest(shuffled)] if shuffled else []
        identity = workers.ask(
            partial(_identity, [settings.task, settings.styles, settings.monotone, *blocks]), plan
        )
        checkpoint = Checkpoint(controls.checkpoint, identity)
    options = FitOptions(
        workers.ask(_member_count, plan),
        controls.deadline,
        controls.progress,
        checkpoint,
        settings.device,
        controls.callback,
    )
    trained = workers.train(workers.call(attrgetter("ensemble"), plan), shuffled, options)
    return workers.ask(partial(assemble, trained), plan, *([shuffled.read(0)] if shuffled else []))


def _member_count(plan: Plan) -> int:
    return len(plan.ensemble.members)


def _identity(others: list[object], plan: Plan) -> str:
    members, examples, validation, _ = plan.ensemble
    each = (part for m in members for part in (m.hyperparameters, m.seed, m.held_out))
    return fingerprint([*others, *examples, *(validation or ()), *each])
