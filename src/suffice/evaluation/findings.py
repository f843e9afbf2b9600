"""Everything that a report says of a model, from rows that it was not fitted on."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from suffice.arrays import Ints
from suffice.data.columns import Columns, as_table
from suffice.data.cost_model import CostModel
from suffice.data.names import find_features
from suffice.data.subgroups import find_subgroups
from suffice.errors import SufficeError, listed
from suffice.evaluation import data_checks
from suffice.evaluation.choices import held_out_score
from suffice.evaluation.criterion import Criterion, Score
from suffice.evaluation.figures import Check, Evaluation
from suffice.evaluation.held_out import HeldOutEvaluation, list_held_out_subgroups
from suffice.evaluation.labelled import Labelled, TableReader
from suffice.evaluation.paths import Path, telling_paths, trace_rows
from suffice.evaluation.results import Comparison
from suffice.evaluation.risks import Risks
from suffice.goals.intervals import Interval, share_interval
from suffice.goals.promises import Promise
from suffice.plans.chart.chart import Chart
from suffice.plans.decisions import Baseline
from suffice.plans.log import is_log
from suffice.plans.lookup import plan_of
from suffice.plans.plan import Plan
from suffice.plans.table import TablePlan

if TYPE_CHECKING:
    from suffice.evaluation.fixed_subsets import Subset

_LEAVES = 12  # of the flow chart
_TRACED = 1000  # new rows, among which the paths are picked


@dataclass(frozen=True, eq=False)
class Findings:
    """What `assess` returns, and what the plots and the page take."""

    evaluation: Evaluation
    names: tuple[str, ...]
    new: bool  # whether the rows are new ones, and not the training table's held-out folds
    accuracy: Interval
    cost: float
    everything: Baseline
    plan: TablePlan | None = None  # if the model is sequential
    paths: Sequence[Path] = ()
    checks: Sequence[Check] = ()
    data_warnings: Sequence[str] = ()
    inspected: bool = False  # whether a table was at hand to check
    subsets: Sequence[Subset] = ()
    protocol: Subset | None = None
    subsets_from_new: bool = False  # they had only the new rows to learn from
    trained_on: float = 0.0  # about the share of the rows that were given as new, but are training rows
    method: str | None = None
    comparison: Comparison | None = field(default=None, repr=False)
    subgroups: Sequence[tuple[Evaluation, pd.Series]] = field(
        default=(), repr=False
    )  # with values to split its cases by
    is_binned: bool = False  # whether costs and probabilities are the means of bins of held-out rows
    source: Mapping[str, str] = field(default_factory=dict)  # the names of the "data" and the "model"

    @cached_property
    def criterion(self) -> Criterion:
        return Criterion.of(self.plan)

    @cached_property
    def score(self) -> Score:
        score = self._score_of(self._numbered(self.evaluation.cases.guess))
        return Score(self.accuracy, self.accuracy if self.criterion.gain is None else score.figure, score.rows)

    @cached_property
    def guessing_score(self) -> Score:
        """Of the best answer for a case of which nothing is known."""
        truth, classes = self._numbered(self.evaluation.cases.truth), len(self.evaluation.classes)
        shares = np.bincount(truth, minlength=classes)[None, :classes] / truth.size
        return self._score_of(self.criterion.answers(shares).repeat(truth.size))

    @cached_property
    def everything_score(self) -> Score | None:
        """Of the same fit when cost is no object, on its held-out rows. Under a limit, only the accuracy is known."""
        plan = self.plan
        if self.criterion.gain is None or plan is None:
            rows = self.score.rows if plan is None or self.comparison else plan.estimate_.rows
            accuracy = share_interval(self.everything.accuracy * rows, rows)
            return Score(accuracy, accuracy, rows)
        is_limited = plan.goal.max_cost or plan.goal.max_features or plan.rounds
        if is_limited:
            return None
        return held_out_score(plan, plan.curve_points[-1], plan.curve_metrics.take([-1]), self.criterion)

    @cached_property
    def chart(self) -> Chart | None:
        return self.plan.chart(_LEAVES) if self.plan is not None and self.plan.fitted.tree else None

    @property
    def chart_score(self) -> tuple[float, Score] | None:
        if self.chart is None or not self.chart.rows:
            return None
        counts = self.chart.confusion
        truth, answer = np.divmod(np.arange(counts.size).repeat(counts.ravel()), len(counts))
        return self.chart.cost, self.criterion.score(truth, answer)

    @cached_property
    def risks(self) -> Risks | None:
        return Risks.of(self.evaluation, None if self.plan is None else self.plan.risk_class)

    def _numbered(self, labels: pd.Series) -> Ints:
        return pd.Index([*self.evaluation.classes, *self.evaluation.unknown_classes], dtype=object).get_indexer(
            pd.Index(labels)
        )

    def _score_of(self, answers: Ints) -> Score:
        cases = self.evaluation.cases
        return self.criterion.score(
            self._numbered(cases.truth), answers, cases.group.to_numpy(), self.evaluation.design_effect
        )

    @property
    def promise(self) -> Promise | None:
        return None if self.plan is None else self.plan.promise_

    @property
    def saving(self) -> float:
        return max(0.0, 1 - self.cost / self.everything.cost) if self.everything.cost else 0.0

    @property
    def subset_as_cheap(self) -> Subset | None:
        return next((own for own in reversed(self.subsets) if own.cost <= self.cost * (1 + 1e-9)), None)

    @property
    def subset_as_good(self) -> Subset | None:
        """The cheapest fixed subset that matches the model; failing that, the best."""
        as_good = (
            own for own in self.subsets if self.criterion.sign * (own.score.figure[0] - self.score.figure[0]) >= 0
        )
        return next(as_good, [None, *self.subsets][-1])

    @property
    def usage(self) -> pd.DataFrame:
        """Features by true classes, for the features that any case bought."""
        usage = self.evaluation.usage(self.names)
        return usage[usage.any(axis=1)]

    @property
    def cost_spread(self) -> pd.Series:
        shares = {"median": 0.5, "nine in ten pay at most": 0.9}
        shares = {"one in ten pays at most": 0.1, **shares} if self.is_binned else {"least": 0, **shares, "most": 1}
        return self.evaluation.cases.cost.quantile(list(shares.values()), "higher").set_axis(list(shares))


def assess(
    model: Any,
    X: Any = None,
    y: Any = None,
    groups: Any = None,
    *,
    train: Sequence[Any] | None = None,
    protocol: Sequence[str] | None = None,
    left_out: Mapping[str, str] | None = None,
    by: Any = None,
) -> Findings:
    """Work out all that a report says about a model.

    Parameters
    ----------
    model : fitted estimator, Plan or Comparison
        A model of tables, or what `compare` returned.
    X, y : table and array-like, optional
        Labelled rows that it was not fitted on. Without them, the figures are the fit's own cross-validated ones.
    groups : array-like, optional
        For each row of `X`, a value that is shared by rows that are not independent.
    train : tuple, optional
        The training table, as (X, y) or (X, y, groups). Fixed subsets need this or `X`.
    protocol : list of str, optional
        The features that are measured today, to compare with. It too needs `train` or `X`.
    left_out : mapping, optional
        What each column that was dropped looks like, for the data warnings.
    by : DataFrame, optional
        For each row of `X`, the values by which to split the figures. By default, a few of the flags and categories.

    Returns
    -------
    Findings
        What `write_report` and the plots take.

    Examples
    --------
    >>> findings = suffice.assess(model)
    >>> bool(findings.cost < findings.everything.cost)
    True
    """
    if isinstance(model, Comparison):
        if X is not None or train is not None:
            raise SufficeError("A comparison has its own table. Leave out X, y and train.")
        return _of_comparison(model, protocol, left_out or {})
    plan = plan_of(model, "A report")
    if (X is None) != (y is None):
        raise SufficeError("X and y go together. Give both, or neither.")
    if train is not None and not (isinstance(train, tuple | list) and len(train) in (2, 3)):
        raise SufficeError("train is the training table with its labels. Give (X, y) or (X, y, groups).")
    if X is None and train is None:
        if protocol is not None:
            raise SufficeError("A protocol can only be judged on a table. Give train=(X, y) too.")
        return _held_out(plan)
    (X, y, groups), train = _judges(X, y, groups), train and _judges(*train)
    reader = TableReader(plan.columns, plan.classes_.tolist())
    new = None if X is None else reader.read(X, y, groups)
    old = None if train is None else reader.read(*train)
    if by is not None and (new is None or len(pd.DataFrame(by)) != len(new[1])):
        raise SufficeError("by must have a row for each row of X. Give both, or leave it out.")
    if new is None:
        findings = _held_out(plan)
    else:
        findings = _of_new(plan, X, new, reader.labels, groups is not None)
        findings = replace(findings, subgroups=_split_new_rows(findings.evaluation, reader.columns, new, by))
    return _with_tables(findings, reader, plan.costs, old, new, protocol, left_out or {})


def _split_new_rows(
    evaluation: Evaluation, columns: Columns, new: Labelled, by: Any
) -> list[tuple[Evaluation, pd.Series]]:
    table = find_subgroups(new[0], columns, range(len(columns.names))) if by is None else pd.DataFrame(by)
    return [(evaluation, values) for _, values in table.reset_index(drop=True).items()]


def _judges(X: Any, y: Any, groups: Any = None) -> tuple[Any, Any, Any]:
    """Of a plan's log, only the audited rows have all that another way of measuring could ask for."""
    if not is_log(getattr(X, "columns", ())):
        return X, y, groups
    from suffice.training.logs import logged_cases

    cases = logged_cases(X, y, groups)
    if cases.audited is None:
        raise SufficeError("The log has too few audited rows with labels for a report. Use evaluate or monitor.")
    rows = cases.audited
    return cases.features[rows], cases.labels[rows], None if cases.groups is None else cases.groups[rows]


def findings_of(source: Any) -> Findings:
    """What `assess` found already, or else finds now."""
    return source if isinstance(source, Findings) else assess(source)


def _findings(
    evaluation: Evaluation, names: tuple[str, ...], everything: Baseline, plan: Plan | None, new: bool
) -> Findings:
    overall = evaluation.overall()
    rare = data_checks.rare_classes(evaluation.per_class().rows)
    if evaluation.unknown_classes:
        rare.append(f"The model has no class {listed(evaluation.unknown_classes)}. Those rows count as errors.")
    sequential = plan if isinstance(plan, TablePlan) else None
    accuracy = overall["accuracy"]
    cost = overall["cost"].value
    return Findings(evaluation, names, new, accuracy, cost, everything, sequential, data_warnings=rare)


def _held_out(plan: Plan) -> Findings:
    findings = _findings(HeldOutEvaluation(plan), plan.columns.names, plan.everything_, plan, new=False)
    findings = replace(findings, subgroups=list_held_out_subgroups(plan), is_binned=True)
    if not isinstance(plan, TablePlan):
        return findings
    # The plan's own estimate allows for selection bias. Under a class_prior it weights the rows, too.
    point = plan.point
    low, high = plan.estimate_.accuracy_interval
    paths = telling_paths(plan)
    return replace(findings, accuracy=Interval(point.accuracy, low, high), cost=plan.estimate_.cost, paths=paths)


def _of_new(plan: Plan, X: Any, new: Labelled, labels: list[Any], grouped: bool) -> Findings:
    values, truth, group = new
    evaluation = Evaluation(np.array(labels, object)[truth], plan.decide(X), plan.classes_, groups=group)
    findings = _findings(evaluation, plan.columns.names, plan.everything_, plan, new=True)
    findings = replace(findings, trained_on=plan.columns.trained_on(as_table(X)))
    if not isinstance(plan, TablePlan):
        return findings
    promise = plan.promise_
    if promise and not (findings.trained_on or promise.of_model) and (grouped or not promise.grouped):
        findings = replace(findings, checks=evaluation.check(promise, group if grouped else None))
    some = np.random.default_rng(0).permutation(np.flatnonzero(truth < plan.classes_.size))[:_TRACED]
    return replace(
        findings, paths=telling_paths(plan, trace_rows(plan, values[some], truth[some])) if some.size else ()
    )


def _with_tables(
    findings: Findings,
    reader: TableReader,
    costs: CostModel,
    old: Labelled | None,
    new: Labelled | None,
    protocol: Sequence[str] | None,
    left_out: Mapping[str, str],
) -> Findings:
    from suffice.training.dataset import Rows
    from suffice.training.dependence import dependent_groups
    from suffice.training.gaps.imputation import imputed
    from suffice.training.splits import fold_splits

    tables = [Rows(*own) for own in (old, new) if own is not None]
    if old is not None and not reader.columns.gaps.any():  # as the fit did: these tests were only not ordered
        tables[0] = imputed(tables[0], reader.columns, np.random.default_rng(0))
    rows = tables[-1]
    classes = np.arange(len(reader.labels)) if len(tables) == 2 else np.unique(rows.truth)
    found = data_checks.id_columns(tables[0].values, reader.columns, left_out)
    if len(tables) == 2:
        pairs = [(tables[0], rows)]
        side = np.repeat([0, 1], [len(own) for own in tables])
        both = np.vstack([own.values[:, reader.offered] for own in tables])
        found += data_checks.duplicates(both, side, "in the other table, training or new")
    else:
        where = "that a split can put in another fold" if new is None else "that counts as another case"
        if old is not None:
            given = None if np.unique(rows.group).size == len(rows) else rows.group
            if (group := dependent_groups(old[0], rows.truth, given)) is not None:
                rows = replace(rows, group=group)
                joined = f"{np.count_nonzero(np.bincount(group)[group] > 1):,} of {len(rows):,}"
                found.append(f"{joined} rows are copies of each other or come in runs. Splits keep them together.")
        found += data_checks.duplicates(rows.values[:, reader.offered], rows.group, where)
        rows = replace(rows, truth=np.unique(rows.truth, return_inverse=True)[1])
        try:
            pairs = (
                [(rows.take(own), rows.take(held)) for own, held in fold_splits(rows, 0)] if rows.truth.any() else []
            )
        except SufficeError:
            pairs = []
    # The plan is not charged for an empty cell, so neither is measuring everything.
    had = ~np.isnan(rows.values) | ~np.isin(np.arange(len(reader.columns.names)), reader.offered)
    everything = replace(findings.everything, cost=float(costs.bill(had).mean()))
    findings = replace(
        findings, everything=everything, data_warnings=[*findings.data_warnings, *found], subsets_from_new=not old
    )
    return _with_subsets(findings, reader.columns, costs, reader.offered, classes, pairs, protocol)


def _with_subsets(
    findings: Findings,
    columns: Columns,
    costs: CostModel,
    offered: Ints,
    classes: Ints,
    pairs: Any,
    protocol: Sequence[str] | None,
) -> Findings:
    from suffice.evaluation.fixed_subsets import Search

    names = [columns.names[feature] for feature in offered]
    current = None if protocol is None else offered[find_features("The protocol", protocol, names)]
    logging.getLogger("suffice").info("Searching for the best fixed subsets")
    usable = [pair for pair in pairs if len(pair[0]) > np.unique(pair[0].truth).size > 1]
    subsets, scored = Search(columns, costs, offered, findings.criterion, classes).run(usable, current)
    return replace(findings, subsets=subsets, protocol=scored, inspected=True)


def _of_comparison(comparison: Comparison, protocol: Sequence[str] | None, left_out: Mapping[str, str]) -> Findings:
    """The page is about the default method if that ran on the table's own features, and else about the best one."""
    folds = comparison.folds
    table = comparison.table
    method = "sequential" if "sequential" in comparison.results and not comparison.reduce else table.index[0]
    result = comparison.results[method]
    rows = folds.rows
    fold = np.full(len(folds.rows), -1)
    for index, (_, held) in enumerate(folds.splits):
        fold[held] = index
    full_cost = float(folds.costs.bill(~np.isnan(rows.values[fold >= 0])).mean())
    everything = Baseline(full_cost, float(table.accuracy.max()))
    findings = _findings(result.evaluation, folds.columns.names, everything, result.plan, new=False)
    found = data_checks.id_columns(rows.values, folds.columns, left_out)
    found += data_checks.duplicates(rows.values, fold, "in another fold")
    paths = () if findings.plan is None else telling_paths(findings.plan)
    findings = replace(
        findings, paths=paths, data_warnings=[*findings.data_warnings, *found], method=method, comparison=comparison
    )
    pairs = [(rows.take(own), rows.take(held)) for own, held in folds.splits]
    return _with_subsets(
        findings,
        folds.columns,
        folds.costs,
        np.arange(rows.values.shape[1]),
        np.arange(folds.classes.size),
        pairs,
        protocol,
    )
