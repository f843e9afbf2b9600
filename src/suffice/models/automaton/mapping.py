"""From rows to cells: the slides' averages of features, or projections that are learned."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from suffice.arrays import Flags, Floats, Ints
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.engine.evidence.quantiles import compute_pooled_quantile
from suffice.errors import SufficeError
from suffice.models.filling import Filling, fit_filling, principal_axes
from suffice.runtime.stored import stored

MOST_SIDE = 2000  # cells
_MOST_PAIRED = 40  # classes; more would need over 780 grids
_MOST_WIDTH = 256  # a wider table is cut to its principal components first
_KEPT_AXES = 40
_PLANE_AXES = 8
_MARGIN = 2  # cells
_OUTLYING = 0.002  # the share of rows, at each end, that may fall off a learned grid


@stored("Averages", "weights mean corner shape")
@dataclass(frozen=True, eq=False)
class Averages:
    """One grid. Each coordinate is a weighted sum of features, in which a gap counts as the feature's mean."""

    weights: Floats  # features x 2
    mean: Floats
    corner: Floats
    shape: tuple[int, int]

    def cells(self, values: Floats) -> Ints:
        points = np.where(np.isnan(values), self.mean, values) @ self.weights
        return _on_grid(points - self.corner, self.shape)[None]


@stored("Projections", "filling basis planes corners shape")
@dataclass(frozen=True, eq=False)
class Projections:
    """Several grids. The first is the plane that best separates all the classes."""

    filling: Filling
    basis: Floats  # features x kept axes
    planes: Floats  # grids x kept axes x 2, in cells
    corners: Floats  # grids x 1 x 2
    shape: tuple[int, int]

    def cells(self, values: Floats) -> Ints:
        """Grids x rows x 2."""
        return _on_grid(self.filling.complete(values) @ self.basis @ self.planes - self.corners, self.shape)


def _on_grid(points: Floats, shape: tuple[int, int]) -> Ints:
    """A point off the grid goes to the nearest cell on its edge."""
    return np.rint(np.clip(np.nan_to_num(points), 0, np.array(shape) - 1)).astype(np.int64)


def _compute_pooled_range(points: Floats, tail_fraction: float) -> Floats:
    """Return 2 x axes: the pooled quantiles at `tail_fraction` from each end. An exact extreme is one row's value."""
    levels = tail_fraction, 1 - tail_fraction
    return np.array([[compute_pooled_quantile(axis, level) for axis in points.T] for level in levels])


def fit_averages(values: Floats, weights: Floats) -> Averages:
    """The grid reaches from zero to beyond all but outlying rows."""
    mean = np.nansum(values, axis=0) / np.maximum(1, (~np.isnan(values)).sum(axis=0))
    points = np.where(np.isnan(values), mean, values) @ weights
    low, high = _compute_pooled_range(points, 0)
    # The pooled range is narrower than that of the rows. The padding never takes a grid over the limit.
    spare_cells = MOST_SIDE - (high - np.minimum(low, 0)) - 2 * _MARGIN - 3
    padding = np.minimum(points.std(axis=0), np.maximum(spare_cells, 0) / 2)
    corner = np.where(low < _MARGIN, np.floor(low - padding) - _MARGIN, 0)
    width, height = np.ceil(high + padding) - corner + _MARGIN + 1
    if not max(width, height) <= MOST_SIDE:
        raise SufficeError(
            f"This mapping needs a grid of {width:,.0f} x {height:,.0f} cells; the limit is {MOST_SIDE:,} a side. "
            "Lower scale, or leave mapping out so that one is learned."
        )
    return Averages(weights, mean, corner, (int(width), int(height)))


def fit_projections(values: Floats, truth: Ints, levels: Ints, side: int, several: bool) -> tuple[Projections, Flags]:
    """Also return which classes each grid holds. With `several`, each pair of classes gets a grid of its own."""
    filling = fit_filling(values, truth, levels)
    classes = truth.max() + 1
    rows = filling.complete(values)
    if rows.shape[1] > _MOST_WIDTH:
        basis = principal_axes(rows, _MOST_WIDTH)[1]
        basis = basis @ _discriminant_axes(rows @ basis, truth, _KEPT_AXES)
    else:
        basis = _discriminant_axes(rows, truth, _KEPT_AXES)
    rows = rows @ basis
    axes = np.eye(basis.shape[1])
    planes = [_turned(rows, truth, axes[:, :2])]
    members = [np.ones(classes, bool)]
    if several and classes > _MOST_PAIRED:
        planes += [axes[:, pair] for pair in combinations(range(min(_PLANE_AXES, len(axes))), 2)][1:]
        members *= len(planes)
    elif several and classes > 2:
        for pair in combinations(range(classes), 2):
            members.append(np.isin(np.arange(classes), pair))
            own = members[-1][truth]
            planes.append(_discriminant_axes(rows[own], (truth[own] == pair[1]).astype(np.int64), 2))
    framed = [_framed(rows[held[truth]], plane, side) for plane, held in zip(planes, members, strict=True)]
    scaled, corners = map(np.array, zip(*framed, strict=True))
    return Projections(filling, basis, scaled, corners[:, None], (side, side)), np.array(members)


def _turned(rows: Floats, truth: Ints, plane: Floats) -> Floats:
    """The plane, turned so that the two nearest classes lie side by side.

    Regions grow as squares. Only those that start level with each other meet midway, at right angles.
    """
    centres = np.array([rows[truth == label].mean(axis=0) for label in range(truth.max() + 1)]) @ plane
    first, second = np.triu_indices(len(centres), 1)
    gaps = centres[second] - centres[first]
    x, y = gaps[np.square(gaps).sum(axis=1).argmin()]
    angle = np.arctan2(y, x) if truth.max() > 1 else 0.0  # two classes lie along Fisher's direction already
    return plane @ np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def _framed(rows: Floats, plane: Floats, side: int) -> tuple[Floats, Floats]:
    """The plane in cells, and the grid's corner. Both axes share a scale, so that distances keep their meaning."""
    points = rows @ plane
    # Pooling moves a quantile inwards if fewer than half of its window's rows lie beyond it.
    padding = max(0, 0.5 - _OUTLYING * len(rows) / MIN_CELL_ROWS) * points.std(axis=0)
    low, high = _compute_pooled_range(points, _OUTLYING) + np.array([-padding, padding])
    scale = (side - 1 - 2 * _MARGIN) / max((high - low).max(), 1e-9)
    return plane * scale, (low + high) / 2 * scale - (side - 1) / 2


def _discriminant_axes(rows: Floats, truth: Ints, count: int) -> Floats:
    """Fisher's directions; when those run out, the directions in which the classes' spreads differ most.

    Within a class, the rows have about unit spread along each. There are at least two, if need be of zeros.
    """
    size = np.bincount(truth)
    width = rows.shape[1]
    means = np.array([rows[truth == label].mean(axis=0) for label in range(size.size)])
    residuals = rows - means[truth]
    within = residuals.T @ residuals / len(rows)
    shrinkage = 0.5 * width / (width + len(rows))
    floor = 1e-3 * rows.var(axis=0) + 1e-9
    variance, turn = np.linalg.eigh((1 - shrinkage) * within + np.diag(shrinkage * np.diag(within) + floor))
    whiten = turn / np.sqrt(variance)
    centres = (means - rows.mean(axis=0)) @ whiten * np.sqrt(size)[:, None]
    fisher, rest = np.split(whiten @ np.linalg.svd(centres)[2].T, [size.size - 1], axis=1)
    if rest.size and fisher.shape[1] < count:
        left = residuals @ rest
        pooled = left.T @ left / len(rows)
        excess = (left[truth == label].T @ left[truth == label] / own - pooled for label, own in enumerate(size))
        contrast = np.sum([own * each @ each for own, each in zip(size, excess, strict=True)], axis=0)
        rest = rest @ np.linalg.eigh(contrast)[1][:, ::-1]
    axes = np.hstack([fisher, rest, np.zeros((width, max(0, 2 - width)))])[:, :count]
    # An axis's sign is an accident of rounding. Fixing it by the rows keeps the grid the same in any units.
    return axes * np.where((((rows - rows.mean(axis=0)) @ axes) ** 3).sum(axis=0) < 0, -1, 1)
