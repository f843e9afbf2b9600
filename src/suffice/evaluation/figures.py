"""How a plan did on labelled cases, with intervals, and whether that contradicts its promise."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import bdtrc

from suffice.arrays import Ints
from suffice.errors import SufficeError, listed
from suffice.goals.intervals import (
    Guessing,
    Interval,
    compute_auc_interval,
    compute_aucs,
    compute_log_losses,
    grouped_share_interval,
    mean_interval,
)

if TYPE_CHECKING:
    from suffice.goals.promises import Promise
    from suffice.plans.decisions import Decisions

_BANDS = (0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


@dataclass(frozen=True)
class Check:
    """One claim of a promise against new cases: at most `allowed` of them fail."""

    claim: str
    allowed: float
    failures: int
    cases: int
    contradicted: bool


class Evaluation:
    """Decisions beside the true labels.

    Accuracy, error and precision count decided cases only. For recall, an undecided case is a miss.
    The intervals take the rows to be independent, or, if `groups` are given, only those. Where the groups are not at
    hand, `design_effect` says by how many times they make the rows worth fewer.
    """

    def __init__(
        self,
        truth: ArrayLike,
        decisions: Decisions,
        classes: ArrayLike,
        confidence: float = 0.95,
        groups: ArrayLike | None = None,
        design_effect: float = 1.0,
    ) -> None:
        labels = np.asarray(truth, dtype=object)
        if not 0 < len(labels) == len(decisions.label):
            raise SufficeError(f"There are {len(labels)} labels for {len(decisions.label)} decisions. Give one each.")
        if not 0 < confidence < 1:
            raise SufficeError(f"The confidence is {confidence}. Give a share between 0 and 1, such as 0.95.")
        if groups is not None and np.size(groups) != len(labels):
            raise SufficeError(f"There are {np.size(groups)} groups for {len(labels)} rows. Give one for each row.")
        self.confidence = confidence
        self.design_effect = design_effect
        self.decisions = decisions
        self.classes = np.asarray(classes).tolist()
        self.unknown_classes = [label for label in pd.unique(labels) if label not in self.classes]
        guess = np.asarray(decisions.label, dtype=object)
        reason = np.asarray(decisions.reason, dtype=object)
        self.cases = pd.DataFrame(
            {
                "truth": labels,
                "guess": guess,
                "reason": reason,
                "decided": reason != "undecided",
                "right": labels == guess,
                "cost": decisions.cost,
                "measured": decisions.measured.sum(axis=1),
                "group": np.arange(len(labels)) if groups is None else pd.factorize(np.ravel(groups))[0],
            }
        )

    def overall(self) -> dict[str, Interval]:
        """Accuracy and error, AUC and log loss, the undecided share, and the mean cost and number of features."""
        cases = self.cases
        return {
            "accuracy": self._share(cases.right[cases.decided]),
            "error": self._share(~cases.right[cases.decided]),
            **self._scores,
            "undecided": self._share(~cases.decided),
            "cost": mean_interval(cases.cost, cases.group, self.confidence, self.design_effect),
            "measured": mean_interval(cases.measured, cases.group, self.confidence, self.design_effect),
        }

    @property
    def is_grouped(self) -> bool:
        return self.design_effect > 1 or not self.cases.group.is_unique

    @property
    def guessing(self) -> Guessing:
        return Guessing.of(pd.factorize(self.cases.truth)[0])

    @property
    def beats_guessing(self) -> bool:
        """Whether these rows show that the probabilities rank cases better than chance. True if they cannot tell."""
        return not self._scores["auc"].low <= self.guessing.auc

    @property
    def rarer(self) -> Any:
        """Of two classes, the one with fewer rows; else None."""
        if len(self.classes) != 2:
            return None
        return min(reversed(self.classes), key=lambda label: (self.cases.truth == label).sum())

    def per_class(self) -> pd.DataFrame:
        """Rows, recall, the share missed and precision, for every class of the model or of the data."""
        figures = {}
        for label in self.classes + self.unknown_classes:
            found, called = _found_and_called(self.cases, label)
            figures[label] = (len(found), self._share(found), self._share(~found), self._share(called))
        return pd.DataFrame.from_dict(figures, orient="index", columns=["rows", "recall", "missed", "precision"])

    def diagnostic(self, positive: object) -> dict[str, Interval]:
        """Sensitivity, specificity and the predictive values of a model with two classes."""
        if len(self.classes) != 2 or positive not in self.classes:
            raise SufficeError(f"The positive class must be one of two, and this model's are {listed(self.classes)}.")
        figures = self.per_class().to_dict("index")
        yes, no = figures[positive], figures[self.classes[1 - self.classes.index(positive)]]
        return {
            "sensitivity": yes["recall"],
            "specificity": no["recall"],
            "PPV": yes["precision"],
            "NPV": no["precision"],
        }

    def confusion(self) -> pd.DataFrame:
        """Counts of decided cases: rows true, columns predicted."""
        decided = self.cases[self.cases.decided]
        counts = pd.crosstab(decided.truth, decided.guess)
        return counts.reindex(index=self.classes + self.unknown_classes, columns=self.classes, fill_value=0)

    def mistakes(self) -> pd.Series:
        """The count of each pair of a true class and a wrong answer, commonest first."""
        wrong = self.cases[self.cases.decided & ~self.cases.right]
        return wrong.groupby(["truth", "guess"], sort=False).size().sort_values(ascending=False, kind="stable")

    def usage(self, names: Sequence[str]) -> pd.DataFrame:
        """The share of each true class that buys each feature. The features that are bought most come first."""
        measured = self.decisions.measured
        truth = self.cases.truth
        present = [label for label in self.classes + self.unknown_classes if (truth == label).any()]
        shares = pd.DataFrame({label: measured[truth == label].mean(axis=0) for label in present}, index=list(names))
        return shares.iloc[np.argsort(-measured.mean(axis=0), kind="stable")]

    def calibration(self) -> pd.DataFrame:
        """For bands of the probability that was stated for the answer: its mean, and how often the answer was right."""
        answer = pd.Index(self.classes).get_indexer(pd.Index(self.cases.guess))
        stated = pd.Series(self.decisions.proba[np.arange(answer.size), answer]).dropna()
        bands = stated.groupby(np.digitize(stated, _BANDS))
        figures = [(len(band), band.mean(), *self._share(self.cases.right[band.index])) for _, band in bands]
        return pd.DataFrame(figures, columns=["rows", "stated", "right", "low", "high"])

    def by(self, values: ArrayLike, positive: object = None) -> pd.DataFrame:
        """Rows, error, recall, precision, undecided share and cost for each distinct value. Gaps are one more value.

        Recall and precision are those of the `positive` class, by default the rarer of two. With more classes, they
        are means over those that the part has, with no interval.
        """
        positive = self.rarer if positive is None else positive
        figures = {}
        for value, part in self.cases.groupby(np.asarray(values, dtype=object), dropna=False):
            if positive is None:
                hits = part.right & part.decided
                means = hits.groupby(part.truth).mean(), hits[part.decided].groupby(part.guess).mean()
                finding = [Interval(own.mean(), np.nan, np.nan) for own in means]
            else:
                finding = list(map(self._share, _found_and_called(part, positive)))
            error = self._share(~part.right[part.decided])
            figures[value] = (len(part), error, *finding, 1 - part.decided.mean(), part.cost.mean())
        columns = ["rows", "error", "recall", "precision", "undecided", "cost"]
        return pd.DataFrame.from_dict(figures, orient="index", columns=columns)

    def by_reason(self) -> pd.DataFrame:
        """Rows, error and cost for each kind of stop. The error of undecided cases is that of their best guess."""
        figures = {
            reason: (len(part), self._share(~part.right), part.cost.mean())
            for reason, part in self.cases.groupby("reason")
        }
        return pd.DataFrame.from_dict(figures, orient="index", columns=["rows", "error", "cost"])

    def check(self, promise: Promise, groups: ArrayLike | None = None) -> list[Check]:
        """Test each claim by a one-sided exact binomial test.

        The claims share the level 1 - confidence, so a true promise is contradicted at most that often.
        With `groups`, each claim is tested on one row drawn from each group, since only those are independent.
        """
        claims = list(self._claims(promise))
        checks = []
        for claim, allowed, failed in claims:
            if groups is not None and len(failed):
                failed = failed.groupby(np.asarray(groups)[failed.index]).sample(1, random_state=0)
            failures, cases = int(failed.sum()), int(failed.count())
            chance = bdtrc(failures - 1, cases, allowed) if failures else 1.0
            checks.append(Check(claim, allowed, failures, cases, bool(chance <= (1 - self.confidence) / len(claims))))
        return checks

    def _claims(self, promise: Promise) -> Iterator[tuple[str, float, pd.Series]]:
        """Each claim's limit, and which of its rows fail. An undecided row neither fails nor passes the error's."""
        cases = self.cases
        if promise.error is not None:
            wrong = (1.0 - cases.right).where(cases.decided)
            yield (
                "error",
                promise.error,
                wrong if promise.class_prior is None else wrong.iloc[self._drawn(promise.class_prior)],
            )
        for label, recall in promise.min_recall.items():
            yield f"missed {label}", 1 - recall, ~(cases.right & cases.decided)[cases.truth == label]
        if promise.abstain is not None:
            yield "undecided", promise.abstain, ~cases.decided

    def _drawn(self, shares: dict[Any, float]) -> Ints:
        """As many rows as can be drawn at random from a population with these shares of the classes."""
        rng = np.random.default_rng(0)
        members = [rng.permutation(np.flatnonzero(self.cases.truth == label)) for label in shares]
        chance = np.array(list(shares.values()))
        labels = rng.choice(chance.size, len(self.cases), p=chance / chance.sum())
        # The draws end when a class runs out.
        spent = [np.flatnonzero(labels == label)[own.size :] for label, own in enumerate(members)]
        count = np.bincount(labels[: np.concatenate(spent).min(initial=labels.size)], minlength=chance.size)
        return np.concatenate([own[:size] for own, size in zip(members, count, strict=True)])

    @cached_property
    def _scores(self) -> dict[str, Interval]:
        """Of the rows whose class the model has, undecided or not. NaN for a model that gives no probabilities."""
        cases = self.cases
        truth = pd.Index(self.classes, dtype=object).get_indexer(pd.Index(cases.truth))
        known = np.flatnonzero(truth >= 0)
        proba = np.asarray(self.decisions.proba)
        if known.size == 0 or np.isnan(proba).any():
            return dict.fromkeys(("auc", "log_loss"), Interval(np.nan, np.nan, np.nan))
        group = cases.group.to_numpy()[known]
        auc, count = compute_aucs(proba, known[None], truth[known], np.ones(known.size), group, self.confidence)
        return {
            "auc": compute_auc_interval(auc.item(), count.item(), self.confidence),
            "log_loss": mean_interval(compute_log_losses(proba, known, truth[known]), group, self.confidence),
        }

    def _share(self, hits: pd.Series) -> Interval:
        return grouped_share_interval(hits, self.cases.group[hits.index], self.confidence, self.design_effect)


def _found_and_called(cases: pd.DataFrame, label: object) -> tuple[pd.Series, pd.Series]:
    """Whether each case of the class was found, and whether each that was given its label has it."""
    return (cases.right & cases.decided)[cases.truth == label], cases.right[cases.decided & (cases.guess == label)]
