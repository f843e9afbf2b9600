"""The estimator for series and speech."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags, check_consistent_length
from threadpoolctl import threadpool_limits

from suffice.arrays import Floats, Labels
from suffice.errors import SufficeError, note
from suffice.estimators.front_end import SpeechFrontEnd
from suffice.estimators.mixins import GoalMixin, delegated
from suffice.goals.optimism import optimism
from suffice.goals.trial import RuleOnly, Trial
from suffice.models.series.reader_fit import fit_reader, with_reliance
from suffice.models.series.series import as_cases, channel_names, compute_outlines
from suffice.models.series.speech import Describer, Front, as_clips
from suffice.models.series.words_fit import fit_on_words, main_word, with_pause
from suffice.plans.aggregation import aggregate_plan
from suffice.plans.plan import Plan
from suffice.plans.series import RULES, EarlyPlan, SeriesFit, limit_steps, step_limit
from suffice.runtime.threads import thread_count
from suffice.training.dataset import grouped_rows, read_classes
from suffice.training.splits import fold_splits

MOST_CLASSES = 200
MOST_STEPS = 1_000_000  # of a training case
MOST_FITTED = 50_000  # cases


@dataclass(eq=False, repr=False)
class EarlyClassifier(GoalMixin):
    """Decides a series from the shortest prefix that suffices. Its cost is the count of time steps read.

    X is cases x channels x time, cases x time, or a list of cases of any lengths. A case in a list is an array of
    channels x time, or a DataFrame with a row for each step. NaN is a gap; at the end of a case it is padding.

    A step costs 1, so both `max_cost` and `max_features` are the most steps that any case may read.

    Parameters
    ----------
    front_end : SpeechFrontEnd, optional
        With one, X is a list of clips, a step is a frame of 10 ms, and streams and saved models take sound.
    (as in GoalMixin)

    Attributes
    ----------
    (as in GoalMixin)

    Examples
    --------
    >>> labels = np.arange(40) % 2
    >>> series = np.random.default_rng(0).normal(size=(40, 1, 20)) + 3 * labels[:, None, None]
    >>> early = suffice.EarlyClassifier().fit(series, labels)
    >>> bool(early.decide(series).cost.mean() < 10)
    True
    """

    front_end: SpeechFrontEnd | None = None

    stream = delegated(Plan.stream)
    listen = delegated(Plan.listen)

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn when to stop.

        Parameters
        ----------
        X : array or list
            Cases x channels x time, cases x time, or a list of cases of any lengths. With a front end, a list of clips.
        y : array of shape (cases,)
            Each case's class.
        groups : array of shape (cases,), optional
            Cases that are not independent, such as one speaker's, share a value. No split parts them.

        Returns
        -------
        self
            Fitted.

        Examples
        --------
        >>> labels = np.arange(40) % 2
        >>> series = np.random.default_rng(0).normal(size=(40, 1, 20)) + 3 * labels[:, None, None]
        >>> early = suffice.EarlyClassifier().fit(series, labels)
        >>> early.classes_.tolist()
        [0, 1]
        """
        threads = thread_count(self.n_jobs)
        seed = self._seed()
        front = self._front(X)
        names = channel_names(X)
        cases = as_cases(X, names=names) if front is None else front.bands(X)
        classes, truth = read_classes(y, len(cases))
        _check_sizes(cases, classes)
        if front is not None:
            front = with_pause(front, cases, truth)
            words = [main_word(bands, front.pause) for bands in cases]
            cases = [Describer().frames(word.bands) for word in words]
        goal = self._goal(classes)
        rng = np.random.default_rng(seed)
        whole = replace(grouped_rows(compute_outlines(cases), truth, groups), values=np.arange(len(cases)))
        rows, aside, goal = self._sampled(whole, goal, rng, MOST_FITTED)
        if len(rows) + (len(aside.rows) if aside else 0) < len(cases):
            note(f"The fit uses {len(rows):,} of the {len(cases):,} cases, and keeps those of any rare class.")
        with threadpool_limits(1):
            how = rows.truth, rows.group, fold_splits(rows, seed), step_limit(goal), seed, threads
            if front is None:
                reader, judged = fit_reader(own := [cases[row] for row in rows.values], *how)
                reader = with_reliance(reader, own)
            else:
                clips = as_clips(X, front.rate)
                reader, judged = fit_on_words(front, [(clips[row], words[row]) for row in rows.values], *how)
            about = rows.truth[judged.case], rows.group[judged.case]
            held_out = reader.trace_of(judged.belief, judged.confirmed, judged.length, *about)
            certification = None
            if aside is not None:
                tested = [cases[row] for row in aside.rows.values]
                earliest = [
                    reader.earliest(cases[row]) if front is None else words[row].earliest for row in aside.rows.values
                ]
                certification = aside.annotated(
                    reader.trace(tested, aside.rows.truth, np.arange(len(tested)), earliest)
                )
            limited = limit_steps(goal, reader)
            trials = [Trial(RuleOnly(rule), held_out) for rule in RULES]
            held_out = replace(held_out, optimism=optimism(trials, limited.decision_loss(reader.prior)))
            fitted = SeriesFit.from_traces(reader, classes, (held_out, certification))
            point, promise = fitted.frontier_for(goal).choose(limited)
            plan = aggregate_plan(EarlyPlan(fitted, goal, point, promise, names, front, n_jobs=self.n_jobs))
        return self._hold(plan)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of cases with the right label. A clip with no word in it has none.

        Parameters
        ----------
        X : array or list
            The cases, laid out as in `fit`.
        y : array of shape (cases,)
            Their classes.
        sample_weight : array of shape (cases,), optional
            Each one's weight.

        Returns
        -------
        float
            From 0 to 1.

        Examples
        --------
        >>> labels = np.arange(40) % 2
        >>> series = np.random.default_rng(0).normal(size=(40, 1, 20)) + 3 * labels[:, None, None]
        >>> suffice.EarlyClassifier().fit(series, labels).score(series, labels) > 0.9
        True
        """
        label = self.predict(X)
        check_consistent_length(label, y, sample_weight)
        return float(np.average(label == np.ravel(y), weights=sample_weight))

    def _front(self, X: Any) -> Front | None:
        if self.front_end is None:
            return None
        if not isinstance(self.front_end, SpeechFrontEnd):
            raise SufficeError("front_end takes a SpeechFrontEnd. Put any other transformer before this in a Pipeline.")
        front = clone(self.front_end).fit(X).front_
        # Zeros before a sound are padding, unless silence is itself something to recognise.
        return replace(front, wake=0.0) if all(samples.any() for samples, _ in as_clips(X, front.rate)) else front

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


def _check_sizes(cases: list[Floats], classes: Labels) -> None:
    length = np.array([len(case) for case in cases])
    if length.min() == 0:
        raise SufficeError(f"Case {length.argmin() + 1} has no time steps that hold a value. Remove it.")
    if length.max() > MOST_STEPS:
        raise SufficeError(f"Case {length.argmax() + 1} has more than {MOST_STEPS:,} steps, the limit. Thin or cut it.")
    if classes.size > MOST_CLASSES:
        raise SufficeError(f"There are {classes.size:,} classes; the limit for series is {MOST_CLASSES}. Check y.")
