"""What plans are chosen by, beyond the figures that users see: the AUC, and versions of each with less noise."""

from typing import NamedTuple

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.engine.decision_loss import DecisionLoss, least_risk
from suffice.engine.trace import Trace
from suffice.goals.auc import areas, memberships

# For each of the figures: which way is worse, and by what factor two sets of paths may differ by chance. All but the
# AUC rest on the few cases whose answer changes.
_WORSE = 1, -1, -1, -1
_BY_CHANCE = 1.5, 1.5, 1.5, 1.0


class Merits(NamedTuple):
    accuracy_change: float = 0.0  # from the realised figure to a smoother one
    recall_change: float = 0.0
    auc: float = np.nan  # unless it counts
    loss_spread: float = np.nan  # per row, of the difference between its loss and a like plan's
    auc_spread: float = np.nan
    smooth: bool = False
    cautious_recall: Floats = np.empty(0)  # by the probabilities, less what the final model misses of its own rows
    effective_rows: float = np.inf  # as many independent ones would give as sure an accuracy


class Figures(NamedTuple):
    """For each threshold."""

    loss: Floats
    accuracy: Floats
    mean_recall: Floats
    auc: Floats


def smoothed(seen: Figures, held_out: Figures, training: Figures | None) -> Figures:
    """Curves with the shape of the `projected` ones and the height of those `seen`, by which alone policies compare.

    The final model's own paths are the same for nearly any seed, so they give the shape. But on rows that it has
    learned by heart a model needs too few features, so the held-out paths overrule them where they clearly differ.
    """
    curves = []
    for sign, factor, real, new, old in zip(_WORSE, _BY_CHANCE, seen, held_out, training or held_out, strict=True):
        shape = sign * np.maximum(sign * (old - old[-1]), sign * (new - new[-1]) / factor)
        curves.append(shape + np.mean(real - shape))
    return Figures(*curves)


def projected(trace: Trace, stops: Ints, decision_loss: DecisionLoss, scored_by: Floats) -> Figures:
    """Against each path's last belief, which has less noise than its label, if the policy converges."""
    proba, risks = decision_loss.weigh(trace.answer)
    membership = proba[trace.first + trace.length - 1] * decision_loss.shift[trace.truth, None]
    answers = least_risk(risks)[0][stops]
    confusion = np.stack([(answers == own) @ membership for own in range(len(scored_by))], axis=2) / membership.sum()
    right = confusion.diagonal(axis1=1, axis2=2)
    return Figures(
        (confusion * scored_by).sum(axis=(1, 2)),
        right.sum(axis=1),
        (right / confusion.sum(axis=2)).mean(axis=1),
        areas(proba, stops, membership) if decision_loss.ranking else np.full(len(stops), np.nan),
    )


def recalls(trace: Trace, stops: Ints, decision_loss: DecisionLoss) -> Floats:
    """Threshold x class; 0 for a class with no rows."""
    is_right = least_risk(decision_loss.weigh(trace.answer)[1])[0][stops] == trace.truth
    members = memberships(trace.truth, np.ones(trace.truth.size), decision_loss.shift.size)
    return is_right @ members / members.sum(axis=0).clip(1)


def compute_merits(
    seen: Figures, steady: Figures, error: Floats, truth: Ints, ranking: float
) -> tuple[Floats, Floats, Floats]:
    """Return each threshold's loss with the AUC's part in it, its `loss_spread` and its `auc_spread`."""
    loss = steady.loss
    loss_spread = seen.loss / np.sqrt(2 * np.maximum(error, 0.5 / truth.size))
    share = np.bincount(truth).clip(1) / truth.size
    # After Hanley and McNeil, for two plans that mostly agree.
    rarity = np.mean(1 / (share * (1 - share) + 1e-9))
    auc_spread = np.sqrt((seen.auc * (1 - seen.auc) + 0.5 / truth.size) * rarity / 10)
    if ranking:
        loss = (1 - ranking) * loss + ranking * (1 - steady.auc)
        loss_spread = (1 - ranking) * loss_spread + ranking * auc_spread
    return loss, loss_spread, auc_spread
