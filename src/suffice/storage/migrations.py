"""Parts of formats 1 and 2. Each is read as it was written, and builds what has taken its place.

Those formats hold per-row traces. A plan that is loaded from one keeps them in memory, so that every goal gives the
decisions that it gave in that release. `save` aggregates them.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from suffice.arrays import Floats, Ints, Labels
from suffice.data.columns import Columns
from suffice.data.cost_model import CostModel
from suffice.engine.evidence.mixture import StudentMixture
from suffice.engine.evidence.scaling import Scaling
from suffice.engine.stopping.value_of_information import ValueOfInformation
from suffice.engine.trace import Trace
from suffice.goals.goal import Goal
from suffice.goals.operating_point import OperatingPoint
from suffice.goals.promises import Promise
from suffice.goals.trace_frontier import TraceFrontier
from suffice.goals.trial import Trial
from suffice.models.series.reader import Reader
from suffice.models.series.speech import Front
from suffice.plans.chart.tree import Tree
from suffice.plans.decisions import Baseline
from suffice.plans.full import Classifier, FullPlan, HeldOut
from suffice.plans.imitation.original import Original
from suffice.plans.imitation.plan import ImitationPlan
from suffice.plans.imitation.score_bands import fit_score_bands
from suffice.plans.series import EarlyPlan, SeriesFit
from suffice.plans.table import TableFit, TablePlan
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes, demand, demand_within
from suffice.storage.frontier_validation import check_classes, check_goal_and_point
from suffice.storage.series_validation import check_reader
from suffice.storage.validation import check_original, check_policy, check_table

_TRACE_FIELDS = "length truth group belief worth reach spent feature opinion=final_proba optimism"
stored("Record", _TRACE_FIELDS, until=2, added="reuse extra")(Trace)
stored("Trial", "strategy=policy held_out rehearsal=training witness=certification", until=2)(Trial)
stored("HeldOut", "truth group belief measured", until=2)(HeldOut)


@stored("Students", "scaling mean covariance log_weight label tails draws negligible", until=1)
@dataclass
class MixtureOfVersion1:
    """Its covariances are whole, and its features padded."""

    scaling: Scaling
    mean: Floats
    covariance: Floats
    log_weight: Floats
    label: Ints
    tails: float
    draws: int
    negligible: float

    @staticmethod
    def build(scaling: Scaling, mean: Floats, covariance: Floats, **rest: Any) -> StudentMixture:
        return StudentMixture.of(scaling, mean[:, : scaling.centre.size], covariance, minor=0.0, **rest)


@stored("ValueMarks", "cuts marks", until=2)
@dataclass
class TracedValueMarks:
    cuts: Floats
    marks: tuple[Ints, ...]  # for each trial's training trace


@stored("Offer", "columns classes prior tariff=costs trials everything afford tree", until=2, optional="marks")
@dataclass
class TracedTableFit:
    columns: Columns
    classes: Labels
    prior: Floats
    costs: CostModel
    trials: tuple[Trial, ...]
    everything: Baseline
    afford: float
    tree: Tree | None = None
    marks: TracedValueMarks | None = None

    def migrate(self) -> TableFit:
        sizes = check_table(self.columns, self.classes, self.prior, self.costs)
        trials = self.trials
        for trial in trials:
            check_policy(trial.policy, sizes, self.columns.levels)
            _check_traces((trial.held_out, trial.training, trial.certification), sizes, len(self.columns.names))
            demand(np.array_equal(trial.held_out.group, trials[0].held_out.group), "held-out rows")
            demand((trial.certification is None) == (trials[0].certification is None), "rows set aside")
        if self.marks is not None:
            trials = tuple(map(_add_marks, trials, self.marks.marks, strict=True))
        frontier = TraceFrontier(self.classes, self.prior, trials, is_migrated=True)
        policies = tuple(trial.policy for trial in trials)
        cuts = None if self.marks is None else self.marks.cuts
        return TableFit(self.columns, self.costs, policies, frontier, self.everything, self.afford, self.tree, cuts)


@stored("Plan", "offer=fitted goal point promise_", until=2)
@dataclass
class TracedTablePlan:
    fitted: TracedTableFit
    goal: Goal
    point: OperatingPoint
    promise_: Promise | None

    @staticmethod
    def build(fitted: TracedTableFit, **rest: Any) -> TablePlan:
        return TablePlan(fitted.migrate(), **rest)


@stored("ImitationPlan", "offer=fitted goal point promise_ original held_scores", until=2)
@dataclass
class TracedImitationPlan(TracedTablePlan):
    original: Original
    held_scores: Floats

    @staticmethod
    def build(fitted: TracedTableFit, **rest: Any) -> ImitationPlan:
        migrated, held_scores, point, cutoff = (
            fitted.migrate(),
            rest.pop("held_scores"),
            rest["point"],
            rest["original"].cutoff,
        )
        check_goal_and_point(rest["goal"], point, Sizes(classes=fitted.classes.size), len(fitted.trials))
        check_original(rest["original"], fitted.columns, fitted.classes)
        trial = fitted.trials[point.policy]
        layout = f"f4 {trial.held_out.length.size} {cutoff.classes.size if cutoff.flagged < 0 else 1}"
        Sizes().of_array(held_scores, layout, "the held-out scores")
        demand((trial.held_out.length > 1).all(), "paths")
        return ImitationPlan(
            migrated, score_bands=fit_score_bands(trial, point, held_scores, fitted.classes, cutoff), **rest
        )


@stored(
    "FullPlan", "model table features classes_=classes places prior tariff=cost_model held_out", until=2, added="shares"
)
@dataclass
class TracedFullPlan:
    model: Classifier
    table: Columns
    features: Ints
    classes: Labels
    places: Ints
    prior: Floats
    cost_model: CostModel
    held_out: HeldOut
    shares: Floats | None = None

    @staticmethod
    def build(classes: Labels, prior: Floats, held_out: HeldOut, shares: Floats | None = None, **rest: Any) -> FullPlan:
        sizes = check_table(rest["table"], classes, prior, rest["cost_model"])
        sizes.of(held_out, truth="i8 rows", group="i8 rows", belief="f4 rows classes", measured="b1 rows features")
        _check_probabilities(held_out, sizes)
        goal = Goal(shares=shares)
        sizes.of(goal, shares="f8 classes")
        frontier, point, statistics = held_out.summarize(classes, prior, rest["cost_model"], goal)
        return FullPlan(
            goal=goal, row_summary=frontier, point=point, counted_statistics=statistics, is_migrated=True, **rest
        )


@stored("EarlyOffer", "reader classes held_out witness=certification rules", until=2)
@dataclass
class TracedSeriesFit:
    reader: Reader
    classes: Labels
    held_out: Trace
    certification: Trace | None
    rules: tuple[ValueOfInformation, ...]


@stored("EarlyPlan", "offer=fitted goal point promise_ channels front layout", until=2)
@dataclass
class TracedEarlyPlan:
    fitted: TracedSeriesFit
    goal: Goal
    point: OperatingPoint
    promise_: Promise | None
    channels: tuple[str, ...] | None = None
    front: Front | None = None
    layout: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def build(fitted: TracedSeriesFit, **rest: Any) -> EarlyPlan:
        sizes = check_classes(fitted.classes, fitted.reader.prior)
        check_reader(fitted.reader, sizes)
        traces = fitted.held_out, fitted.certification
        _check_traces(traces, sizes, sizes["looks"] + 1)
        return EarlyPlan(SeriesFit.from_traces(fitted.reader, fitted.classes, traces, fitted.rules, True), **rest)


def _add_marks(trial: Trial, marks: Ints) -> Trial:
    assert trial.training is not None
    demand(marks.dtype == np.uint8 and marks.shape == trial.training.feature.shape, "marks")
    return replace(trial, training=replace(trial.training, marks=marks))


def _check_traces(traces: tuple[Trace | None, ...], class_sizes: Sizes, column_count: int) -> None:
    for trace in filter(None, traces):
        sizes = class_sizes.only("classes")
        sizes.of(trace, length="i8 rows", truth="i8 rows", group="i8 rows", optimism="f8 biases costs")
        sizes.of(trace, belief="f4 states classes", final_proba="f4 states 0", feature="i4 states")
        sizes.of(trace, worth="f8! states", reach="f8 states", spent="f8 states", reuse="f4! states?", extra="b1 rows?")
        demand((trace.reuse >= 0).all() and not (trace.extra.size and trace.extra.all()), "rows set aside")
        demand_within(trace.length, 1, sizes["states"] + 1, "paths")
        demand(trace.length.sum() == sizes["states"] and sizes["costs"] and sizes["biases"] in (2, 3), "paths")
        demand(np.array_equal(np.flatnonzero(trace.feature < 0) + 1, trace.length.cumsum()), "paths")
        demand_within(trace.feature, -np.inf, column_count, "paths")
        demand((trace.spent >= 0).all() and not trace.spent[trace.first].any(), "cost")
        _check_probabilities(trace, sizes)


def _check_probabilities(rows: Trace | HeldOut, sizes: Sizes) -> None:
    demand((rows.belief >= 0).all() and np.allclose(rows.belief.sum(axis=1), 1, atol=0.01), "probabilities")
    demand(sizes["rows"], "count of rows")
    demand_within(rows.truth, 0, sizes["classes"], "class")
