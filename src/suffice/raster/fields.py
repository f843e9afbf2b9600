"""Groups of pixels that are not independent: fields, and square blocks."""

import math
from typing import Any

import numpy as np
import scipy

from suffice.arrays import Ints

_BLOCKS = 100
_LEAST_FIELD = 5  # pixels; smaller patches are points or speckle, and may have near neighbours


class Fields:
    """Finds the patches of one class that touch, even at a corner, from windows that overlap by a pixel."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._count = 0
        self._rims: list[Ints] = []  # a pixel's number in the scene, and its patch

    def add(self, classes: Ints, window: Any) -> Ints:
        """Number the patches of one window. A pixel with no class has -1."""
        patches = np.full(classes.shape, -1)
        for label in np.unique(classes[classes >= 0]):
            own, count = scipy.ndimage.label(classes == label, np.ones((3, 3)))
            patches[own > 0] = own[own > 0] - 1 + self._count
            self._count += count
        rim = patches >= 0
        rim[1:-1, 1:-1] = False
        rows, columns = np.nonzero(rim)
        self._rims.append(np.stack([(rows + window.row_off) * self._width + columns + window.col_off, patches[rim]]))
        return patches

    def joined(self, patches: Ints) -> Ints:
        """The field of each of these patches. Patches that share a pixel are one."""
        rims = np.hstack(self._rims)
        pixel, patch = rims[:, np.argsort(rims[0])]
        twice = np.flatnonzero(pixel[1:] == pixel[:-1])
        nodes, ends = np.unique(np.concatenate([patch[twice], patch[twice + 1], patches]), return_inverse=True)
        first, second, asked = np.split(ends, [twice.size, 2 * twice.size])
        links = scipy.sparse.coo_array((np.ones(twice.size), (first, second)), shape=(nodes.size, nodes.size))
        return scipy.sparse.csgraph.connected_components(links, directed=False)[1][asked]


def count_groups(classes: Ints, groups: Ints) -> Ints:
    """For each class, the groups that it is in."""
    return np.bincount(np.unique(np.stack([classes, groups]), axis=1)[0])


def fields_will_do(classes: Ints, fields: Ints, share: float) -> bool:
    """Whether the labels are drawn as fields, with enough of them to hold some out. `share` of them were sampled."""
    counts = count_groups(classes, fields)
    drawn = np.median(np.bincount(fields)[fields]) >= _LEAST_FIELD * share
    return bool(drawn and (counts >= 2).sum() >= max(2, np.count_nonzero(counts) / 2))


def block_side(rows: Ints, columns: Ints) -> int:
    """The side that cuts the labelled part of the scene into about a hundred blocks."""
    return max(2, math.ceil(math.sqrt((int(np.ptp(rows)) + 1) * (int(np.ptp(columns)) + 1) / _BLOCKS)))


def blocks(rows: Ints, columns: Ints, side: int) -> Ints:
    return np.unique(np.stack([rows // side, columns // side]), axis=1, return_inverse=True)[1].ravel()
