"""The forms in which the teacher's members read a table."""

from typing import NamedTuple

import numpy as np
from numpy import float32

from suffice.arrays import Flags, Floats, Ints

BINS = 32
LINEAR, CURVED, CATEGORY = range(3)  # the kinds of term
_FARTHEST = 4.0  # standard deviations
_WAVES = 4
_MOST_CURVED = 32  # features
_MOST_CATEGORY_TERMS = 200


class Encoding(NamedTuple):
    bins: Ints  # feature x row: by quantile, or for a category by how common it is
    categorical: Flags
    terms: Floats  # row x term, centred
    kind: Ints  # of each term
    feature: Ints

    def take(self, rows: Ints) -> Encoding:
        return self._replace(bins=np.ascontiguousarray(self.bins[:, rows]), terms=self.terms[rows])


def encode(scaled: Floats, categorical: Flags, real: int) -> Encoding:
    """The first `real` rows set the bins and scales. The best features come first. A gap reads as a typical value."""
    bins = np.empty(scaled.shape[::-1], np.uint8)
    terms = []
    categorical = categorical.copy()
    category_terms = curved = 0
    for feature, column in enumerate(np.nan_to_num(scaled.T, copy=True)):
        values, count = np.unique(column[:real], return_counts=True)
        place = np.minimum(np.searchsorted(values, column), values.size - 1)
        categorical[feature] &= values.size > 2
        if categorical[feature]:
            # Their scores were fitted to these rows' labels, so only which category it is may be read.
            rank = np.argsort(np.argsort(-count, kind="stable"))[place]
            bins[feature] = np.minimum(rank, BINS - 1)
            own = min(values.size, max(4, (_MOST_CATEGORY_TERMS - category_terms) // 2))
            terms += [(rank == level, CATEGORY, feature) for level in range(own)]
            category_terms += own
            continue
        share = ((np.cumsum(count) - count / 2) / real).astype(float32)
        bins[feature] = (np.arange(values.size) if values.size <= BINS else share * BINS).astype(np.uint8)[place]
        centre, spread = column[:real].mean(), column[:real].std() + 1e-6
        terms.append((np.clip((column - centre) / spread, -_FARTHEST, _FARTHEST), LINEAR, feature))
        if values.size > 2 and curved < _MOST_CURVED:
            waves = range(1, min(_WAVES, values.size - 1) + 1)
            terms += [((np.cos(float32(np.pi * wave) * share) / wave)[place], CURVED, feature) for wave in waves]
            curved += 1
    columns, kind, source = zip(*terms, strict=True)
    design = np.array(columns, float32)
    design -= design[:, :real].mean(axis=1, keepdims=True)
    return Encoding(bins, categorical, np.ascontiguousarray(design.T), np.array(kind), np.array(source))
