"""Fits the distilled evidence to a teacher's scores, which have far less noise than the labels."""

from typing import NamedTuple

import numpy as np
from numpy import float32
from scipy.special import expit

from suffice.arrays import Floats, Ints
from suffice.engine.evidence.distilled import MOST_KNOTS, Distilled, Weights
from suffice.engine.evidence.quantiles import pool_order_statistics
from suffice.engine.evidence.scaling import Scaling
from suffice.runtime.simd import padded
from suffice.training.evidence.distilled_kernels import Examples, Scratch, Walks, train
from suffice.training.screening import FitInput
from suffice.training.teacher.blend import Lesson, teach

_TEACHER_FEATURES = 256
_SAMPLE_ROWS = 4000
_GAIN_UNITS = 16
_BATCH = 32
_ROUNDS = 5000
_RATE = 0.01
MOST_STEPS = 64


class StudentSettings(NamedTuple):
    units: int  # that correct the risk
    shares: tuple[float, ...]  # the quantiles at which the knots lie
    few_values: int  # a feature with no more has a knot at each
    explore: float
    withhold: float


COARSE = StudentSettings(64, (0.005, 0.04, 0.13, 0.3, 0.5, 0.7, 0.87, 0.96, 0.995), 12, 0.2, 0.4)
# For a score with no noise, every detail of which counts.
FINE = StudentSettings(
    128, (0.005, 0.03, *np.linspace(0.08, 0.92, MOST_KNOTS - 4), 0.97, 0.995), MOST_KNOTS, 0.08, 0.15
)


def fit_distilled(given: FitInput, pool: Ints, rng: np.random.Generator) -> Distilled:
    lesson = taught(given, pool, rng, given.screening.labels)
    risk = expit(lesson.score)
    # Classes that many rows part sharply have more detail to learn.
    is_sharp = np.mean(risk * (1 - risk)) < 0.3 * risk.mean() * (1 - risk.mean())
    effort = given.effort * (2 if is_sharp and given.screening.labels.size >= 2000 else 1)
    return distil(lesson, given.screening.scaling.take(pool), given.price[pool], effort, COARSE, rng)


def taught(given: FitInput, pool: Ints, rng: np.random.Generator, target: Floats) -> Lesson:
    """Over the `pool`, from a teacher that reads more."""
    screening = given.screening
    others = screening.by_separation[~np.isin(screening.by_separation, pool)]
    read = np.append(pool, others)[:_TEACHER_FEATURES]
    group = np.arange(screening.labels.size) if given.group is None else given.group
    categorical = screening.scaling.first_score[read] >= 0
    # Training would magnify the last digits, which a change of units disturbs.
    scaled = np.where(categorical, screening.scaled[:, read], np.round(screening.scaled[:, read] * 1024) / 1024)
    lesson = teach(scaled, screening.labels, target, group, categorical, given.effort, rng)
    return lesson._replace(scaled=lesson.scaled[:, : pool.size])


def distil(
    lesson: Lesson, scaling: Scaling, price: Floats, effort: float, settings: StudentSettings, rng: np.random.Generator
) -> Distilled:
    knots = [
        _knots(column[:_SAMPLE_ROWS], settings) if is_category else _pool_knots(column, lesson.real_row_count, settings)
        for column, is_category in zip(lesson.scaled.T, scaling.first_score >= 0, strict=True)
    ]
    first_knot = np.cumsum([0, *map(len, knots)])
    knot, share = _places(lesson.scaled, knots, first_knot)
    risk = expit(lesson.score)
    # Rows whose risk is next to 0 or 1 teach little, so they are drawn less often and weighted more.
    interest = (risk * (1 - risk) + 0.1 * np.mean(risk * (1 - risk))) ** 0.5
    transform = _transforms(lesson, knot, share, first_knot)
    padded_knots = np.array([np.pad(own, (0, MOST_KNOTS - own.size), constant_values=np.inf) for own in knots], float32)
    shapes = _shapes(first_knot[-1], price.size, settings.units)
    values = np.zeros(sum(int(np.prod(shape)) for shape in shapes), float32)
    weights = _views(values, shapes)
    _initialise(weights, transform, rng)
    gaussian = _gaussian(lesson, knot, share, transform)
    student = Distilled(scaling, padded_knots, first_knot, transform, *gaussian, weights, positive=1)
    thrift = price.mean() / (price + 1e-3 * price.mean()) if price.any() else np.ones(price.size)
    weight = np.average(interest, weights=lesson.weight) / interest
    examples = Examples(
        knot, share, *(own.astype(float32) for own in (expit(lesson.sharpness * lesson.score), weight, thrift))
    )
    walks = _walks(lesson.weight * interest, price.size, effort, lesson.decay, settings, rng)
    train(student, student.workspace(), examples, walks, _scratch(values, shapes, price.size))
    return student._replace(weights=Weights(*(own.copy() for own in weights)))


def _knots(column: Floats, settings: StudentSettings) -> Floats:
    """Every value if there are few, and else quantiles. A value that many rows share counts for less than its rows."""
    values, count = np.unique(column[~np.isnan(column)], return_counts=True)
    if values.size < 2:
        return values.sum() + np.array([0, 1], float32)
    if values.size <= settings.few_values:
        return values
    mass = np.cumsum(np.minimum(count, np.sum(count, where=count < count.max()) / 4 + 1))
    places = np.unique(np.searchsorted(mass, mass[-1] * np.array(settings.shares)))
    return values[places if places.size > 1 else [0, -1]]


def _pool_knots(column: Floats, real_row_count: int | None, settings: StudentSettings) -> Floats:
    """Return a numeric feature's knots, each moved to a pooled value of the real rows, which synthetic ones copy."""
    real_values = np.sort(column[:real_row_count][~np.isnan(column[:real_row_count])])
    if real_values.size:
        ranks = np.searchsorted(real_values, _knots(column[:_SAMPLE_ROWS], settings)).clip(max=real_values.size - 1)
        knots = np.unique(pool_order_statistics(real_values, ranks).astype(float32))
        if knots.size > 1:
            return knots
    return np.array([-1, 1], float32)  # the values are standardised


def _places(scaled: Floats, knots: list[Floats], first_knot: Ints) -> tuple[Ints, Floats]:
    """For each cell, the knot under it or -1, and its share of the way to the next."""
    knot = np.empty(scaled.shape[::-1], np.int16)
    share = np.empty(knot.shape, float32)
    for feature, (column, own) in enumerate(zip(scaled.T, knots, strict=True)):
        place = np.interp(np.nan_to_num(column), own, np.arange(own.size))
        below = np.minimum(place.astype(np.int64), own.size - 2)
        knot[feature] = np.where(np.isnan(column), -1, first_knot[feature] + below)
        share[feature] = place - below
    return knot.T.copy(), share.T.copy()


def _transformed(transform: Floats, knot: Ints, share: Floats) -> Floats:
    low = transform[knot]
    return np.where(knot < 0, float32(0), low + share * (transform[knot + 1] - low))


def _transforms(lesson: Lesson, knot: Ints, share: Floats, first_knot: Ints) -> Floats:
    """At each knot, the feature's part in an additive model of the score, standardised.

    Some of the feature's effect by itself is added, for it may be bought in place of those that have a part.
    """
    rows = np.arange(0, len(knot), 1 + len(knot) // _SAMPLE_ROWS)
    knot, share, weight = knot[rows], share[rows], (lesson.weight[rows] / lesson.weight[rows].sum()).astype(float32)
    design = np.zeros((rows.size, first_knot[-1] + 2), float32)  # gaps land in the last two
    place = np.where(knot < 0, first_knot[-1], knot)
    np.put_along_axis(design, place, 1 - share, axis=1)
    np.put_along_axis(design, place + 1, share, axis=1)
    design = design[:, :-2]
    feature = np.repeat(np.arange(knot.shape[1]), np.diff(first_knot))
    present = knot >= 0
    mass = weight @ design
    design -= present[:, feature] * (mass / (weight @ present + 1e-30)[feature])
    design *= np.sqrt(weight)[:, None]
    gram = (design.T @ design).astype(float)
    pull = ((lesson.score[rows] - weight @ lesson.score[rows]) * np.sqrt(weight)).astype(float32) @ design
    same = feature[:, None] == feature
    steps = np.diff(np.eye(feature.size), axis=0)[np.diff(feature) == 0]
    restraint = 1e-3 * steps.T @ steps + 1e-5 * np.eye(feature.size)
    within = gram * same
    joint, alone = (np.linalg.solve(own + restraint, pull) for own in (gram, within))
    agree = np.sign(np.bincount(feature, joint * (within @ alone)))[feature]
    transform = joint + 0.6 * np.where(agree < 0, -1, 1) * alone
    transform -= (np.bincount(feature, mass * transform) / (np.bincount(feature, mass) + 1e-30))[feature]
    variance = np.bincount(feature, transform * (within @ transform)) / (weight @ present + 1e-30)
    return np.clip(transform / np.sqrt(variance + 1e-12)[feature], -12, 12).astype(float32)


def _gaussian(lesson: Lesson, knot: Ints, share: Floats, transform: Floats) -> tuple[Floats, Floats, Floats]:
    """The transforms' covariance, their covariances with the score, and its own mean and variance."""
    features = knot.shape[1]
    weight = (lesson.weight / lesson.weight.sum()).astype(float32)
    mean = weight @ lesson.score
    table = np.column_stack([_transformed(transform, knot, share), (lesson.score - mean).astype(float32)])
    table *= np.sqrt(weight)[:, None]
    # A gap counts as 0, so each column is scaled up by what it lacks. That keeps the matrix positive.
    lacking = np.append(1 / np.sqrt(weight @ (knot >= 0) + 1e-6), 1)
    joint = (table.T @ table) * np.outer(lacking, lacking)
    scale = np.append(1 / np.sqrt(np.maximum(joint.diagonal()[:-1] * 1.02, 1)), 1)
    joint *= np.outer(scale, scale)
    covariance = np.zeros((features + 1, padded(features)), float32)
    covariance[:, :features] = joint[:, :-1]
    np.fill_diagonal(covariance[:-1], 1)
    return covariance[:-1].copy(), covariance[-1].copy(), np.array([mean, joint[-1, -1] + 1e-6], float32)


def _shapes(knots: int, features: int, risk_units: int) -> list[tuple[int, ...]]:
    units = risk_units + _GAIN_UNITS
    return [(knots, units), (units,), (units,), (risk_units,), (_GAIN_UNITS + 1, padded(features))]


def _views(values: Floats, shapes: list[tuple[int, ...]]) -> Weights:
    pieces = np.split(values, np.cumsum([np.prod(shape) for shape in shapes])[:-1])
    return Weights(*(piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)))


def _initialise(weights: Weights, transform: Floats, rng: np.random.Generator) -> None:
    """The Gaussian's answers stand until the network has learned better."""
    weights.table[:] = rng.normal(0, 0.1, weights.table.shape)
    weights.start[:] = 0.1
    weights.from_mean[:] = rng.normal(0, 0.3, weights.start.size)
    weights.to_odds[:] = np.resize([0.02, -0.02], weights.to_odds.size)


def _walks(
    chance: Floats, features: int, effort: float, decay: float, settings: StudentSettings, rng: np.random.Generator
) -> Walks:
    rounds = int(effort * _ROUNDS)
    shape = rounds, _BATCH
    # Most cases stop early, so most walks do.
    steps = np.geomspace(8, 64, 64).astype(np.int64).clip(max=min(features, MOST_STEPS))[rng.integers(64, size=shape)]
    evenly = (np.arange(steps.size) + 0.5) / steps.size
    rows = rng.permutation(np.searchsorted(np.cumsum(chance) / chance.sum(), evenly)).reshape(shape)
    done = np.arange(rounds) / rounds
    rate = _RATE * np.minimum(done * 20 + 0.1, 1 - done)
    return Walks(
        rows,
        steps,
        rng.integers(1, 2**31 - 1, shape),
        rate,
        settings.explore,
        settings.withhold,
        taught=12,
        decay=decay,
    )


def _scratch(values: Floats, shapes: list[tuple[int, ...]], features: int) -> Scratch:
    slope = np.zeros_like(values)
    slopes = _views(slope, shapes)
    is_open, seen, error = np.zeros((3, padded(features)), float32)
    return Scratch(
        values,
        slope,
        np.zeros((2, values.size), float32),
        slopes,
        np.empty(2),
        np.empty(features, float32),
        is_open,
        seen,
        np.zeros((slopes.to_odds.size, padded(features)), float32),
        error,
        np.empty(MOST_STEPS, np.int64),
        np.zeros((MOST_STEPS + 1, slopes.start.size), float32),
    )
