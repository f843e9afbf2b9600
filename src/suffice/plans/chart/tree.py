"""The tree that a fit leaves for the flow charts: questions and counts, and none of the rows."""

from dataclasses import dataclass

import numpy as np

from suffice.arrays import Flags, Floats, Ints
from suffice.data.cost_model import CostModel
from suffice.runtime.stored import stored


@stored("Tree", "node column cut gap_is_yes reach grown held held_cost")
@dataclass(frozen=True, eq=False)
class Tree:
    """Questions come in the order in which they were grown, the most useful first.

    Node 0 is the root. Question q leads to node 2q + 1 on yes and to node 2q + 2 on no.
    """

    # For each question:
    node: Ints
    column: Ints
    cut: Floats  # yes is a number up to this, or this very category
    gap_is_yes: Flags
    # For each node:
    reach: Floats  # the most that a case has paid on arrival
    grown: Ints  # by class, the rows that the tree was grown on
    held: Ints  # by class, the rows held out
    held_cost: Floats  # by class, what those had paid on arrival, in all


def says_yes(values: Floats, cut: float, is_category: bool, gap_is_yes: bool) -> Flags:
    return np.where(np.isnan(values), gap_is_yes, values == cut if is_category else values <= cut)


def within_reach(values: Floats, costs: CostModel) -> Floats:
    """A copy in which a value is a gap if one that it needs is."""
    values = values.copy()
    for asker, need in costs.needs[::-1]:
        values[np.isnan(values[:, need]), asker] = np.nan
    return values
