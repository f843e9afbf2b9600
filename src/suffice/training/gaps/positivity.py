"""Finds the states of a trace that combine columns which were seldom measured in the same row."""

import numpy as np

from suffice.arrays import Flags, Ints
from suffice.engine.trace import Trace

_MIN_JOINT_FRACTION = 0.04  # of the rows that have the rarest of the path's columns
_MAX_REFERENCE_ROWS = 2048


def find_unsupported_states(trace: Trace, row_index: Ints, is_empty: Flags) -> Flags:
    """Filled cells say nothing of how two columns depend on each other, so a path over both rests on a guess.

    `is_empty` is row x column, and `row_index` has the index there of each of the trace's rows.
    """
    is_present = ~is_empty[np.random.default_rng(0).permutation(len(is_empty))[:_MAX_REFERENCE_ROWS]].T
    column_bits, column_counts = np.packbits(is_present, axis=1), is_present.sum(axis=1)
    joint_bits = np.full((row_index.size, column_bits.shape[1]), 255, np.uint8)
    min_counts, has_filled = np.full(row_index.size, np.inf), np.zeros(row_index.size, bool)
    is_unsupported, first = np.zeros(trace.feature.size, bool), trace.first
    for step in range(trace.length.max() - 1):
        rows = np.flatnonzero(trace.length > step + 1)
        column = trace.feature[first[rows] + step]
        joint_bits[rows] &= column_bits[column]
        min_counts[rows] = np.minimum(min_counts[rows], column_counts[column])
        has_filled[rows] |= is_empty[row_index[rows], column]
        is_rare = np.bitwise_count(joint_bits[rows]).sum(axis=1) < _MIN_JOINT_FRACTION * min_counts[rows]
        is_unsupported[first[rows] + step + 1] = has_filled[rows] & is_rare
    return is_unsupported
