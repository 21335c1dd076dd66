"""Right-censored times. The fields of the classes are part of the file format.

As in Cox's model, the ensemble learns each row's risk: the logarithm of its hazard over that of all
rows. That is a Poisson regression of the events, with the cumulative hazard as their exposure.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from axonal.data.columns.rounding import rounded_points
from axonal.data.columns.survey import sample_mask
from axonal.data.datasets.dataset import Dataset
from axonal.data.levels import level_of, mapped
from axonal.data.rows import Rows
from axonal.engine.buffers import Array
from axonal.models.base.families import Family
from axonal.models.tabular.networks.layers import Interpolate
from axonal.models.tabular.networks.ridge import Design, fit_ridge, outputs_of
from axonal.models.tabular.targets.offsets import as_rates
from axonal.models.tabular.targets.quantities import QuantityTarget
from axonal.nn.network import Network

_WORDS = {"true": 1, "yes": 1, "1": 1, "false": 0, "no": 0, "0": 0}
_MOST_PERIODS, _EVENTS_PER_PERIOD = 32, 10
# As a share of the mean. An event at time 0 would have an infinite rate.
_LEAST_EXPOSURE = 0.02
_RISK_BINS, _RISK_KNOTS, _RISK_MARGIN = 48, 256, 2.0
# A higher risk must give a shorter time.
_LEAST_SLOPE = 0.05
# With this many held-out events, half of what they suggest is done.
_PRIOR_EVENTS = 15


def censored_mask(cells: Array) -> Array:
    """From true and false, yes and no, or 1 and 0."""
    if cells.dtype == bool:
        return cells
    flags = mapped(lambda cell: _WORDS.get(level_of(cell), -1), cells.astype(object)).astype(int)
    if (flags < 0).any():
        raise ValueError(
            "censored needs true or false, yes or no, or 1 or 0 in each row, and not "
            f"{cells[flags < 0].tolist()[0]!r}."
        )
    return flags == 1


@dataclass(frozen=True, eq=False)
class Baseline:
    """The hazard of all rows together. It is constant in each period, and the last has no end."""

    starts: Array
    hazards: Array

    @staticmethod
    def of(durations: Array, censored: Array, weights: Array | None) -> "Baseline":
        """The periods have about equally many events."""
        weights = np.ones(len(durations)) if weights is None else weights
        if not len(events := durations[~censored & (durations > 0)]):
            raise ValueError(
                "Every row is censored or has the time 0, so there is nothing to learn."
            )
        count = np.clip(len(events) // _EVENTS_PER_PERIOD, 1, _MOST_PERIODS)
        cuts = np.quantile(events, np.arange(1, count) / count, method="lower")
        if np.ptp(events):
            cuts = rounded_points(cuts, *np.unique(events, return_counts=True))
        # A period in which nothing happens joins the next one.
        cuts = np.unique(cuts[(cuts >= events.min()) & (cuts < events.max())])
        cuts = cuts[np.diff(np.searchsorted(np.sort(events), cuts, "right"), prepend=0) > 0]
        periods = Baseline(np.r_[0, cuts], np.ones(len(cuts) + 1))
        ended, lived = periods.events(durations, censored), periods.lived(durations)
        return replace(periods, hazards=(weights @ ended) / (weights @ lived))

    @staticmethod
    def of_dataset(dataset: Dataset[Any]) -> "Baseline":
        """From a sample of a large table."""
        found = dataset.ask(partial(_sampled_times, sum(dataset.lengths)), np.hstack)
        if found is None:
            raise ValueError("Every row has weight zero, so there is nothing to learn from.")
        return Baseline.of(found[0], found[1] > 0, found[2])

    def lived(self, durations: Array) -> Array:
        """The time that each row has spent in each period."""
        return (durations[:, None] - self.starts).clip(0, np.diff(self.starts, append=np.inf))

    def events(self, durations: Array, censored: Array) -> Array:
        """Whether each row had its event in each period."""
        periods = np.searchsorted(self.starts[1:], durations)
        return (periods[:, None] == np.arange(len(self.starts))) & ~censored[:, None]

    def exposures(self, durations: Array) -> Array:
        """The cumulative hazard at those times."""
        heights = self.lived(self.starts) @ self.hazards
        periods = np.searchsorted(self.starts[1:], durations)
        found = heights[periods] + self.hazards[periods] * (durations - self.starts[periods])
        return np.maximum(found, _LEAST_EXPOSURE * (heights[-1] or 1))

    def as_rates(self, rows: Rows) -> Rows:
        """With the events over their exposures in place of the durations."""
        (name,), durations = rows.targets, _durations(rows)
        exposures, events = self.exposures(durations), ~rows.metadata["censored"]
        rows = rows._replace(targets={name: events}).with_metadata({"durations": durations})
        return as_rates(rows, exposures, exposures)


def _durations(rows: Rows) -> Array:
    if len(rows.targets) > 1:
        raise ValueError("censored is for a single target.")
    durations = rows.y.ravel().astype(float)
    if wrong := np.count_nonzero(~np.isfinite(durations) | (durations < 0)):
        raise ValueError(f"With censored, y holds times, and {wrong:,} are negative or infinite.")
    return durations


def _sampled_times(total: int, rows: Rows, number: int) -> Array:
    weights = np.ones(rows.table.rows) if rows.weights is None else rows.weights
    kept = sample_mask(rows.table.rows, number, total, 3)
    return np.array([_durations(rows), rows.metadata["censored"], weights], float)[:, kept]


@dataclass(frozen=True, eq=False)
class Survival:
    """The distribution of a row's time, given its predicted median.

    In each period, its hazard is the baseline's times `exp(shift + slope * risk)`. A risk may so
    fade or grow with time.
    """

    baseline: Baseline
    shifts: Array
    slopes: Array
    risks: Array
    """Evenly spaced."""
    medians: Array
    """At those risks."""
    count: int
    """The held-out rows behind it."""

    @staticmethod
    def of(baseline: Baseline) -> "Survival":
        """With proportional hazards. It has no medians until it is calibrated."""
        ones, none = np.ones(len(baseline.starts)), np.zeros(0)
        return Survival(baseline, 0 * ones, ones, none, none, 0)

    def calibrated(self, risks: Array, metadata: Mapping[str, Array]) -> "Survival":
        """On held-out rows, with what `Baseline.as_rates` has put in their `metadata`."""
        found, ends = self, np.r_[risks - _RISK_MARGIN, risks + _RISK_MARGIN, self.risks, -1, 1]
        if events := np.count_nonzero(~metadata["censored"]):
            shifts, slopes = _corrections(self, risks, metadata) * events / (events + _PRIOR_EVENTS)
            slopes = np.maximum(self.slopes + slopes, _LEAST_SLOPE)
            found = replace(self, shifts=self.shifts + shifts, slopes=slopes)
        knots = np.linspace(ends.min(), ends.max(), _RISK_KNOTS)
        medians, count = found._times(knots, 0.5), self.count + len(risks)
        return replace(found, risks=knots, medians=medians, count=count)

    def without_medians(self, network: Network) -> tuple[Network, QuantityTarget]:
        """Undoes `with_medians`."""
        target = _unscaled_target("poisson", np.exp(self.risks[-1:]), np.ones(1), flat=True)
        if isinstance(network.layers[-1], Interpolate):
            return network.rearranged(network.layers[:-1]), target
        # A distilled network has learnt the medians themselves.
        low, high = np.log(self.medians[[-1, 0]]).tolist()
        risks = self._risks(np.exp(np.linspace(low, high, _RISK_KNOTS))).tolist()
        return network.rearranged([*network.layers, Interpolate(low, high, risks)]), target

    def with_medians(self, network: Network, flat: bool) -> tuple[Network, QuantityTarget]:
        """A network of risks as one of medians, and what that predicts."""
        low, high = self.risks[[0, -1]].tolist()
        layers = [*network.layers, Interpolate(low, high, np.log(self.medians).tolist())]
        target = _unscaled_target("gamma", self.medians[:1], self._times(np.zeros(1), 0.5), flat)
        return network.rearranged(layers), target

    def _hazards(self, risks: Array) -> Array:
        logarithms = self.shifts + self.slopes * risks[:, None]
        return self.baseline.hazards * np.exp(logarithms.clip(-40, 40))

    def _risks(self, medians: Array) -> Array:
        return np.interp(-np.log(medians), -np.log(self.medians), self.risks)

    def _times(self, risks: Array, level: float) -> Array:
        hazards = self._hazards(risks)
        left = -np.log1p(-level) - hazards @ self.baseline.lived(self.baseline.starts).T
        return (left / hazards).clip(0, np.diff(self.baseline.starts, append=np.inf)).sum(axis=1)

    def quantiles(self, inputs: Array, predictions: Array, levels: Sequence[float]) -> Array:
        """Of shape (rows, 1, levels)."""
        risks = self._risks(predictions[:, 0])
        return np.column_stack([self._times(risks, level) for level in levels])[:, None]

    def curves(self, medians: Array, times: Array) -> Array:
        """For each row, the chance that it lasts beyond each of the times."""
        return np.exp(-self._hazards(self._risks(medians)) @ self.baseline.lived(times).T)


def _unscaled_target(loss: str, highs: Array, guess: Array, flat: bool) -> QuantityTarget:
    zero, one = np.zeros(1), np.ones(1)
    return QuantityTarget(
        family=Family(loss),
        centers=zero,
        spreads=one,
        flat=flat,
        lows=zero,
        highs=highs,
        guess=guess,
    )


def _corrections(survival: Survival, risks: Array, metadata: Mapping[str, Array]) -> Array:
    """Of the shifts and the slopes, by a Poisson regression on bins of risks and on periods."""
    baseline = survival.baseline
    weights = metadata["sample_weight"] / metadata["sample_weight"].mean()
    cuts = np.quantile(risks, np.arange(1, _RISK_BINS) / _RISK_BINS)
    places = np.unique(np.searchsorted(cuts, risks), return_inverse=True)[1]
    binned = (np.arange(places.max() + 1)[:, None] == places) * weights
    events = binned @ baseline.events(metadata["durations"], metadata["censored"])
    exposures = binned @ baseline.lived(metadata["durations"]) * baseline.hazards
    bins, periods = np.nonzero(exposures)
    middle, count = risks.mean(), len(baseline.starts)
    own = (binned @ risks / binned.sum(axis=1) - middle)[bins]
    # With a step between each two periods, the penalty keeps neighbours alike.
    steps = np.tril(np.ones((count, count)), -1)
    steps -= steps.mean(axis=0)
    matrix = np.c_[steps[periods], steps[periods] * own[:, None], own]
    design = Design(matrix, np.repeat([0, 1, 2], [count, count, 1]), np.arange(3))
    weights = exposures[bins, periods]
    rates, derivatives = events[bins, periods] / weights, Family("poisson").derivatives
    start = survival.shifts[periods] + survival.slopes[periods] * (own + middle)
    (fit,) = fit_ridge(design, derivatives, rates, weights, start, [np.arange(0)], False)
    slopes = outputs_of(fit[count:-1], steps)
    return np.array([steps @ fit[:count] + fit[-1] - slopes * middle, slopes])
