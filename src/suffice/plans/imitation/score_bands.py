"""Estimates a model's score from a plan's probability, by the held-out cases that stopped with a similar one."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from suffice.arrays import Floats, Labels
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.goals.curves import select_thresholds
from suffice.goals.operating_point import OperatingPoint
from suffice.goals.trial import Trial
from suffice.plans.imitation.original import Cutoff
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes, demand

_MIN_BAND_ROWS = 80  # just enough for the ends of a 95% interval
_MAX_BANDS = 40
_THRESHOLD_COUNT = 10
_STEPS_PER_STD = 30  # scores are rounded to about this resolution, so that none is one row's


@stored("ScoreBands", "cost upper scores", since=3)
@dataclass(frozen=True, eq=False)
class ScoreBands:
    cost: float  # the mean cost of the operating point at which the cases stopped
    upper: Floats  # the largest probability in each band but the last
    scores: Floats  # band x (median, low, high)

    @classmethod
    def from_scores(cls, cost: float, proba: Floats, score: Floats) -> ScoreBands:
        band_count = int(np.clip(proba.size // _MIN_BAND_ROWS, 1, _MAX_BANDS))
        ranks = np.arange(1, band_count)
        upper = np.quantile(proba, ranks / band_count)
        # Scores differ most between the two sides of the threshold, so no band spans it.
        upper = np.unique(np.append(upper[np.abs(np.mean(proba <= 0.5) * band_count - ranks) > 0.5], 0.5))
        order = np.argsort(proba, stable=True)
        edges = np.concatenate([[0], np.searchsorted(proba[order], upper, "right"), [proba.size]])
        starts = np.minimum(edges[:-1], max(0, proba.size - MIN_CELL_ROWS))
        ends = np.maximum(edges[1:], starts + MIN_CELL_ROWS)  # a small band takes in its neighbours
        # By this method, a new score falls between the ends as often as they say, however few the rows.
        members = (score[order[start:end]] for start, end in zip(starts, ends, strict=True))
        quantiles = np.array([np.quantile(band, [0.5, 0.025, 0.975], method="weibull") for band in members], float)
        step = 10 ** np.floor(np.log10(float(score.std()) / _STEPS_PER_STD or 1.0))
        median, low, high = quantiles.T / step
        return cls(cost, upper.astype(float), np.column_stack([np.rint(median), np.floor(low), np.ceil(high)]) * step)

    def get_scores(self, proba: Floats) -> Floats:
        return self.scores[np.searchsorted(self.upper, proba)]

    def validate(self) -> None:
        sizes = Sizes()
        sizes.of(self, upper="f8 edges", scores="f8 bands 3")
        demand(sizes["bands"] == sizes["edges"] + 1, "score bands")


def fit_score_bands(
    trial: Trial, point: OperatingPoint, scores: Floats, classes: Labels, cutoff: Cutoff
) -> tuple[ScoreBands, ...]:
    """Return the bands at `point`, and at some other thresholds. `scores` has the model's for each held-out row."""
    trace, loss = trial.held_out, point.decision_loss
    continuations = trace.continuations(loss.stopping_of(trial.policy.stopping), loss.cap)
    thresholds = select_thresholds(trace, continuations, MIN_CELL_ROWS, _THRESHOLD_COUNT)
    score_column = pd.Index(cutoff.classes).get_indexer(pd.Index(classes)) * (cutoff.flagged < 0)
    bands = []
    for stops in [point.find_stops(trace, trial.policy.stopping), *trace.stops(continuations, thresholds)]:
        # A case that is handed over keeps the probabilities that it had before the model's answer.
        proba = trace.belief[stops - (stops == trace.first + trace.length - 1)]
        score = scores[np.arange(stops.size), score_column[proba.argmax(axis=1)]]
        cost = float(np.average(trace.spent[stops], weights=loss.shift[trace.truth]))
        bands.append(ScoreBands.from_scores(cost, get_binning_probability(proba, classes, cutoff), score))
    return tuple(bands)


def get_binning_probability(proba: Floats, classes: Labels, cutoff: Cutoff) -> Floats:
    """Return the probability of the flagged class, or the row maximum of `proba` if no class is flagged."""
    return proba.max(axis=1) if cutoff.flagged < 0 else proba @ (classes == cutoff.classes[cutoff.flagged])
