"""Many Student-t components per class, conditioned on one feature at a time.

Each new feature adds one row to every component's Cholesky factor, so any set of known features needs no refit.
Components come in blocks, one to a lane and all of one class. A block that has become negligible is dropped.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from suffice.arrays import Floats, Ints
from suffice.engine.evidence.information import Forecast, empty_forecast, expected_information
from suffice.engine.evidence.scaling import Scaling
from suffice.runtime.compiled import inlined, inner, method
from suffice.runtime.simd import (
    WIDE,
    WIDTH,
    aligned,
    at_least,
    at_most,
    largest,
    load,
    padded,
    root,
    store,
    total,
    wide_load,
    zeros,
)
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes, demand
from suffice.runtime.vector_math import quick_exp, quick_log

_LEAST_VARIANCE = 1e-7
_FLATTENING = 0.92
_OUT_OF_QUESTION = 0.01  # a class's share, relative to the geometric mean of the two leaders'
_AMONG_HEAVIEST = 0.5  # a block's weight, relative to the heaviest of its class
_TOGETHER = 4  # blocks that are worked on as one vector, so that no sum waits on itself
_STEPS, _LIVE, _SLOTS = range(3)
_DISTANCE, _LOG_SCALE, _WEIGHT = range(3)


class Workspace(NamedTuple):
    counts: Ints  # of the steps taken, the live blocks, and the slots in use
    known: Ints  # the features seen, in order
    live: Ints
    factor: Floats  # block x packed lower triangle x lane; the diagonal holds reciprocals
    surprise: Floats  # block x step x lane: the whitened residuals
    standing: Floats  # block x (distance, log scale, weight) x lane
    block_weight: Floats
    class_weight: Floats
    heaviest: Floats  # for each class, the weight of its heaviest block
    draws: Ints  # for each class
    # Only a few components forecast the unknown features, and each catches up when it is next drawn.
    # They take slots in turn, which keeps a case's memory small and in the processor's cache.
    drawn: Ints
    slot: Ints  # for each component, or -1
    caught_up: Ints  # for each slot
    loading: Floats  # slot x step x feature
    forecast: Forecast


@stored("Mixture", "scaling mean triangle log_weight label tails draws negligible minor", since=2)
class StudentMixture(NamedTuple):
    scaling: Scaling
    mean: Floats  # feature x component
    triangle: Floats  # packed lower triangle of the covariance x component
    log_weight: Floats  # block x lane
    label: Ints  # for each block; those of a class lie side by side
    tails: float  # degrees of freedom
    draws: int  # how many components make a forecast
    negligible: float  # a block's weight, relative to the heaviest component
    minor: float  # under this, a block stays only if it is among the heaviest of its class
    # Derived by `build`: conditioning runs along the components, where forecasts run along the features.
    rows: Floats  # component x (each row of the covariance, the mean, the variance) x feature

    @classmethod
    def build(cls, scaling: Scaling, mean: Floats, triangle: Floats, **rest: Any) -> StudentMixture:
        features, components = mean.shape
        demand(triangle.shape == (features * (features + 1) // 2, components) and mean.size, "mixture")
        demand(mean.dtype == triangle.dtype == float32, "mixture")
        rows = aligned((components, features + 2, padded(features, WIDE)))
        packed_index = np.empty((features, features), np.int64)
        row, column = np.tril_indices(features)
        packed_index[row, column] = packed_index[column, row] = np.arange(row.size)
        for feature, indices in enumerate(packed_index):  # one at a time, so that each transposition stays in cache
            rows[:, feature, :features] = triangle[indices].T
        rows[:, features, :features] = mean.T
        rows[:, features + 1, :features] = triangle[packed_index.diagonal()].T
        return cls(scaling, mean, triangle, rows=rows, **rest)

    @classmethod
    def of(cls, scaling: Scaling, mean: Floats, covariance: Floats, **rest: Any) -> StudentMixture:
        """From component x feature, and component x feature x feature."""
        row, column = np.tril_indices(mean.shape[1])
        return cls.build(scaling, mean.T.copy(), covariance[:, row, column].T.copy(), **rest)

    @property
    def covariance(self) -> Floats:
        """Component x feature x feature."""
        return self.rows[:, : len(self.mean), : len(self.mean)]

    def with_classes(self, order: Ints) -> StudentMixture:
        return self._replace(label=np.argsort(order)[self.label])

    def workspace(self) -> Workspace:
        features, components = self.mean.shape
        blocks = self.label.size
        classes = self.label.max() + 1
        lanes = self.rows.shape[2]
        return Workspace(
            np.zeros(3, np.int64),
            np.empty(features, np.int64),
            np.empty(blocks, np.int64),
            aligned((blocks, len(self.triangle) + 1, WIDTH)),  # the spare rows keep strides off powers of two
            aligned((blocks, features + 1, WIDTH)),
            aligned((blocks, 3, WIDTH)),
            np.empty(blocks, float32),
            np.empty(classes, float32),
            np.empty(classes, float32),
            np.empty(classes, np.int64),
            np.empty(components + 1, np.int64),
            np.empty(components, np.int32),
            np.empty(components, np.int64),
            aligned((components, features + 1, lanes)),
            empty_forecast(components + 1, classes, lanes),
        )

    @method
    def reset(self, work: Workspace) -> None:
        work.counts[_STEPS] = work.counts[_SLOTS] = 0
        work.counts[_LIVE] = self.label.size
        for block in range(self.label.size):
            work.live[block] = block
            store(work.standing, (block, _DISTANCE, 0), zeros())
            store(work.standing, (block, _LOG_SCALE, 0), load(self.log_weight, (block, 0)))
        for part in range(work.slot.size):
            work.slot[part] = -1

    @method
    def observe(self, work: Workspace, feature: int, value: float) -> None:
        step = work.counts[_STEPS]
        factor = work.factor
        standing = work.standing
        work.known[step] = feature
        work.counts[_STEPS] = step + 1
        seen = self.scaling.scale(feature, value)
        own = _packed(step, 0)
        for first in range(0, work.counts[_LIVE], _TOGETHER):
            blocks = _together(work, first)
            parts = blocks[0] * WIDTH, blocks[1] * WIDTH, blocks[2] * WIDTH, blocks[3] * WIDTH
            variance = load(self.triangle, (_packed(feature, feature), parts))
            residual = seen - load(self.mean, (feature, parts))
            for earlier in range(step):
                theirs = _packed(earlier, 0)
                entry = load(self.triangle, (_packed(feature, work.known[earlier]), parts))
                for before in range(earlier):
                    entry -= load(factor, (blocks, own + before, 0)) * load(factor, (blocks, theirs + before, 0))
                entry *= load(factor, (blocks, theirs + earlier, 0))
                store(factor, (blocks, own + earlier, 0), entry)
                variance -= entry * entry
                residual -= entry * load(work.surprise, (blocks, earlier, 0))
            precision = 1 / root(at_least(variance, _LEAST_VARIANCE))
            residual *= precision
            store(factor, (blocks, own + step, 0), precision)
            store(work.surprise, (blocks, step, 0), residual)
            store(standing, (blocks, _DISTANCE, 0), load(standing, (blocks, _DISTANCE, 0)) + residual * residual)
            store(standing, (blocks, _LOG_SCALE, 0), load(standing, (blocks, _LOG_SCALE, 0)) + quick_log(precision))

    @method
    def believe(self, work: Workspace, belief: Floats) -> None:
        standing = work.standing
        power = (self.tails + work.counts[_STEPS]) / 2
        per_tail = 1 / self.tails
        tops = load(standing, (_together(work, 0), _DISTANCE, 0)) - np.inf
        for first in range(0, work.counts[_LIVE], _TOGETHER):
            blocks = _together(work, first)
            fit = load(standing, (blocks, _LOG_SCALE, 0))
            if work.counts[_STEPS]:
                fit -= power * quick_log(1 + load(standing, (blocks, _DISTANCE, 0)) * per_tail)
            store(standing, (blocks, _WEIGHT, 0), fit)
            tops = at_least(tops, fit)
        top = largest(tops)
        for first in range(0, work.counts[_LIVE], _TOGETHER):
            blocks = _together(work, first)
            store(standing, (blocks, _WEIGHT, 0), quick_exp(load(standing, (blocks, _WEIGHT, 0)) - top))
        _weigh_classes(self, work)
        if work.counts[_STEPS]:
            _drop_blocks(self, work)
        everything = 0.0
        for label in range(belief.size):
            everything += work.class_weight[label]
        for label in range(belief.size):
            belief[label] = work.class_weight[label] / everything

    @method
    def expected_gain(self, work: Workspace, focus: Floats, likeness: Floats, gain: Floats) -> None:
        forecast = work.forecast
        step = work.counts[_STEPS]
        _allot_draws(work, focus, self.draws if step else 8 * work.slot.size)
        drawn = _draw(self, work)
        for index in range(drawn):
            part = work.drawn[index]
            forecast.slot[index] = _catch_up(self, work, part)
            distance = work.standing[part // WIDTH, _DISTANCE, part % WIDTH]
            forecast.widening[index] = (self.tails + distance) / (self.tails + step)
        expected_information(forecast, drawn, likeness, gain)

    def validate(self, sizes: Sizes, levels: Ints) -> None:
        self.scaling.validate(sizes, levels)
        sizes.of(self, label="i8 blocks", log_weight=f"f4 blocks {WIDTH}")
        sizes.of(self, mean=f"f4 features {self.log_weight.size}", triangle=f"f4 cells {self.log_weight.size}")
        runs = self.label[np.flatnonzero(np.diff(self.label, prepend=-1))]
        demand(np.array_equal(np.sort(runs), np.arange(sizes["classes"])), "classes of the mixture")
        demand(0 < self.draws < 2**20 and 0 < self.tails < np.inf and max(self.negligible, self.minor) < 1, "mixture")


@inlined
def _packed(row: int, column: int) -> int:
    """A cell's place in the packed lower triangle."""
    lower = max(row, column)
    return (lower * (lower + 1) >> 1) + min(row, column)


@inlined
def _together(work: Workspace, first: int) -> tuple[int, int, int, int]:
    """Four live blocks. Past the end the last one repeats, which does no harm: its copies all get the same result."""
    live, last = work.live, work.counts[_LIVE] - 1
    return live[first], live[min(first + 1, last)], live[min(first + 2, last)], live[min(first + 3, last)]


@inlined
def _weigh_classes(model: StudentMixture, work: Workspace) -> None:
    for label in range(work.class_weight.size):
        work.class_weight[label] = 0
    last = -1
    so_far = heaviest = float32(0)
    for block in work.live[: work.counts[_LIVE]]:
        label = model.label[block]
        goes_on = float32(label == last)
        work.block_weight[block] = weight = total(load(work.standing, (block, _WEIGHT, 0)))
        work.class_weight[label] = so_far = so_far * goes_on + weight
        work.heaviest[label] = heaviest = at_least(heaviest * goes_on, weight)
        last = label


@inlined
def _drop_blocks(model: StudentMixture, work: Workspace) -> None:
    """An unlikely class keeps its best blocks, so that its probability stays right, and it can still come back."""
    kept = 0
    for block in work.live[: work.counts[_LIVE]]:
        least = at_least(at_most(_AMONG_HEAVIEST * work.heaviest[model.label[block]], model.minor), model.negligible)
        work.live[kept] = block
        kept += work.block_weight[block] > least
    work.counts[_LIVE] = kept


@inner
def _allot_draws(work: Workspace, focus: Floats, draws: int) -> None:
    """Share the draws among the classes still in question. The runner-up always is."""
    share = work.forecast.class_share
    best = 0.0
    second = 0.0
    for label in range(focus.size):
        best, second = max(best, focus[label]), max(second, min(best, focus[label]))
    least = max(min(second, _OUT_OF_QUESTION * np.sqrt(best * second)), 1e-30)
    shares = 0.0
    claims = 0.0
    for label in range(focus.size):
        # Flattening the odds looks a little ahead: it keeps the runners-up in view.
        share[label] = quick_exp(_FLATTENING * quick_log(focus[label])) if focus[label] >= least else 0.0
        shares += share[label]
        claims += np.sqrt(share[label])
    for label in range(focus.size):
        work.draws[label] = max(2, int(draws * np.sqrt(share[label]) / claims + 0.5)) if share[label] else 0
        share[label] /= shares


@inner
def _draw(model: StudentMixture, work: Workspace) -> int:
    """Stand a few components in for the mixture: evenly spaced draws by weight within each class."""
    forecast = work.forecast
    drawn = 0
    label = -1
    spacing = ahead = float32(0)
    for block in work.live[: work.counts[_LIVE]]:
        if model.label[block] != label:
            label = model.label[block]
            spacing = work.class_weight[label] / float32(work.draws[label])
            ahead = spacing * float32(0.5)
        if work.block_weight[block] <= ahead or work.draws[label] == 0:
            ahead -= work.block_weight[block]
            continue
        share = forecast.class_share[label] / work.draws[label]
        # Counted in draws. Every lane is written and only a hit is kept, since a branch here is never foreseen.
        passed = -ahead / spacing
        before = np.floor(passed)
        for lane in range(WIDTH):
            passed += work.standing[block, _WEIGHT, lane] / spacing
            work.drawn[drawn] = block * WIDTH + lane
            forecast.label[drawn] = label
            forecast.share[drawn] = share * (np.floor(passed) - before)
            drawn = drawn + (np.floor(passed) > before)
            before = np.floor(passed)
        ahead = (before + float32(1) - passed) * spacing
    return drawn


@inner
def _catch_up(model: StudentMixture, work: Workspace, part: int) -> int:
    """Bring one component's mean and variance of every feature up to what is known. Return its slot."""
    forecast = work.forecast
    block = part // WIDTH
    lane = part % WIDTH
    steps = work.counts[_STEPS]
    features = len(model.mean)
    is_new = work.slot[part] < 0
    work.slot[part] = slot = work.counts[_SLOTS] if is_new else work.slot[part]
    work.counts[_SLOTS] += is_new
    done = 0 if is_new else work.caught_up[slot]
    for feature in range(0, features, WIDE):
        mean = wide_load(model.rows, (part, features, feature)) if is_new else wide_load(forecast.mean, (slot, feature))
        variance = (
            wide_load(model.rows, (part, features + 1, feature))
            if is_new
            else wide_load(forecast.variance, (slot, feature))
        )
        for step in range(done, steps):
            own = _packed(step, 0)
            loading = wide_load(model.rows, (part, work.known[step], feature))
            for earlier in range(step):
                loading -= work.factor[block, own + earlier, lane] * wide_load(work.loading, (slot, earlier, feature))
            loading *= work.factor[block, own + step, lane]
            store(work.loading, (slot, step, feature), loading)
            mean += work.surprise[block, step, lane] * loading
            variance -= loading * loading
        store(forecast.mean, (slot, feature), mean)
        store(forecast.variance, (slot, feature), at_least(variance, _LEAST_VARIANCE))
    work.caught_up[slot] = steps
    return slot
