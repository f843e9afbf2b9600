"""What every fitted plan can do, whether it reads tables or series."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd

from suffice.arrays import Floats, Labels
from suffice.data.columns import Columns
from suffice.data.cost_model import CostModel
from suffice.errors import SufficeError
from suffice.goals.curves import curve_points
from suffice.goals.frontier import Frontier
from suffice.goals.goal import SETTINGS, Goal
from suffice.goals.intervals import Guessing, compute_count_interval, compute_mean_interval
from suffice.goals.metrics import Metrics
from suffice.goals.operating_point import OperatingPoint
from suffice.goals.outcome_counts import OutcomeCounts
from suffice.goals.point_statistics import PointStatistics
from suffice.goals.promises import Promise
from suffice.goals.reference_rates import ReferenceRates
from suffice.goals.row_outcomes import RowOutcomes
from suffice.goals.trace_frontier import TraceFrontier
from suffice.plans.chart.chart import Chart
from suffice.plans.decisions import Baseline, Decisions, Estimate
from suffice.plans.listening import Word
from suffice.plans.live.case import Case
from suffice.plans.notebook import Viewable
from suffice.plans.stream import Stream
from suffice.runtime.docstrings import SharesDocs

KEEP: Any = ...  # the default of an argument that leaves its setting as it is


class Plan(Viewable, SharesDocs, ABC):
    """What to measure next and when to stop, for one goal. `suffice.load` returns one.

    Attributes
    ----------
    classes_ : array
        The labels, in the order of the columns of every array of probabilities.
    curve_ : DataFrame
        The `cost`, `accuracy`, `mean_recall`, `auc` and `log_loss` of each plan on the frontier, on held-out rows.
        `auc_low`, `auc_high`, `log_loss_low` and `log_loss_high` bound 95% intervals.
    estimate_ : Estimate
        This plan's `cost`, `accuracy`, `auc`, `log_loss`, `undecided`, `recall` and `usage`, on `rows` held-out rows;
        also `accuracy_interval` and the like, the figures of `guessing`, and whether it `beats_guessing`.
    everything_ : Baseline
        The mean `cost` of measuring everything, and the held-out `accuracy` when cost is no object.
    promise_ : Promise or None
        What was certified on rows set aside, if the goal asked for a promise.
    unjudged_ : list
        Classes that were fitted, but had too few rows or groups to be held out.

    Examples
    --------
    >>> suffice.save(model, "iris.suffice")
    >>> plan = suffice.load("iris.suffice")
    >>> plan.estimate_.cost < plan.everything_.cost
    True
    """

    goal: Goal
    point: OperatingPoint
    promise_: Promise | None
    counted_statistics: PointStatistics | None  # those of `point`, if it was chosen while the traces were at hand
    n_jobs: int | None
    _refusal: ClassVar[str]  # of the methods that this kind of plan lacks

    def at(
        self,
        *,
        tolerance: float | None = KEEP,
        budget: float | None = KEEP,
        error: float | None = KEEP,
        mistake_costs: Any = KEEP,
        confidence: float = KEEP,
        max_cost: float | None = KEEP,
        max_features: int | None = KEEP,
        min_recall: Any = KEEP,
        abstain: float | None = KEEP,
        class_prior: Any = KEEP,
        objective: str = KEEP,
        threshold: Any = KEEP,
        audit: float | None = KEEP,
        **unknown: Any,
    ) -> Self:
        """The same fit with another goal or other limits. Nothing is fitted again, and the original is left as it was.

        A new `tolerance`, `budget`, `error` or `mistake_costs` replaces the old goal. A limit, `objective` or
        `threshold` stays unless it is named, and None lifts it. `threshold` and `mistake_costs` replace each other.

        Parameters
        ----------
        tolerance : float, optional
            The cheapest plan within this of the best plan's accuracy, mean recall and, for two classes, AUC. With no
            goal, it is 0.01.
        budget : float, optional
            The best plan with at most this mean cost.
        error : float, optional
            The cheapest plan that can be promised to err at most this often.
        mistake_costs : matrix, optional
            Rows are true classes and columns predicted ones, in the units of the prices. The plan has the
            least measurement plus mistake cost.
        confidence : float, default 0.95
            The chance, over the training data, that all promises hold.
        max_cost : float, optional
            The most that any one case may cost.
        max_features : int, optional
            The most distinct features over all cases.
        min_recall : mapping, optional
            For some classes, the share of their cases that the plan promises to find.
        abstain : float, optional
            The largest share of cases that may end undecided.
        class_prior : mapping, optional
            Each class's share of the cases to come, if that differs from the training table.
        objective : {"accuracy", "auc"}, default "accuracy"
            What `tolerance` and `budget` refer to. With "auc", the plan measures to rank cases by their risk.
        threshold : mapping, optional
            One of two classes, and the probability from which it is the answer, as in ``{"ill": 0.1}``. In place of
            accuracy, `tolerance` and `budget` then refer to the net benefit per case of that class.
        audit : float, optional
            The share of cases, picked at random, that measure everything once they are decided. For tables only.

        Returns
        -------
        estimator or Plan
            A copy of what it was called on, with the new goal.

        Raises
        ------
        SufficeError
            If a keyword is unknown, a promise cannot be made, or a limit needs a new fit.

        Examples
        --------
        >>> model.at(budget=1.5).estimate_.cost <= 1.5
        True
        """
        given = {name: value for name, value in locals().items() if name in SETTINGS and value is not KEEP}
        goal = self.goal.changed(given | unknown, self.classes_)
        self._checked(goal)
        point, promise = (self.point, self.promise_) if goal.selects_same_point(self.goal) else self._chosen(goal)
        statistics = self.counted_statistics if point.key == self.point.key else None
        return replace(cast(Any, self), goal=goal, point=point, promise_=promise, counted_statistics=statistics)

    def predict(self, X: Any, *, keys: Any = None, log: Any = None) -> Labels:
        """Each case's label, from only what it paid for.

        Parameters
        ----------
        X : DataFrame, array or list
            The cases, laid out as in `fit`. Only the values that a case pays for affect its answer.
        keys : list, optional
            Of a table, a key for each row, which decides whether it is audited. If not given, they are random.
        log : path, optional
            A CSV file to which each row is added, with only the values that it bought.

        Returns
        -------
        array of shape (cases,)
            The best guess, even for a case that is undecided.

        Examples
        --------
        >>> model.predict(X[:2]).tolist()
        ['setosa', 'setosa']
        """
        return self.decide(X, keys=keys, log=log).label

    def predict_proba(self, X: Any) -> Floats:
        """Each case's probabilities where it stopped, with the columns of `classes_`.

        Parameters
        ----------
        X : DataFrame, array or list
            The cases, laid out as in `fit`. Only the values that a case pays for affect its answer.

        Returns
        -------
        array of shape (cases, classes)
            Each row sums to 1.

        Examples
        --------
        >>> model.predict_proba(X[:2]).shape
        (2, 3)
        """
        return self.decide(X).proba

    def decide(self, X: Any, *, keys: Any = None, log: Any = None) -> Decisions:
        """Each case's label and probabilities, what it measured and paid, and why it stopped.

        Parameters
        ----------
        X : DataFrame, array or list
            The cases, laid out as in `fit`. Only the values that a case pays for affect its answer.
        keys : list, optional
            Of a table, a key for each row, which decides whether it is audited. If not given, they are random.
        log : path, optional
            A CSV file to which each row is added, with only the values that it bought.

        Returns
        -------
        Decisions
            One entry for each case. For a Dask table, its fields are lazy.

        Examples
        --------
        >>> decisions = model.decide(X)
        >>> bool(decisions.cost.mean() < 3)
        True
        """
        if log is not None:
            raise SufficeError("A log is for a plan that measures a table's cells one after another. Leave it out.")
        return self._decide(X)

    def start(self, known: Mapping[Any, Any] | None = None, *, key: Any = None) -> Case:
        """Begin a live case, which asks for one measurement at a time.

        Parameters
        ----------
        known : mapping, optional
            Values by feature that the case has already, at no cost.
        key : str or number, optional
            It decides whether the case is audited, and names it in a log. If not given, it is random.

        Returns
        -------
        Case
            With nothing bought yet.

        Examples
        --------
        >>> case = model.start({"sepal_width": 3.5})
        >>> case.cost
        0.0
        """
        raise SufficeError(self._refusal)

    def resume(self, stored: str | bytes | Mapping[str, Any]) -> Case:
        """Go on with a case from what its `to_json` returned.

        Parameters
        ----------
        stored : str, bytes or mapping
            The JSON, as text or parsed. It must come from a case of this very plan.

        Returns
        -------
        Case
            As it was when it was stored.

        Examples
        --------
        >>> stored = model.start({"sepal_width": 3.5}).to_json()
        >>> model.resume(stored).to_json() == stored
        True
        """
        raise SufficeError(self._refusal)

    def run(
        self,
        measure: Callable[..., Any],
        known: Mapping[Any, Any] | None = None,
        *,
        rows: Any = None,
        key: Any = None,
        log: Any = None,
    ) -> Any:
        """Decide a case or a batch, calling a function for each value that is needed.

        Parameters
        ----------
        measure : callable
            ``measure(feature)`` returns the value, or None if there is none to be had. With `rows`,
            ``measure(feature, keys)`` returns a value for each key. It may be async.
        known : mapping, optional
            Values by feature that the case has already, at no cost. Not for a batch.
        rows : int or list, optional
            For a batch, the count of its cases or a key for each.
        key : str or number, optional
            For one case, as in `start`.
        log : path, optional
            A CSV file to which each case is added.

        Returns
        -------
        Decision or Decisions
            The latter for a batch. If `measure` is async, await the result.

        Examples
        --------
        >>> model.run(lambda feature: X.loc[0, feature]).label
        'setosa'
        >>> model.run(lambda feature, keys: X.loc[keys, feature], rows=[0, 149]).label.tolist()
        ['setosa', 'virginica']
        """
        raise SufficeError(self._refusal)

    def chart(self, max_leaves: int = 20) -> Chart:
        """A flow chart to follow by hand. It is a plan of its own, with its own held-out figures.

        Parameters
        ----------
        max_leaves : int, default 20
            The most end points, from 1 to 64.

        Returns
        -------
        Chart
            Within this plan's `budget` and `max_cost`.

        Examples
        --------
        >>> model.chart(max_leaves=3).leaves
        3
        """
        raise SufficeError(self._refusal)

    def stream(self, rate: int | None = None, wake: float | None = None) -> Stream:
        """Begin a live series or sound. Only a model of series or speech has streams.

        Parameters
        ----------
        rate : int, optional
            Of a sound, in Hz. If not given, it is that of the training clips.
        wake : float, optional
            A sound starts at the first sample larger than this.

        Returns
        -------
        Stream
            With nothing read yet.

        Examples
        --------
        >>> labels = np.arange(40) % 2
        >>> series = np.random.default_rng(0).normal(size=(40, 1, 20)) + 3 * labels[:, None, None]
        >>> early = suffice.EarlyClassifier().fit(series, labels)
        >>> early.stream().push(series[1]).label
        1
        """
        raise SufficeError("This is a model of tables, and a stream is for series or speech. Use start for one case.")

    def listen(self, chunks: Iterable[Any], rate: int | None = None) -> Iterator[Word]:
        """Give each word of a sound of any length, as soon as it is sure. Only a model of speech listens.

        Parameters
        ----------
        chunks : iterable of arrays
            Samples, or samples x channels, in pieces of any size. Or the whole sound as one array.
        rate : int, optional
            In Hz. If not given, it is that of the training clips.

        Returns
        -------
        iterator of Word
            Silence and steady noise give none. A word that the model does not know has the label None.

        Examples
        --------
        >>> time = np.arange(3000) / 8000
        >>> def glide(start, rise):
        ...     return np.sin(2 * np.pi * (start + rise * time) * time)
        >>> clips = [glide(start, rise) for rise in (1500, -600) for start in range(900, 1100, 10)]
        >>> early = suffice.EarlyClassifier(suffice.SpeechFrontEnd(8000)).fit(clips, ["up"] * 20 + ["down"] * 20)
        >>> [word.label for word in early.listen([glide(995, 1500), np.zeros(8000), glide(1005, -600)])]
        ['up', 'down']
        """
        raise SufficeError("This is a model of tables, and listen is for speech. Use start for one case.")

    @property
    def classes_(self) -> Labels:
        return self.frontier.classes

    @property
    def risk_class(self) -> int:
        """Of two classes, the place of the one whose probability is the risk: the worse to miss, or else the rarer."""
        if self.goal.threshold is not None:
            return int(self.goal.threshold.argmax())
        misses = self.point.decision_loss.misses
        return int(misses.argmax() if np.ptp(misses) else self.frontier.prior.argmin())

    @property
    def unjudged_(self) -> list[Any]:
        """Classes that were fitted, but had too few rows or groups to be held out."""
        return self.classes_[self.frontier.class_counts == 0].tolist()

    @property
    def curve_(self) -> pd.DataFrame:
        """The figures of the plans on the frontier, on rows that they were not fitted on."""
        points = self.curve_points
        metrics = self.curve_metrics
        figures = [
            (
                *(self._with_audits(point.cost), point.accuracy, point.mean_recall),
                *(*metrics.get_auc_interval(index), *metrics.get_log_loss_interval(index)),
            )
            for index, point in enumerate(points)
        ]
        ranged = [name + end for name in ("auc", "log_loss") for end in ("", "_low", "_high")]
        return pd.DataFrame(figures, columns=["cost", "accuracy", "mean_recall", *ranged])

    @cached_property
    def estimate_(self) -> Estimate:
        """This plan's figures on rows that it was not fitted on."""
        point, metrics, class_counts = self.point, self.point_metrics, self.frontier.class_counts

        def compute_ends(rate: float, effective_counts: Floats) -> tuple[float, float]:
            counted_rate = min(rate + point.discount, 1.0) if rate else 0.0
            low, high = compute_count_interval(counted_rate, effective_counts)[1:]
            # The selection bias is itself uncertain, and may be 0, so only the lower end allows for it.
            return float(max(low - point.discount, 0)), float(high)

        auc, log_loss = metrics.get_auc_interval(0), metrics.get_log_loss_interval(0)
        cost, low_cost, high_cost = map(
            self._with_audits, compute_mean_interval(point.cost, metrics.cost_margin.item())
        )
        recall_ends = list(map(compute_ends, point.recall, metrics.recall_counts[0], strict=True))
        return Estimate(
            cost=cost,
            accuracy=point.accuracy,
            undecided=point.undecided,
            rows=int(class_counts.sum()),
            recall=pd.Series(point.recall, self.classes_),
            usage=self._label_usage(metrics.usage[0].astype(float)),
            auc=auc.value,
            auc_interval=auc[1:],
            log_loss=log_loss.value,
            log_loss_interval=log_loss[1:],
            guessing=Guessing.of(np.arange(class_counts.size), class_counts * point.decision_loss.shift),
            accuracy_interval=compute_ends(point.accuracy, metrics.accuracy_counts[0]),
            cost_interval=(low_cost, high_cost),
            recall_interval=pd.DataFrame(recall_ends, self.classes_, ["low", "high"]),
        )

    @property
    def has_counted_statistics(self) -> bool:
        return self.counted_statistics is not None or isinstance(self.frontier, TraceFrontier)

    @cached_property
    def point_metrics(self) -> Metrics:
        if self.counted_statistics is not None:
            return self.counted_statistics.metrics
        return self.frontier.compute_metrics([self.point], self.goal)

    @property
    def curve_metrics(self) -> Metrics:
        return self.frontier.compute_metrics(self.curve_points, self.goal)

    @cached_property
    def point_statistics(self) -> PointStatistics:
        """Counted on the held-out rows if the fit chose this point, and else estimated from the frontier."""
        if self.counted_statistics is not None:
            return self.counted_statistics
        frontier, point = self.frontier, self.point
        sources = frontier.compute_held_out_outcomes(point), frontier.compute_training_outcomes(point)
        outcomes = [self._adjust_outcomes(source) for source in sources if source is not None]
        rates = [ReferenceRates.from_outcomes(source, point.decision_loss.shift) for source in outcomes]
        return PointStatistics(
            self.point_metrics,
            frontier.compute_influence(point),
            OutcomeCounts.from_outcomes(outcomes[0]),
            tuple(frontier.list_reference_rates(point, rates, self.point_metrics)),
            frontier.compute_fingerprint(point),
        )

    @property
    @abstractmethod
    def everything_(self) -> Baseline:
        """The mean cost of measuring everything, and the held-out accuracy when cost is no object."""

    @property
    def rounds(self) -> int:
        """The most times that a case waits for results; 0 for no limit."""
        return 0

    @property
    def reads(self) -> str:
        """What a case is: "tables" for a row, "series" or "speech"."""
        return "tables"

    @property
    def columns(self) -> Columns:
        raise SufficeError(self._refusal)

    @property
    def costs(self) -> CostModel:
        raise SufficeError(self._refusal)

    @property
    @abstractmethod
    def frontier(self) -> Frontier: ...

    def with_threads(self, n_jobs: int | None) -> Self:
        """The same plan on another count of threads.

        Parameters
        ----------
        n_jobs : int or None
            None and -1 mean one on each core.

        Returns
        -------
        Plan
            Its answers are the same.

        Examples
        --------
        >>> model.plan_.with_threads(1).n_jobs
        1
        """
        return self if n_jobs == self.n_jobs else replace(cast(Any, self), n_jobs=n_jobs)

    def _adjust_outcomes(self, outcomes: RowOutcomes) -> RowOutcomes:
        """Return `outcomes` with the rows that this kind of plan leaves undecided or hands over."""
        return outcomes

    def _decide(self, X: Any) -> Decisions:
        """For a plan that has no audits or log."""
        raise NotImplementedError

    def _with_audits(self, cost: float) -> float:
        return cost + self.goal.audit * max(self.everything_.cost - cost, 0) if self.goal.audit else cost

    def _chosen(self, goal: Goal) -> tuple[OperatingPoint, Promise | None]:
        return self.frontier.choose(self._checked(goal))

    @property
    def curve_points(self) -> list[OperatingPoint]:
        return curve_points(self.frontier.compute_points(self._checked(self.goal)), self.frontier.class_counts.sum())

    @abstractmethod
    def _checked(self, goal: Goal) -> Goal:
        """The goal as the frontier takes it. Raises if this fit cannot serve it."""

    @abstractmethod
    def _label_usage(self, usage: Floats) -> pd.Series:
        """Return the share of cases that takes each measurement, from that of each of the frontier's `features`."""

    def __getstate__(self) -> dict[str, Any]:
        """Leave the cached properties out of a pickle."""
        return {field.name: getattr(self, field.name) for field in fields(cast(Any, self))}

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: {'' if self.estimate_.beats_guessing else 'no better than guessing; '}"
            f"{self.classes_.size} classes; held-out accuracy {self.point.accuracy:.1%} "
            f"at a mean cost of {self.estimate_.cost:.4g}>"
        )
