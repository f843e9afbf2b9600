"""Extends traced paths to where a case that is still in doubt goes: it buys all that the model needs, and asks it."""

from dataclasses import replace

import numpy as np

from suffice.arrays import Flags
from suffice.data.cost_model import CostModel
from suffice.engine.loop import EXHAUSTED
from suffice.engine.trace import Trace


def with_hand_over(trace: Trace, needed: Flags, costs: CostModel) -> Trace:
    """`needed` is row x column. The further values come with no choice, and the last brings the model's own answer."""
    last = trace.first + trace.length - 1
    bought = np.zeros(needed.shape, bool)
    bought[trace.row[trace.feature >= 0], trace.feature[trace.feature >= 0]] = True
    row, column = np.nonzero(needed & ~bought)
    more = np.bincount(row, minlength=last.size)
    # With nothing left to buy, asking the model is still a step. It repeats the row's last purchase, for free.
    done = np.flatnonzero(more == 0)
    column = np.append(column, np.maximum(trace.feature[last[done] - 1], 0))[
        np.argsort(np.append(row, done), stable=True)
    ]
    more = np.maximum(more, 1)
    copies = np.ones(trace.feature.size, np.int64)
    copies[last] += more
    state = np.repeat(np.arange(copies.size), copies)
    belief, worth, reach, spent, feature = (
        own[state] for own in (trace.belief, trace.worth, trace.reach, trace.spent, trace.feature)
    )
    length = trace.length + more
    end = np.cumsum(length) - 1
    added = np.append(False, np.diff(state) == 0)
    bill = np.repeat(costs.bill(needed | bought), more)
    feature[np.roll(added, -1)] = column
    feature[end] = EXHAUSTED
    worth[np.roll(added, -1)] = 1
    worth[added] = np.nan
    worth[end] = 0
    spent[added] = reach[np.roll(added, -1)] = bill
    belief[end] = np.eye(belief.shape[1])[trace.truth]
    reuse = np.where(added, 0, trace.reuse[state]) if trace.reuse.size else trace.reuse
    paths = {"worth": worth, "reach": reach, "spent": spent, "feature": feature, "reuse": reuse}
    return replace(trace, length=length, belief=belief, final_proba=belief[:, :0], optimism=np.zeros((2, 1)), **paths)
