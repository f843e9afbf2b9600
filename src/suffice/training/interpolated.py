"""Finds rows interpolated between two others of their class, as by SMOTE. They chain the class across any split."""

import numpy as np

from suffice.arrays import Flags, Floats, Ints
from suffice.errors import note

_LEAST_COLUMNS = 4  # in fewer, three rows too often lie on a line by chance
_MOST_COLUMNS = 32
_MOST_ROWS = 30_000  # of a class; the search takes time by their square
_PROBED, _NEIGHBOURS = 100, 6
_LEAST_MOVE = 0.005  # in a column, as a share of the whole step


def without_interpolation(values: Floats, truth: Ints, max_rounding: float = 0.5) -> Floats:
    """With each such row replaced by a copy of a real one, taken in turn. That keeps the classes' shares."""
    head = values[:: 1 + len(values) // 1000, : 8 * _MOST_COLUMNS]
    smooth = np.flatnonzero([np.unique(own).size > 12 and not np.isnan(own).any() for own in head.T])[:_MOST_COLUMNS]
    if smooth.size < _LEAST_COLUMNS:
        return values
    step = np.array([np.diff(np.unique(column)).min() for column in head.T[smooth]])
    scale = np.maximum(np.ptp(head[:, smooth], axis=0), 200 * step)  # so that no column's rounding hides the others
    centre, tolerance = np.median(head[:, smooth], axis=0), max_rounding * float(np.linalg.norm(step / scale))
    members = [np.flatnonzero(truth == label)[:_MOST_ROWS] for label in range(truth.max() + 1)]
    points = [np.nan_to_num((values[np.ix_(rows, smooth)] - centre) / scale) for rows in members]
    shares, chance = np.array([_probe_class(class_points, tolerance) for class_points in points]).T
    # One class is always left as it was. If none is free of them, the columns themselves lie along lines.
    if not (is_oversampled := shares >= 0.1 + 3 * chance).any() or (shares - 3 * chance).min() > 0.03:
        return without_interpolation(values, truth, 0) if max_rounding else values  # exact lines are rarer by chance
    source = np.arange(len(values))
    for rows, own in ((members[label], points[label]) for label in np.flatnonzero(is_oversampled)):
        made = np.zeros(rows.size, bool)
        for _ in range(3):  # where many lines meet, a row's own shows only once the others are gone
            parts = np.array_split(left := own[~made], 1 + len(left) // 200)
            made[~made] = np.concatenate([_is_between(left, part, tolerance) for part in parts])
        source[rows[made]] = np.resize(rows[~made], made.sum())
    cause = f"{np.sum(source != np.arange(source.size)):,} rows lie on the line between two others, as after SMOTE"
    note(f"{cause}. They count as copies, but the figures may still be too good.", depth=4 - bool(max_rounding))
    return values[source]


def _probe_class(points: Floats, tolerance: float) -> list[float]:
    """Return the fraction of rows between two others, and its chance level: the same after a small random shift."""
    if len(points) <= 2 * _NEIGHBOURS or np.linalg.eigvalsh(np.cov(points.T))[-_LEAST_COLUMNS] < 4 * tolerance**2:
        return [0.0, 0.0]  # in a small or thin class, any row is near a line
    probes = points[:: 1 + len(points) // _PROBED]
    shift = np.subtract(*np.random.default_rng(0).choice(points, (2, len(probes))))
    shift *= (2.5 * tolerance + 0.01) / (np.linalg.norm(shift, axis=1, keepdims=True) + 1e-12)
    return [float(_is_between(points, rows, tolerance).mean()) for rows in (probes, probes + shift)]


def _is_between(points: Floats, probes: Floats, tolerance: float) -> Flags:
    """Whether each probe is within `tolerance`, the rounding error, of a segment from a neighbour to any point."""
    found = np.zeros(len(probes), bool)
    squared = (probes**2).sum(axis=1)[:, None] + (points**2).sum(axis=1) - 2 * probes @ points.T
    squared[squared < 9 * tolerance**2 + 1e-10] = 1e9  # too near to give a direction
    for neighbour in np.argpartition(squared, min(_NEIGHBOURS, len(points) - 1))[:, :_NEIGHBOURS].T:
        away, length = probes - points[neighbour], squared[np.arange(len(probes)), neighbour, None]
        along = (away @ points.T - np.einsum("rf,rf->r", away, probes)[:, None]).clip(0)
        offset = (length * squared - along**2) / (length + squared + 2 * along)  # squared distance from the line
        # Counts that are mostly 0 put many real rows on lines that run through only a few columns.
        oblique = (away**2 > _LEAST_MOVE**2 * length).sum(axis=1) >= _LEAST_COLUMNS
        found |= oblique & (offset < tolerance**2 + 1e-5 * np.minimum(length, squared)).any(axis=1)
    return found
