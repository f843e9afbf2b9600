"""An imitation's decision policy: a case that stays in doubt acquires all that the model needs, and gets its answer."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from suffice.arrays import Flags, Floats, Ints, Labels
from suffice.engine.loop import Outcomes
from suffice.engine.stopping.protocol import continuations_of
from suffice.errors import note
from suffice.plans.decision_policy import DecisionPolicy
from suffice.plans.decisions import BY_MODEL, Decisions
from suffice.plans.imitation.original import Original
from suffice.plans.imitation.score_bands import ScoreBands, get_binning_probability


@dataclass(frozen=True, eq=False)
class ImitationPolicy(DecisionPolicy):
    original: Original
    score_bands: ScoreBands
    model: Any

    @cached_property
    def fallback_columns(self) -> Flags:
        return self.original.needed

    @property
    def continues_after_stop(self) -> bool:
        return True

    def apply_fallback(self, decisions: Decisions, cells: pd.DataFrame | None) -> Decisions:
        cutoff = self.original.cutoff
        estimate = self.score_bands.get_scores(get_binning_probability(decisions.proba, self.classes, cutoff))
        label, proba, reason = decisions.label.astype(cutoff.classes.dtype), decisions.proba, decisions.reason
        rows = np.flatnonzero(reason == "undecided")
        if cells is not None and rows.size:
            # The model would score a failed look-up as a missing value, which is not its decision for the case.
            has_failed = self.original.find_failed_rows(cells.iloc[rows], self.columns)
            if decisions.covered is not None:
                decisions.covered[rows[has_failed]] = False
            rows = rows[~has_failed]
        if cells is not None and self.model is not None and rows.size:
            rows, scores = self._score_rows(cells, rows)
            label[rows] = cutoff.labels(scores)
            proba[rows] = label[rows, None] == self.classes
            reason[rows] = BY_MODEL
            estimate[rows] = scores.max(axis=1, keepdims=True)
        return replace(decisions, label=label, score=estimate[:, 0], score_interval=estimate[:, 1:])

    def _compute_full_labels(self, cells: pd.DataFrame) -> Labels:
        labels = np.full(len(cells), None, object)
        rows = np.flatnonzero(~self.original.find_failed_rows(cells, self.columns))
        if self.model is not None and rows.size:
            rows, scores = self._score_rows(cells, rows)
            labels[rows] = self.original.cutoff.labels(scores)
        return labels

    def _classify_stops(
        self, outcomes: Outcomes, answer: Ints, is_confident: Flags, risk: Floats, is_known: Flags | None
    ) -> tuple[Flags, Flags]:
        """The rule goes by doubt alone, so a case that it would not stop has run out of features."""
        continuations = continuations_of(self.parts.stopping, np.ascontiguousarray(outcomes.belief), 1.0, 1)
        is_undecided = continuations > self.point.threshold
        if (failed := outcomes.failed & self.failures.unforeseen).any():
            # The rule was not tested on such paths, so a stop counts only if an ordinary plan would call it settled.
            tests = outcomes.measured if is_known is None else outcomes.measured & ~is_known
            has_result = tests @ self.parts.costs.on_request
            is_unsettled, is_stranded = self.failures.judge(failed, has_result, outcomes.belief, answer)
            is_undecided |= is_unsettled | is_stranded
        return is_confident, is_undecided

    def _score_rows(self, cells: pd.DataFrame, rows: Ints) -> tuple[Ints, Floats]:
        """Return those of the `rows` that the model can score, and their scores."""
        original, cutoff = self.original, self.original.cutoff
        try:
            return rows, original.scores(self.model, cells.iloc[rows], self.columns)
        except Exception as error:  # the model's own, for a gap or a category that it cannot take
            unknown = original.encode_unknown(cells.iloc[rows], self.columns)
            if not unknown.any():
                raise
            patterns, pattern = np.unique(unknown, axis=0, return_inverse=True)
            if len(patterns) == 1:
                note(f"The model could not score a case that lacks a value ({error!s:.100}). It is undecided.")
                return rows[:0], np.empty((0, cutoff.classes.size if cutoff.flagged < 0 else 1))
        # A case must get the same answer alone as in a batch.
        results = [self._score_rows(cells, rows[pattern.ravel() == index]) for index in range(len(patterns))]
        scored_rows, scores = map(np.concatenate, zip(*results, strict=True))
        return scored_rows, scores
