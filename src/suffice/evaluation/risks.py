"""How good the risks of a plan for two classes are: as a ranking, as probabilities, and as grounds to act."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from suffice.arrays import Flags, Floats, Ints
from suffice.evaluation.figures import Evaluation
from suffice.goals.intervals import grouped_share_interval, mean_interval

_BANDS = 10
_LEAST_ROWS = 25  # in a band
_THRESHOLDS = 50
_MOST_CORNERS = 400


@dataclass(frozen=True, eq=False)
class Risks:
    label: Any  # the class that they are risks of
    risk: Floats
    happened: Flags
    acted_on: Flags
    group: Ints
    design_effect: float

    @classmethod
    def of(cls, evaluation: Evaluation, place: int | None) -> Risks | None:
        """None unless the rows have two classes, and probabilities. Without a `place`, the risk is of the rarer."""
        cases, proba = evaluation.cases, np.asarray(evaluation.decisions.proba)
        if (
            len(evaluation.classes) != 2
            or evaluation.unknown_classes
            or cases.truth.nunique() < 2
            or np.isnan(proba).any()
        ):
            return None
        place = evaluation.classes.index(evaluation.rarer) if place is None else place
        label = evaluation.classes[place]
        happened, acted_on = (cases.truth == label).to_numpy(), ((cases.guess == label) & cases.decided).to_numpy()
        return cls(label, proba[:, place], happened, acted_on, cases.group.to_numpy(), evaluation.design_effect)

    def roc(self) -> tuple[Floats, Floats]:
        """The shares of false alarms and of cases found, from each risk on."""
        place = np.unique(-self.risk, return_inverse=True)[1]
        alarms, found = (
            np.append(0, np.bincount(place, own).cumsum() / own.sum()) for own in (~self.happened, self.happened)
        )
        shown = np.unique(np.linspace(0, alarms.size - 1, _MOST_CORNERS).round().astype(int))
        return alarms[shown], found[shown]

    def calibration(self) -> pd.DataFrame:
        """For equal bands of risk: its mean, and the share seen with its interval."""
        bands = int(np.clip(self.risk.size // _LEAST_ROWS, 2, _BANDS))
        band = np.searchsorted(np.quantile(self.risk, np.arange(1, bands) / bands), self.risk)
        members = (band == own for own in np.unique(band))
        rows = [
            (
                self.risk[own].mean(),
                *grouped_share_interval(self.happened[own], self.group[own], 0.95, self.design_effect),
            )
            for own in members
        ]
        return pd.DataFrame(rows, columns=["stated", "seen", "low", "high"])

    def decision_curve(self, least_end: float = 0.0) -> pd.DataFrame:
        """For each threshold, the net benefit of acting from that risk on, and of acting on all (Vickers and Elkin)."""
        share = self.happened.mean()
        rows = []
        for threshold in np.linspace(0, min(0.9, max(3 * share, 0.2, least_end)), _THRESHOLDS + 1)[1:]:
            odds = threshold / (1 - threshold)
            each = (self.risk >= threshold) * np.where(self.happened, 1, -odds)
            ends = (end - odds for end in mean_interval(each + odds, self.group, 0.95, self.design_effect))
            rows.append((threshold, *ends, share - (1 - share) * odds))
        return pd.DataFrame(rows, columns=["threshold", "benefit", "low", "high", "everyone"])
