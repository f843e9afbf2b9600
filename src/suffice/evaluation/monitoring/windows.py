"""Bounds on a rate that hold however often a growing log is looked at, over its latest cases as well as all of them.

For independent values from 0 to 1, the Krichevsky-Trofimov mixture of likelihood ratios is a supermartingale, and is at
least exp(n KL) / (2 sqrt n). By Ville's inequality it ever reaches 1 / alpha with at most the chance alpha. A window
may start at every 50th case, and the starts share alpha as 1/2, 1/6, 1/12 and so on.
"""

import numpy as np
from scipy.special import rel_entr

from suffice.arrays import Floats, Ints

_BLOCK = 50  # cases
_PER_DOUBLING = 8  # windows that are kept, of about the same length


class Windows:
    """Sums over the latest cases. Their memory grows only with the logarithm of the count of cases."""

    def __init__(self, width: int) -> None:
        self.cases = 0
        self.starts = np.empty(0, np.int64)
        self._before = np.empty((0, width))
        self._total = np.zeros(width)

    def add(self, columns: list[Floats]) -> None:
        """Each array is case x some of the sums."""
        end = self.cases + len(columns[0])
        if end == self.cases:
            return
        new = np.arange(-(-self.cases // _BLOCK) * _BLOCK, end, _BLOCK)
        new = new[_is_kept(new, end)]
        edges = np.union1d(0, new - self.cases)
        sums = np.hstack([np.add.reduceat(own, edges, dtype=float) for own in columns]).cumsum(axis=0)
        before = self._total + np.vstack([0 * sums[:1], sums[:-1]])[edges.size - new.size :]
        kept = _is_kept(self.starts, end)
        self.starts, self._before = np.append(self.starts[kept], new), np.vstack([self._before[kept], before])
        self._total = self._total + sums[-1]
        self.cases = end

    @property
    def sums(self) -> Floats:
        """Window x sum. The first window is the whole log."""
        return self._total - self._before

    def bounds(self, hits: Floats, count: Floats, alpha: float) -> tuple[Floats, Floats]:
        """The least and the most that each rate can be. `hits` and `count` are window x rate."""
        turn = self.starts[:, None] / _BLOCK
        count = np.maximum(count, 1e-9)
        most = np.log(2 * np.sqrt(np.maximum(count, 1)) * (turn + 1) * (turn + 2) / alpha) / count
        seen = np.clip(hits / count, 0, 1)
        ends = []
        for end in (0.0, 1.0):
            inside, outside = seen, np.full(seen.shape, end)
            for _ in range(30):
                middle = (inside + outside) / 2
                holds = divergence(seen, middle) < most
                inside, outside = np.where(holds, middle, inside), np.where(holds, outside, middle)
            ends.append(outside)
        return ends[0], ends[1]


def divergence(seen: Floats, rate: Floats) -> Floats:
    return rel_entr(seen, rate) + rel_entr(1 - seen, 1 - rate)


def _is_kept(starts: Ints, end: int) -> Ints:
    """The longer ago a start, the rounder it must be. So one that is dropped is never wanted again."""
    doublings = np.log2(np.maximum((end - starts) / (_BLOCK * _PER_DOUBLING), 1)).astype(np.int64)
    return starts % (_BLOCK << doublings) == 0
