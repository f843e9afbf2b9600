"""Fits policies to a model's decisions, on the table's rows and on synthetic ones that the model scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from suffice.arrays import Floats, Ints
from suffice.engine.evidence.distilled import Distilled
from suffice.engine.policy import Policy
from suffice.engine.stopping.value_of_information import ValueOfInformation
from suffice.plans.imitation.original import Cutoff
from suffice.training.candidates import Candidate, FitContext
from suffice.training.dataset import Rows
from suffice.training.evidence.distilled import FINE, MOST_STEPS, distil, taught
from suffice.training.evidence.network import LARGE, SMALL, fit_network
from suffice.training.greedy_learner import EvidenceFit, GreedyLearner, GreedyOrder
from suffice.training.screening import FitInput
from suffice.training.teacher.blend import MOST_ROWS, Lesson
from suffice.training.teacher.synthetic import synthetic_values

_SYNTHETIC_ROWS = 120_000
_EFFORT = 4.0  # with the model at hand, as a multiple of a student's usual training
_FOLD_EFFORT = 0.3
_SPREAD = 2.5  # the standard deviation of the score that the student is given
_SHARPNESS = 10.0
_SOFTNESS = 3.0  # that of the log-odds of a teacher's targets
_REAL_SHARE = 0.1  # the least weight of the table's own rows
_DECAY = 0.02
_MOST_CELLS = 4_000_000  # of synthetic rows
_MANY_ROWS = 2000


@dataclass(frozen=True)
class ImitationLearner:
    context: FitContext
    cutoff: Cutoff
    scores: Floats  # the model's, for every row of the table
    score: Callable[[Floats], Floats] | None  # scores rows of values, if the model is at hand
    calibrates: bool = True

    @cached_property
    def candidates(self) -> list[Candidate]:
        return [Candidate("imitation", None, GreedyOrder(MOST_STEPS, tilted=False), ValueOfInformation(trust=0.0))]

    def fit(self, rows: Rows, candidates: Sequence[Candidate], seed: int, threads: int, quick: bool) -> list[Policy]:
        effort = 1.0 if len(rows) == self.context.rows else _FOLD_EFFORT
        scores = self.scores[rows.place]
        real = len(rows)
        if self.score is not None:
            rows, scores = self._with_synthetic(self.score, rows, scores, effort, np.random.default_rng(seed))

        def distilled(given: FitInput, pool: Ints, rng: np.random.Generator) -> Distilled:
            lesson = self._lesson(given, pool, self._margins(scores[:, 0]), real, rng)
            return distil(
                lesson,
                given.screening.scaling.take(pool),
                given.price[pool],
                effort * (_EFFORT if self.score else 1),
                FINE,
                rng,
            )

        def network(given: FitInput, pool: Ints, rng: np.random.Generator) -> object:
            return fit_network(replace(given, effort=effort), pool, rng, LARGE if len(rows) >= _MANY_ROWS else SMALL)

        fit = EvidenceFit(network if self.cutoff.flagged < 0 else distilled, MOST_STEPS, trees_above=MOST_STEPS)
        kind = replace(candidates[0], fit=fit)
        (policy,) = GreedyLearner(self.context, [kind]).fit(rows, [kind], seed, threads, quick)
        return [policy]

    def _with_synthetic(
        self, score: Callable[[Floats], Floats], rows: Rows, scores: Floats, effort: float, rng: np.random.Generator
    ) -> tuple[Rows, Floats]:
        count = int(min(_SYNTHETIC_ROWS, _MOST_CELLS // rows.values.shape[1]) * effort)
        values = synthetic_values(rows.values, self.context.columns.levels > 0, scores, count, rng)
        for feature, formula in self.context.columns.derived.items():
            values[:, feature] = formula(values.T)
        more = score(values)
        classes = self.context.classes
        labels = self.cutoff.labels(more)
        known = np.isin(labels, classes)
        truth = np.append(rows.truth, np.searchsorted(classes, labels[known]))
        both = Rows(np.vstack([rows.values, values[known]]), truth, np.arange(truth.size))
        return both, np.vstack([scores, more[known]])

    def _margins(self, scores: Floats) -> Floats:
        """How far each score lies above the threshold, on a scale on which effects tend to add up."""
        both = np.append(scores, self.cutoff.threshold)
        if np.isin(self.scores, (0, 1)).all():
            return 2 * scores - 1  # only its decisions are known
        if self.scores.min() >= 0 and self.scores.max() <= 1:
            both = logit(both.clip(1e-6, 1 - 1e-6))
        margins = both[:-1] - both[-1]
        return np.clip(margins / (margins.std() + 1e-300), -6, 6)

    def _lesson(self, given: FitInput, pool: Ints, margins: Floats, real: int, rng: np.random.Generator) -> Lesson:
        labels = given.screening.labels
        margins = margins if margins[labels == 1].mean() > margins[labels == 0].mean() else -margins
        scaled = given.screening.scaled[:, pool]
        if self.score is None:
            lesson = taught(given, pool, rng, expit(_SOFTNESS * margins))
            made = slice(min(real, MOST_ROWS), None)  # its real rows come first
            scaled = np.vstack([scaled, lesson.scaled[made]])
            margins = np.append(margins, lesson.score[made] / _SOFTNESS)
        weight = np.where(np.arange(margins.size) < real, max(1, _REAL_SHARE * margins.size / real), 1.0)
        return Lesson(scaled, _SPREAD * margins, weight / weight.mean(), _DECAY, _SHARPNESS, real)
