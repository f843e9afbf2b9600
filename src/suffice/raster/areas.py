"""The ground that pixels cover, and the estimates of area and accuracy that allow for a map's errors."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from suffice.arrays import Floats, Ints
from suffice.goals.intervals import Interval, grouped_share_interval
from suffice.raster.gdal import rasterio
from suffice.raster.rasters import Grid, matrix

# isort: split
from rasterio.warp import transform

_EQUAL_AREA = "EPSG:6933"
_HECTARE = 1e4
_TRUE_TO = 0.01  # a projection that distorts areas by less is taken at its word


class PixelAreas:
    """In hectares; NaN for a scene with no place on the ground."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self.each: float | None = np.nan  # None if they differ, as in degrees or in Mercator's projection
        if grid.placed and grid.crs and grid.crs.is_geographic:
            self.each = None
        elif grid.placed and grid.crs and grid.crs.is_projected:
            stated = abs(grid.transform.determinant) * grid.crs.linear_units_factor[1] ** 2 / _HECTARE
            true = self._measured(np.array([0, 0.5, 1]) * (grid.height - 1), grid.width / 2)
            self.each = None if np.isfinite(true).all() and np.abs(true / stated - 1).max() > _TRUE_TO else stated

    def of_rows(self, window: Any) -> Floats:
        return np.nan_to_num(
            self._measured(window.row_off + np.arange(window.height), window.col_off + window.width / 2)
        )

    def _measured(self, rows: Floats, column: float) -> Floats:
        corners = [(column + across, row + down, 1) for across, down in ((0, 0), (1, 0), (0, 1)) for row in rows]
        points = (matrix(self._grid.transform) @ np.transpose(corners))[:2]
        if self._grid.crs.is_geographic:  # the same turn for all, so that no pixel lies across the date line
            points[0] -= points[0, 0]
        try:
            with rasterio.Env():
                origin, right, below = np.reshape(transform(self._grid.crs, _EQUAL_AREA, *points), (2, 3, -1)).swapaxes(
                    0, 1
                )
        except rasterio._err.CPLE_BaseError:  # off the globe, or on another one
            return np.full(rows.size, np.nan)
        right, below = right - origin, below - origin
        return np.abs(right[0] * below[1] - right[1] * below[0]) / _HECTARE


class Adjusted(NamedTuple):
    accuracy: Interval
    shares: pd.DataFrame  # of the map, for each true class: value, low and high
    unchecked: float  # the share of the map whose class no labelled pixel was given


def adjusted(truth: Ints, mapped: Ints, group: Ints, shares: Floats) -> Adjusted:
    """The stratified estimators of Olofsson and others (2014), with the map's classes as strata.

    `shares` are those of the map; `mapped` numbers them, and `truth` numbers the same classes alike. The variances
    are summed by group, since a field's pixels err together.
    """
    count = np.bincount(mapped, minlength=shares.size)
    weight = (shares / count.clip(1))[mapped]
    group = np.unique(group, return_inverse=True)[1]
    groups = int(group.max()) + 1
    reach = scipy.special.stdtrit(max(groups - 1, 1), 0.975) * np.sqrt(groups / max(groups - 1, 1))
    found = []
    for label in range(truth.max() + 1):
        own = truth == label
        within = (np.bincount(mapped, own, shares.size) / count.clip(1))[mapped]
        share = float(weight @ own)
        # Labels that show no error at all do not show that there is none.
        half = max(
            reach * np.linalg.norm(np.bincount(group, weight * (own - within))), np.sqrt(share * (1 - share)) / groups
        )
        found.append((share, max(share - half, 0), min(share + half, 1)))
    accuracy = grouped_share_interval(truth == mapped, group, weight=weight)
    return Adjusted(accuracy, pd.DataFrame(found, columns=list(Interval._fields)), float(shares[count == 0].sum()))
