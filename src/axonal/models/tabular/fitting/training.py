"""From a dataset to trained ensembles. Each step that sees rows is a call on its workers."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from itertools import accumulate, pairwise
from numbers import Integral
from operator import attrgetter, itemgetter
from typing import NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from axonal.data.columns.encoding import Encoding
from axonal.data.datasets.dataset import Dataset
from axonal.data.datasets.partitions import Partitions
from axonal.data.rows import Rows
from axonal.engine.buffers import Array
from axonal.models.tabular.fitting.assembling import Averaged, averaged, base_loss
from axonal.models.tabular.fitting.backtest import assemble_over_time
from axonal.models.tabular.fitting.overview import Overview, validation_keys
from axonal.models.tabular.fitting.planning import Plan, Sample, Settings, make_plans
from axonal.models.tabular.networks.recipe import Stage
from axonal.models.tabular.prediction.ensemble import FittedEnsemble
from axonal.models.tabular.targets import Target, Task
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
        seed = check_random_state(settings.seed).randint(1 << 31)
        look = partial(Overview.of, settings.task, seed, (sum(dataset.lengths), dataset.columns))
        content = dataset.fold(look, partial(Overview.merge, settings.task))
    else:
        content = dataset.whole()
    plans = workers.call(partial(make_plans, settings), content)
    del content  # The plans hold all that training needs of it.
    ensembles, count = [], workers.ask(len, plans)
    for index in range(count):
        plan, now = workers.call(itemgetter(index), plans), time.monotonic()
        target, encoding, bound, shape = workers.ask(_outline, plan)
        controls.check(target)
        own = controls._replace(deadline=now + (controls.deadline - now) / (count - index))
        blocks = nullcontext()
        if bound is not None:
            rest = dataset.without(partial(validation_keys, seed), bound).content
            encode = partial(_encode_partition, seed, settings.task, index)
            blocks = workers.shuffle(rest, encode, plan, shape)  # type: ignore[arg-type, assignment]
        with blocks as shuffled:
            stages = _grow(workers, plan, shuffled, settings, own)
        ensembles.append(workers.ask(partial(assemble_over_time, settings, stages), plan))
    return encoding.for_prediction(), ensembles


def _outline(plan: Plan) -> tuple[Target, Encoding, float | None, tuple[int, int]]:
    problem, width = plan.problem, sum(feed.shape[1] for feed in plan.ensemble.examples.feeds)
    return problem.target, problem.encoding, problem.bound, (problem.rows, width)


def _encode_partition(
    seed: int, task: Task, index: int, rows: Rows, number: int, plan: Plan
) -> Array:
    inputs = plan.problem.encoding.encode(rows.table, np.float32)
    examples = plan.examples(Sample.of(inputs, task.split(rows)[index], rows))
    return mixed(examples, np.random.default_rng([seed, number, 1]))


def _grow(
    workers: Workers,
    plan: Handle,
    shuffled: ShuffledBlocks | None,
    settings: Settings,
    controls: Controls,
) -> list[Averaged]:
    """Trains one stage after another, for as long as the held-out rows gain enough by them."""
    checkpoint, stops = None, list[object]()
    if shuffled:
        shuffled.blocks.check()
    if controls.checkpoint is not None:
        blocks = [shuffled.blocks, *workers.digest(shuffled)] if shuffled else []
        others = [settings.task, settings.stages, settings.monotone, settings.scoring, *blocks]
        checkpoint = Checkpoint(controls.checkpoint, workers.ask(partial(_identity, others), plan))

    def report(member: int, curve: Array) -> bool:
        stops.append(controls.callback and controls.callback(member, curve))
        return bool(stops[-1])

    ensemble, losses = workers.call(attrgetter("ensemble"), plan), [workers.ask(base_loss, plan)]
    found, first = list[Averaged](), 0
    for wave in _waves(settings.stages):
        if found and (
            any(stops) or _sure_gain(losses, len(found[-1].part.held_out)) < wave[0].gain
        ):
            break
        ends = list(accumulate((len(stage.styles) for stage in wave), initial=0))
        options = FitOptions(
            range(first, first + ends[-1]),
            controls.deadline,
            controls.progress,
            checkpoint,
            settings.device,
            controls.callback and report,
        )
        trained = workers.train(ensemble, shuffled, options)
        for start, end in pairwise(ends):
            if trained[start:end]:
                found.append(workers.ask(partial(averaged, trained[start:end]), plan))
        losses.append(found[-1].loss)
        first += ends[-1]
        if time.monotonic() > controls.deadline:
            break
    return found


def _sure_gain(losses: list[float], rows: int) -> float:
    """The share by which the last loss is below the others, less what chance would give."""
    before = min(losses[:-1])
    return (before - losses[-1]) / abs(before) - rows**-0.5 if rows and before else 0.0


def _waves(stages: list[Stage]) -> list[list[Stage]]:
    """A stage that needs no gain trains together with the one before."""
    waves = [[stages[0]]]
    for stage in stages[1:]:
        if stage.gain:
            waves.append([])
        waves[-1].append(stage)
    return waves


def _identity(others: list[object], plan: Plan) -> str:
    members, examples, validation, _ = plan.ensemble
    each = (part for m in members for part in (m.hyperparameters, m.seed, m.held_out))
    return fingerprint([*others, *examples, *(validation or ()), *each])
