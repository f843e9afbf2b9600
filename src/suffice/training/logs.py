"""Learning from a plan's log. Every row is learned from, but only the audited ones can judge another plan."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from suffice.arrays import Flags
from suffice.errors import SufficeError, note
from suffice.plans.log import ANSWER, AUDITED, KEY, PREFIX, REASON, as_logged, flags_of

LEAST_AUDITED = 50
_SIGNIFICANCE = 0.01  # of a difference between the answers' label rates
_MIN_ANSWER_ROWS = 20  # for an answer's label rate to set that of the others


class LoggedCases(NamedTuple):
    features: pd.DataFrame
    labels: Any
    groups: Any
    audited: Flags | None  # None if there are too few


def logged_cases(log: pd.DataFrame, y: Any, groups: Any) -> LoggedCases:
    """The labelled rows. A key that comes again makes a group, unless the user has given others."""
    for name, given in (("y", y), ("groups", groups)):
        if given is not None and np.size(given) != len(log):
            raise SufficeError(f"The log has {len(log)} rows but {name} has {np.size(given)}. Give one for each row.")
    labelled = np.ones(len(log), bool) if y is None else ~pd.isna(np.ravel(np.asarray(y, dtype=object)))
    if not labelled.any():
        raise SufficeError("No row of the log has a label. Check that the labels' keys are those of the log.")
    if not labelled.all():
        note(f"{(~labelled).sum():,} of the log's {len(log):,} rows have no label yet, and are left out.", depth=3)
    log = as_logged(log.reset_index(drop=True))
    labelled = _equalize_label_rates(log, labelled)
    log = log[labelled].reset_index(drop=True)
    features = log.loc[:, [not str(name).startswith(PREFIX) for name in log.columns]]
    audited = flags_of(log, AUDITED)
    # Rows that no plan logged, such as the first training table, judge too if they lack no more than audits do.
    added = log[KEY].isna().to_numpy()
    if added.any():
        gaps, usual = (features[rows].isna().mean() for rows in (added, audited))
        audited[added] = bool((gaps <= 1.5 * usual.fillna(0) + 0.01).all())
    if groups is None and log[KEY].dropna().duplicated().any():
        groups = np.where(added, -1 - np.arange(len(log)), pd.factorize(log[KEY])[0])
    elif groups is not None:
        groups = np.ravel(groups)[labelled]
    if audited.sum() < LEAST_AUDITED:
        cause = f"The log has {audited.sum()} audited rows with labels, and true figures take {LEAST_AUDITED} or more"
        note(f"{cause}. These rest on filled cells instead. Run the plan with a larger audit.", depth=3)
    labels = None if y is None else pd.Series(np.ravel(np.asarray(y, dtype=object))[labelled]).infer_objects()
    return LoggedCases(features, labels, groups, audited if audited.sum() >= LEAST_AUDITED else None)


def _equalize_label_rates(log: pd.DataFrame, is_labelled: Flags) -> Flags:
    """Return a random part of the labelled rows in which every answer has the same chance of a label.

    Where flagged cases are reviewed more often, the labelled rows are no sample of the population.
    """
    is_kept = is_labelled.copy()
    answers = log[ANSWER].astype(str).where(log[REASON] != "undecided", "undecided").to_numpy(str)
    is_audited, draws = flags_of(log, AUDITED), np.random.default_rng(0).random(len(log))
    for is_in_stratum in (is_audited, ~is_audited):  # audited cases may have a review of their own
        rows = np.flatnonzero(is_in_stratum & log[KEY].notna().to_numpy())
        names, answer, row_counts = np.unique(answers[rows], return_inverse=True, return_counts=True)
        label_counts = np.bincount(answer, is_labelled[rows], names.size)
        if not 0 < label_counts.sum() < rows.size or row_counts.max() < _MIN_ANSWER_ROWS:
            continue
        if scipy.stats.chi2_contingency([label_counts, row_counts - label_counts]).pvalue > _SIGNIFICANCE:
            continue
        rates = label_counts / row_counts
        lowest = np.argmin(np.where(row_counts >= _MIN_ANSWER_ROWS, rates, np.inf))
        is_kept[rows] &= draws[rows] * rates[answer] < rates[lowest]
        if not is_kept.any():
            raise SufficeError(
                f"Of the {row_counts[lowest]:,} logged cases with the answer {str(names[lowest])!r}, too few have a "
                "label, so the labelled rows are no sample of the population. Label a random part of all cases."
            )
    if dropped_count := np.count_nonzero(is_labelled & ~is_kept):
        cause = "Whether a logged case has a label depends on the plan's answer"
        note(f"{cause}. To keep a random sample, {dropped_count:,} labelled rows are left out.", depth=4)
    return is_kept
