"""Searches for the best subset of each size. A unit is one feature, or a group that is taken whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.errors import SufficeError
from suffice.models.subsets.criteria import Criterion

SEARCHES = ("forward", "backward", "floating", "exact")
MOST_EXACT_UNITS = 40
MOST_EXACT_SUBSETS = 2_000_000
type Subset = frozenset[int]
type Best = dict[int, tuple[float, Subset]]  # by size


@dataclass(frozen=True)
class Search:
    criterion: Criterion
    units: Sequence[Ints]
    kept: Subset

    def features(self, subset: Subset) -> Ints:
        return np.sort(np.concatenate([np.empty(0, np.int64), *(self.units[unit] for unit in subset)]))

    def forward(self, size: int, floating: bool = False) -> Best:
        """With `floating` (Pudil and others, 1994), units go again while that beats the best smaller subset so far."""
        subset = self.kept
        best = self._scored(self.kept)
        # A step past the size gives the last subset its own chance to float.
        while len(subset) < min(size + floating, len(self.units)):
            score, subset = self._step(subset, self._all - subset, 1)
            if len(subset) not in best or score > best[len(subset)][0]:
                best[len(subset)] = score, subset
            while floating and len(subset - self.kept) > 2:
                score, smaller = self._step(subset, subset - self.kept, -1)
                record, holder = best[len(smaller)]
                if smaller == holder or score <= record + 1e-9 * abs(record):
                    break
                best[len(smaller)] = score, (subset := smaller)
        return {own: found for own, found in best.items() if own <= size}

    def floating(self, size: int) -> Best:
        return self.forward(size, floating=True)

    def backward(self, size: int) -> Best:
        subset = self._all
        best = self._scored(self._all)
        while len(subset) > max(1, len(self.kept)):
            score, subset = self._step(subset, subset - self.kept, -1)
            best[len(subset)] = score, subset
        return {own: best[own] for own in sorted(best) if own <= size}

    def exact(self, size: int) -> Best:
        """Branch and bound (Narendra and Fukunaga, 1977): no subset scores more than a set that holds it."""
        free = len(self.units) - len(self.kept)
        wanted = size - len(self.kept)
        if free > MOST_EXACT_UNITS or comb(free, wanted) > MOST_EXACT_SUBSETS:
            raise SufficeError(
                f"Choosing {wanted} of {free} is past the limit of exact search: {MOST_EXACT_UNITS} to choose from, "
                f"and {MOST_EXACT_SUBSETS:,} subsets. Use floating search."
            )
        best = self.floating(size)[size]
        waiting = [(np.inf, self._all, sorted(self._all - self.kept))] if 0 < wanted < free else []
        while waiting:
            bound, subset, droppable = waiting.pop()
            if bound <= best[0]:
                continue
            surplus = len(subset) - size
            certain = subset - set(droppable)
            if len(certain) == size - 1:  # one place is left, and one look fills it
                best = max(best, self._step(certain, frozenset(droppable), 1), key=lambda found: found[0])
                continue
            if surplus == 1:
                best = max(best, self._step(subset, frozenset(droppable), -1), key=lambda found: found[0])
                continue
            # The unit whose loss hurts most heads the largest branch, which is thus the likeliest to be cut.
            scores = self._scores(subset, droppable, -1)
            ranked = np.argsort(scores, kind="stable")
            for place, index in enumerate(ranked[: len(droppable) - surplus]):
                later = [droppable[other] for other in ranked[place + 1 :]]
                waiting.append((scores[index], subset - {droppable[index]}, later))
            last = certain | {droppable[index] for index in ranked[: len(droppable) - surplus]}
            best = max(best, self._scored(last)[size], key=lambda found: found[0])
        return {size: best}

    @property
    def _all(self) -> Subset:
        return frozenset(range(len(self.units)))

    def _scored(self, subset: Subset) -> Best:
        return {len(subset): (self.criterion.score(self.features(subset)), subset)} if subset else {}

    def _step(self, subset: Subset, movable: Subset, sign: int) -> tuple[float, Subset]:
        scores = self._scores(subset, moves := sorted(movable), sign)
        return float(scores.max()), subset ^ {moves[scores.argmax()]}

    def _scores(self, subset: Subset, moves: list[int], sign: int) -> Floats:
        scores = np.empty(len(moves))
        single = np.array([self.units[unit].size == 1 for unit in moves])
        if single.any():
            features = np.array([self.units[unit][0] for unit in moves])[single]
            scores[single] = self.criterion.moved(self.features(subset), features, sign)
        for index in np.flatnonzero(~single):
            scores[index] = self.criterion.score(self.features(subset ^ {moves[index]}))
        return scores
