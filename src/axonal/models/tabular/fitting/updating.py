"""Trains a fitted ensemble further on new rows, without the old ones.

The whole network trains as one member, at a low rate. So that it does not forget, it also rehearses
its own answers for rows that are made up from what the encoding keeps of the old ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from time import monotonic
from typing import cast

import numpy as np
from sklearn.utils import check_random_state

from axonal.data.columns.encoding import Encoding
from axonal.data.rows import Rows
from axonal.data.splitting.folds import FEWEST_HELD_OUT, MOST_HELD_OUT, deal_folds
from axonal.engine.buffers import Array
from axonal.formulas.updates import Adam
from axonal.models.base.row_values import group_numbers
from axonal.models.tabular.features.new_levels import with_new_levels, with_new_vectors
from axonal.models.tabular.fitting.assembling import quantile_bounds, totals
from axonal.models.tabular.fitting.calibration import learn_distribution, recalibrated
from axonal.models.tabular.fitting.planning import Sample, Settings
from axonal.models.tabular.fitting.training import Controls
from axonal.models.tabular.networks.branches import branches
from axonal.models.tabular.networks.linear_path import REACH, Basis, Ranges, raw_outputs
from axonal.models.tabular.prediction.distribution import Distribution
from axonal.models.tabular.prediction.ensemble import FittedEnsemble
from axonal.models.tabular.reasons.effects import drawn_rows
from axonal.models.tabular.targets import Target
from axonal.models.tabular.targets.classes import ClassTarget
from axonal.models.tabular.targets.quantities import GAP, QuantityTarget, Regression, as_matrix
from axonal.models.tabular.targets.summary import Summary
from axonal.models.tabular.targets.survival import Survival
from axonal.nn.layers import Container, Dense, Layer, apply
from axonal.nn.network import Network
from axonal.nn.ops import Tensor
from axonal.training.backend import Backend
from axonal.training.ensemble.member import Ensemble, Hyperparameters, LocalRun, Member
from axonal.training.ensemble.members import FitOptions, train_members
from axonal.training.rows import Examples
from axonal.training.threads import one_blas_thread

_FOLDS, _BATCH, _SEGMENT_ROWS = 5, 64, 20_000
_RATES = (0.003, 0.01, 0.02, 0.02, 0.02, 0.02)
# A further round follows if going half as far again would save the first share of the held-out
# loss, or if this round has saved the second, times the share of the rows with new levels.
_FURTHER_GAIN, _LARGE_GAIN = 0.03, 0.2
# Factors on the rate. The last is added to that of the levels if every row has one to catch up.
_LINEAR_RATE, _LEVEL_RATE, _NEW_LEVEL_RATE = 0.1, 1.0, 5.0
# For 1,000 rows. Ten times as many get about three times the work.
_EPOCHS, _FEWEST_EPOCHS = 8, 2
_FEWEST_REHEARSED, _MOST_REHEARSED = 500, 50_000
# Shares of the way to the trained weights. The whole way must gain so much log-likelihood.
_STEPS, _DOUBT = (0.0, 0.25, 0.5, 0.75, 1.0), 2.0


def update_ensembles(
    encoding: Encoding,
    ensembles: list[FittedEnsemble],
    rows: Rows,
    settings: Settings,
    controls: Controls,
    threads: int,
) -> tuple[Encoding, list[FittedEnsemble]]:
    """New ones, from rows that have been read and checked."""
    random = check_random_state(settings.seed)
    count = int(np.clip(rows.table.rows, _FEWEST_REHEARSED, _MOST_REHEARSED))
    made_up = drawn_rows(encoding, count, np.random.default_rng(random.randint(1 << 31)))
    encoding, updated = with_new_levels(encoding, rows.table), []
    inputs, rehearsed = (encoding.encode(table, np.float32) for table in (rows.table, made_up))
    for ensemble, y in zip(ensembles, settings.task.split(rows), strict=True):
        if len((sample := Sample.of(inputs, y, rows)).y):
            update = _Update(encoding, ensemble, sample, settings, random)
            updated.append(update.calibrated(update.train(rehearsed, controls, threads)))
        else:
            updated.append(replace(ensemble, network=with_new_vectors(ensemble.network, encoding)))
    return encoding, updated


@dataclass(frozen=True, eq=False)
class _WithoutNoise(Container):
    """Trains as it predicts. Under dropout, rehearsing its own answers would move a network."""

    layers: Sequence[Layer]

    def forward(self, x: Tensor) -> Tensor:
        is_training, x.graph.training = x.graph.training, False
        output = apply(self.layers, x)
        x.graph.training = is_training
        return output


class _Update:
    """Of one ensemble."""

    def __init__(
        self,
        encoding: Encoding,
        ensemble: FittedEnsemble,
        sample: Sample,
        settings: Settings,
        random: np.random.RandomState,
    ) -> None:
        self.ensemble, self.sample, self.settings, self.random = ensemble, sample, settings, random
        self.encoding, fitted = encoding, [len(c.levels) - c.added for c in encoding.categories]
        codes = sample.inputs[:, encoding.width - len(fitted) :]
        self.new_share = float((codes > fitted).any(axis=1).mean())
        network, target = with_new_vectors(ensemble.network, encoding), ensemble.target
        if isinstance(ensemble.distribution, Survival):
            network, target = ensemble.distribution.without_medians(network)
        self.network, self.target = network, _widened(target, sample)
        weights = self.target.encode(sample.y, sample.metadata.get("weights"))[1]
        self.examples = sample.examples(self.target, 1.0 if weights is None else weights.mean())
        groups = group_numbers(sample.metadata["groups"]) if "groups" in sample.metadata else None
        count, strata = len(sample.y), self.target.strata(self.examples.targets)
        folds = deal_folds(count, max(_FOLDS, count // MOST_HELD_OUT), random, strata, groups)
        self.held_out = np.flatnonzero(folds == 0)
        if not FEWEST_HELD_OUT <= len(self.held_out) < count:
            self.held_out = self.held_out[:0]

    def train(self, rehearsed: Array, controls: Controls, threads: int) -> list[Array]:
        """Replaces the network, and gives each round's curve."""
        target, new, scoring = self.target, self.examples, self.settings.scoring
        weights = np.r_[new.weights_or_ones, np.ones(len(rehearsed))]
        inputs, curves = np.r_[new.inputs, rehearsed], []
        epochs = max(_FEWEST_EPOCHS, round(_EPOCHS * (1000 / len(weights)) ** 0.5))
        score, device = scoring and partial(scoring.score, target, 1.0), self.settings.device
        options = FitOptions(
            range(1), controls.deadline, controls.progress, None, device, controls.callback
        )
        for rate in _RATES:
            answers = target.as_targets(raw_outputs(self.network, rehearsed), self.random)
            feeds = inputs, np.r_[new.targets, answers], weights[:, None]
            examples = Examples(*(feed.astype(np.float32, copy=False) for feed in feeds))
            rule, seed = Adam(0.85, 0.93), self.random.randint(1 << 31)
            own = Hyperparameters(
                epochs, _BATCH, _SEGMENT_ROWS, rule, rate, 0, Backend(device=device)
            )
            member = Member(self._start, own, seed, self.held_out, score=score)
            ensemble = Ensemble([member], examples, None, target.plain_objective)
            ((trained, curve),) = train_members(partial(LocalRun, ensemble), threads, options)
            curves.append(curve)
            if (
                not self._step_to(trained)
                or curve[-1, 0] < epochs
                or monotonic() > options.deadline
            ):
                break
        return curves

    def _start(self, inputs: Array, rows: Array, random: np.random.RandomState) -> Network:
        """The linear parts, which were not fitted by steps, take ones that suit their errors."""
        network, keys = self.network, self.network.weights_by_key()
        errors = self.target.residual_scales(
            raw_outputs(network, self.examples.inputs), self.examples
        )
        level_rate = _LEVEL_RATE + _NEW_LEVEL_RATE * self.new_share
        factors = {key: level_rate for key in keys if key[1].startswith("levels")}
        # With no decay to hold them shut, the gates would let in the short waves of noise.
        factors |= {key: 0.0 for key in keys if key[1] == "gates"}
        for each in branches(network.layers):
            if isinstance(each.last, Dense):
                # The slopes past the range of training stay, or a monotone column could get one.
                rate = 0.0 if each.extrapolates else _LINEAR_RATE * float(errors.min())
                factors |= {key: rate for key in keys if key[0] == id(each.last)}
        return network.rearranged([_WithoutNoise(network.layers)]).with_rate_factors(factors)

    def _step_to(self, trained: Network) -> bool:
        """Goes as far as the held-out rows bear out, and tells whether they ask for more."""
        old, target, step, wants_more = self.network, self.target, 0.5, False
        if not trained.is_finite():
            raise ValueError("Training on the new rows has diverged: they are too unlike the old.")
        if len(self.held_out):
            rows, steps = self.examples.take(self.held_out), np.array(_STEPS)
            before, after = (raw_outputs(network, rows.inputs) for network in (old, trained))
            tried = [before + each * (after - before) for each in steps]
            losses = np.array([target.mean_loss(outputs, rows) for outputs in tried])
            costs = losses + _DOUBT * steps**2 * target.dispersion(after, rows) / len(self.held_out)
            if scoring := self.settings.scoring:
                scores = np.array([scoring.score(target, 1.0, outputs, rows) for outputs in tried])
                costs = costs if np.isnan(scores).any() else -scores
            step = steps[costs.argmin()]
            beyond = target.mean_loss(after + (after - before) / 2, rows)
            wants_more = step * (losses[-1] - beyond) > _FURTHER_GAIN * abs(losses[-1])
            saved = losses[0] - losses[costs.argmin()]
            wants_more |= saved * self.new_share > _LARGE_GAIN * abs(losses[0])
        weights = [a + step * (b - a) for a, b in zip(old.weights, trained.weights, strict=True)]
        self.network = Network(old.layers, old.inputs, old.dtype, weights)
        return bool(wants_more)

    def calibrated(self, curves: list[Array]) -> FittedEnsemble:
        """With a quantity's distribution brought up to date on the held-out rows."""
        network, target, distribution = self.network, self.target, self.ensemble.distribution
        if isinstance(target, ClassTarget):
            return FittedEnsemble(network, target, curves)
        sample = self.sample.take(self.held_out)
        outputs = raw_outputs(network, sample.inputs)
        if isinstance(distribution, Survival):
            with one_blas_thread():
                survival = distribution.calibrated(outputs[:, 0], sample.metadata)
            flat = cast(QuantityTarget, self.ensemble.target).flat
            return FittedEnsemble(*survival.with_medians(network, flat), curves, survival)
        assert isinstance(distribution, Distribution)
        errors, bounds = totals(sample, target.from_raw(outputs)), quantile_bounds(target, sample)
        later = distribution.later and distribution.later.after(self.sample.inputs)
        if len(sample.y) > distribution.count:
            basis = Basis.of(self.encoding, 1, True, [Ranges.of(self.encoding).clip])
            with one_blas_thread():
                distribution = learn_distribution(basis, errors, bounds)
        else:
            distribution = recalibrated(distribution, errors, bounds)
        return FittedEnsemble(network, target, curves, replace(distribution, later=later))


def _widened(target: Target, sample: Sample) -> Target:
    """With bounds that hold the new targets too. A new class is an error."""
    if isinstance(target, ClassTarget):
        if new := set(sample.y.tolist()) - set(target.classes.tolist()):
            raise ValueError(
                f"The class {min(map(repr, new))} is new, and the model has no output for it. To "
                "add a class, fit again on all rows."
            )
        return target
    scores = target.encode(sample.y, None)[0]
    # A target that is missing in all new rows keeps its bounds.
    y = np.where(scores < GAP, as_matrix(sample.y), np.asarray(target.guess))
    found = Regression(target.family).learn(Summary(y, None), REACH)
    lows = np.where(y.min(axis=0) < target.lows, found.lows, target.lows)
    highs = np.where(y.max(axis=0) > target.highs, found.highs, target.highs)
    return replace(target, lows=lows, highs=highs)
