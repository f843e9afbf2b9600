"""Trains the network on its own walks through the training rows, with some steps taken at random."""

from typing import NamedTuple

import numpy as np
from numpy import float32

from suffice.arrays import Floats, Ints
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.engine.evidence.network import Network
from suffice.engine.evidence.quantiles import compute_coarse_midpoints
from suffice.engine.order.loss_weights import LossWeights
from suffice.runtime.simd import WIDTH, padded
from suffice.training.evidence.adam import adam_step
from suffice.training.evidence.network_kernels import Batch, Scratch, back_propagate, walk_batch
from suffice.training.screening import FitInput, Screening

_GAIN_UNITS = 32
_CUTS = 5  # more edges, where the trees cut
_BATCH = 32
_LEAST_ROUNDS = 400
_STEPS = 24
_EXPLORE = 0.1
_TAUGHT = 16  # rows of a batch that teach the gain heads
_MOST_CATEGORY_BINS = 32


class NetworkSettings(NamedTuple):
    units: int  # that give the class
    bins: int  # by quantile
    epochs: int
    most_rounds: int  # with walks of full length; shorter walks get more
    rate: float
    decay: float
    withhold: float  # the most features, as a share


SMALL = NetworkSettings(32, 8, 45, 4000, 5e-3, 0.15, 0.5)
# For many rows with little noise, where the class turns on several features at once.
LARGE = NetworkSettings(192, 16, 100, 4000, 1.2e-2, 0.01, 0.2)


class _Weights:
    """An array under training."""

    def __init__(self, values: Floats, pace: float, decay: float) -> None:
        self.values = values.astype(float32)
        self.pace = pace
        self.decay = decay
        self.moments = np.zeros((2, values.size), float32)

    def learn(self, slope: Floats, rate: float, warm: float) -> None:
        rate *= self.pace
        adam_step(self.values.ravel(), slope.ravel(), self.moments, float32(rate * warm), float32(rate * self.decay))


def fit_network(given: FitInput, pool: Ints, rng: np.random.Generator, settings: NetworkSettings) -> Network:
    screening = given.screening
    edges, places, basis = _bin(screening, pool, settings.bins)
    rows, features = places.shape
    classes = screening.classes
    units = settings.units + _GAIN_UNITS
    count = np.bincount(screening.labels)
    steps = min(features, _STEPS) + 1
    rounds = int(
        max(_LEAST_ROUNDS, given.effort * min(settings.epochs * rows / _BATCH, settings.most_rounds * _STEPS / steps))
    )
    shapes = _Weights(rng.normal(0, 0.05, (features, basis.shape[2], units)), 1, settings.decay)
    start = _Weights(np.full(units, 0.1), 1, 0)
    to_class = _Weights(rng.normal(0, 0.2 / np.sqrt(settings.units), (classes, settings.units)), 1, settings.decay)
    class_bias = _Weights(np.log(count / rows), 1, 0)
    to_gain = _Weights(
        rng.normal(0, 0.03 / np.sqrt(_GAIN_UNITS), (_GAIN_UNITS, 2 * padded(features))), 0.5, settings.decay
    )
    gain_bias = _Weights(np.zeros(2 * padded(features)), 0.5, 0)
    learners = shapes, start, to_class, class_bias, to_gain, gain_bias
    network = Network(
        screening.scaling.take(pool), edges, basis @ shapes.values, *(part.values for part in learners[1:])
    )
    work = network.workspace()
    scratch = _scratch(given.price[pool], given.loss_weights, classes, settings.units)
    # Rare classes are drawn more often and weighted less, which steadies what is learned about them.
    chance = count[screening.labels] ** -0.5
    drawn = rng.choice(rows, (rounds, _BATCH), p=chance / chance.sum())
    weight = (chance.mean() / chance).astype(float32)
    taught = max(4, min(_TAUGHT, 4 * _TAUGHT // classes))
    for done, picked in enumerate(drawn):
        # Withholding features from a walk teaches the network their substitutes, and checks learning by heart.
        withheld = rng.random((_BATCH, features)) < settings.withhold * rng.random((_BATCH, 1))
        shown = np.where(withheld, -1, places[picked])
        batch = _batch(shown, screening.labels[picked], weight[picked], steps, network, done < rounds / 10, rng)
        walk_batch(network, work, batch, scratch, taught)
        rate = settings.rate * min(1, 2 * (1 - done / rounds))
        warm = np.sqrt(1 - 0.99 ** (done + 1))
        for part, slope in zip(learners, _slopes(network, batch, basis, taught), strict=True):
            part.learn(slope, rate, warm)
        np.matmul(basis, shapes.values, out=network.table)
    return network


def _slopes(network: Network, batch: Batch, basis: Floats, taught: int) -> tuple[Floats, ...]:
    """The gradient of the summed losses, for each learner in turn."""
    split = network.to_class.shape[1]
    states = batch.taken.size
    hidden = batch.hidden.reshape(states, -1)
    class_error = batch.class_error.reshape(states, -1) / float32(states)
    gain_error = batch.gain_error[:taught].reshape(-1, network.gain_bias.size) / float32(states / 10)
    gradient = np.zeros_like(hidden)
    gradient[:, :split] = class_error @ network.to_class
    gradient[: len(gain_error), split:] = gain_error @ network.to_gain.T
    to_table, to_start = np.zeros_like(network.table), np.zeros_like(network.start)
    back_propagate(batch, gradient.reshape(batch.hidden.shape), to_table, to_start, np.empty_like(to_start))
    return (
        basis.transpose(0, 2, 1) @ to_table,
        to_start,
        class_error.T @ hidden[:, :split],
        class_error.sum(axis=0),
        hidden[: len(gain_error), split:].T @ gain_error,
        gain_error.sum(axis=0),
    )


def _batch(
    places: Ints, label: Ints, weight: Floats, steps: int, network: Network, blind: bool, rng: np.random.Generator
) -> Batch:
    rows = len(label)
    forced = np.where(rng.random((rows, steps)) < (1 if blind else _EXPLORE), rng.random((rows, steps)), -1)
    widths = network.start.size, network.class_bias.size, network.gain_bias.size
    blanks = (np.zeros((rows, steps, width), float32) for width in widths)
    return Batch(places, label, weight, forced, np.full((rows, steps), -1), *blanks)


def _scratch(price: Floats, loss_weights: LossWeights, classes: int, units: int) -> Scratch:
    features = price.size
    return Scratch(
        price + 1e-3 * price.mean() + 1e-300,
        loss_weights.weight,
        loss_weights.likeness,
        np.empty(classes),
        np.empty(classes),
        np.empty(features, float32),
        np.zeros(padded(features), float32),
        np.zeros((units, padded(features)), float32),
        np.empty((classes, WIDTH), float32),
        np.empty((units, WIDTH), float32),
    )


def _bin(screening: Screening, pool: Ints, quantiles: int) -> tuple[Floats, Ints, Floats]:
    """Each feature's edges, each cell's bin, and the shapes from which a feature's rows of the table are built."""
    categorical = screening.scaling.first_score[pool] >= 0
    cuts = [
        _edges(
            screening.scaled[:, feature],
            screening.trees()[1][feature],
            _MOST_CATEGORY_BINS if is_category else quantiles,
        )
        for feature, is_category in zip(pool, categorical, strict=True)
    ]
    bins = max(2, max(map(len, cuts)) + 1)
    edges = np.full((pool.size, bins - 1), np.inf, float32)
    basis = np.zeros((pool.size, bins, bins + 2), float32)
    places = np.empty((screening.labels.size, pool.size), np.int8)
    for index, (feature, own) in enumerate(zip(pool, cuts, strict=True)):
        column = screening.scaled[:, feature]
        used = len(own) + 1
        edges[index, : len(own)] = own
        places[:, index] = np.where(np.isnan(column), -1, np.searchsorted(own, column))
        share = np.bincount(places[:, index] + 1, minlength=used + 1)[1:] + 1e-9
        # Steps, and their sum, let neighbouring bins share what they learn. Categories have no neighbours.
        steps = np.tri(used, k=-1, dtype=float32)
        steps -= share @ steps / share.sum()
        own_shapes = 0.5 * (np.eye(used) - share / share.sum()) if categorical[index] else 0.3 * steps
        basis[index, :used, : used + 2] = np.column_stack(
            [np.full(used, 0.5), steps.sum(axis=1) / np.sqrt(used), own_shapes]
        )
    return edges, places, basis


def _edges(column: Floats, cuts: Floats, bins: int) -> Floats:
    """Where the trees cut most, and quantiles between. A value that many rows share counts for less than its rows."""
    values, count = np.unique(column[~np.isnan(column)], return_counts=True)
    if values.size <= bins:
        return _select_edges(values, count, np.arange(values.size - 1))
    mass = np.cumsum(np.minimum(count, np.sum(count, where=count < count.max()) / (bins - 1) * 2))
    quantiles = np.searchsorted(mass, mass[-1] * np.arange(1, bins) / bins)
    if not mass[-1]:  # no ties: the cuts serve, with the lowest edge that leaves enough rows below it
        quantiles = np.array([MIN_CELL_ROWS - 1])
    chosen = np.concatenate([np.searchsorted(values, cuts[:_CUTS].astype(float32), side="right") - 1, quantiles])
    return _select_edges(values, count, np.clip(chosen, 0, values.size - 2))


def _select_edges(values: Floats, count: Ints, candidates: Ints) -> Floats:
    """Return an edge above each of `values[candidates]`, in order of priority, that leaves no bin too few rows."""
    cumulative_count = np.cumsum(count)
    boundaries = [0, count.sum()]
    selected = []
    for index in candidates:
        if np.abs(cumulative_count[index] - boundaries).min() >= MIN_CELL_ROWS:
            boundaries.append(cumulative_count[index])
            selected.append(index)
    indices = np.sort(np.array(selected, np.int64))
    return compute_coarse_midpoints(values[indices], values[indices + 1]).astype(float32)
