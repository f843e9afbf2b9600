"""What `compare` returns. It needs no scikit-learn, so neither does the report of a loaded plan."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from suffice.arrays import Labels
from suffice.data.columns import Columns, Table
from suffice.data.cost_model import CostModel
from suffice.evaluation.figures import Evaluation
from suffice.goals.intervals import Guessing
from suffice.plans.notebook import Viewable
from suffice.plans.plan import Plan

if TYPE_CHECKING:
    from suffice.training.dataset import Rows
    from suffice.training.splits import Splits

_FIGURES = ["accuracy", "low", "high", "mean_recall", "training", "cost", "fit_seconds", "predict_seconds"]
_FIGURES += ["auc", "auc_low", "auc_high", "log_loss", "log_loss_low", "log_loss_high"]


@dataclass(frozen=True, eq=False)
class Result:
    """One method's figures. Times are the folds' median, which leaves out the first fold's loading and compiling."""

    evaluation: Evaluation  # of the held-out rows of all folds
    training: float  # accuracy on the rows that it was fitted on
    fit_seconds: float
    predict_seconds: float  # for one row
    plan: Plan | None  # the first fold's, if the method has one on the table's own features

    def figures(self) -> list[float]:
        overall = self.evaluation.overall()
        recalls = [own.value for own in self.evaluation.per_class().recall]
        scores = *overall["auc"], *overall["log_loss"]
        times = self.fit_seconds, self.predict_seconds
        return [*overall["accuracy"], float(np.nanmean(recalls)), self.training, overall["cost"].value, *times, *scores]


@dataclass(frozen=True, eq=False)
class Folds:
    """A table and its splits."""

    table: Table
    columns: Columns
    classes: Labels
    rows: Rows
    splits: Splits
    costs: CostModel


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Viewable):
    folds: Folds
    reduce: str | None
    results: dict[str, Result]
    failures: dict[str, str]  # why each of the other methods has no result

    @property
    def table(self) -> pd.DataFrame:
        """A row for each method that ran, the most accurate first. `low` and `high` bound a 95% interval."""
        figures = {name: result.figures() for name, result in self.results.items()}
        table = pd.DataFrame.from_dict(figures, orient="index", columns=_FIGURES)
        return table.sort_values(["accuracy", "cost"], ascending=[False, True])

    @property
    def guessing(self) -> Guessing:
        """The `accuracy`, `auc` and `log_loss` of always answering the commonest class."""
        return next(iter(self.results.values())).evaluation.guessing

    def __repr__(self) -> str:
        failures = (f"{name} failed: {why}" for name, why in self.failures.items())
        guessing = ", ".join(f"{name} {value:.3f}" for name, value in self.guessing._asdict().items())
        return "\n".join([self.table.to_string(), f"always guessing: {guessing}", *failures])
