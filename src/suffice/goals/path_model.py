"""A Markov chain over cells of similar held-out states, from which a trace is simulated for any decision loss.

A cell pools the states of at least ten rows after the same count of steps. States are described relative to their
true class, so that classes with few rows can share cells.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from suffice.arrays import Floats, Ints
from suffice.engine.loop import EXHAUSTED
from suffice.engine.trace import Trace
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes, demand, demand_within

MAX_SUCCESSORS = 32
MAX_PROFILE_LENGTH = 4  # competing classes whose probabilities are modelled one by one
MAX_COMPETITOR_RANKS = 6
FRACTION_SCALE = 255  # fractions are stored as uint8
MEAN, LOADING, RESIDUAL_STD = range(3)
FORCED, WORTHLESS = range(2)
PRICE, COMMITMENT = range(2)
_MIN_SIMULATED_ROWS = 4000
_MAX_ROWS = 10**6
_MIN_PROBA = 1e-30
_MAX_LOG_RATIO = 80.0
_AFFINITY_WEIGHT = 10  # in units of 1 / FRACTION_SCALE: it ranks the competitors that never lead in a cell
_PRICE_PRECISION = 1e-5  # single-precision prices must still fit a max_cost that equals their sum


@stored(
    "PathModel",
    "stratum margin_offset initial_proba affinity moments persistence flag_rates competitor_rates amounts "
    "terminal_count first_successor successor_counts feature_node features feature_rates",
    since=3,
)
@dataclass(frozen=True, eq=False)
class PathModel:
    stratum: Ints  # by class: its first cell
    margin_offset: Floats  # by class: its prior log-odds, less their mean in its stratum
    initial_proba: Floats  # channel x class; a final estimator's probabilities are a second channel
    affinity: Floats  # true class x class: the mean probability of each competitor
    # By cell. The variables are the log worth, then each channel's margin and profile.
    moments: Floats  # cell x variable x (MEAN, LOADING on the first channel's margin, RESIDUAL_STD)
    persistence: Ints  # the correlation of the margin with the next one
    flag_rates: Ints  # cell x (FORCED, WORTHLESS)
    competitor_rates: Ints  # cell x rank, by `affinity`, of the leading competitor
    amounts: Floats  # cell x (PRICE of the next step, COMMITMENT that `max_cost` must cover)
    terminal_count: Ints
    first_successor: Ints
    successor_counts: Ints  # cell x offset from `first_successor`; successors are sorted by margin
    feature_node: Ints  # the row of `feature_rates`, which several cells share
    features: Ints
    feature_rates: Ints  # node x `features`

    def simulate_trace(self, class_counts: Ints) -> Trace:
        """Return a trace with a whole multiple of `class_counts` rows. The result is deterministic."""
        rng = np.random.default_rng(0)
        multiple = -(-_MIN_SIMULATED_ROWS // class_counts.sum())
        y_encoded = np.repeat(np.arange(class_counts.size), class_counts * multiple)
        row, step, cell, position = self._simulate_cells(y_encoded, rng)
        length = np.bincount(row)
        is_terminal = step == length[row] - 1
        mean, loading, residual_std = np.moveaxis(self.moments.astype(np.float32)[cell], 2, 0)
        residual = rng.standard_normal((y_encoded.size, mean.shape[1]), np.float32)[row]
        variables = mean + loading * position[:, None] + residual_std * residual
        ranking = self._rank_competitors(y_encoded, row, cell, rng)
        channels = np.split(variables[:, 1:], len(self.initial_proba), axis=1)
        probas = [_decode_proba(channel, y_encoded[row], ranking, self.margin_offset) for channel in channels]
        for proba, initial_proba in zip(probas, self.initial_proba, strict=True):
            proba[step == 0] = initial_proba
        flags = FRACTION_SCALE * rng.random((y_encoded.size, 2))[row] < self.flag_rates[cell]
        worth = np.exp(variables[:, 0].clip(-_MAX_LOG_RATIO, _MAX_LOG_RATIO), dtype=float)
        worth = np.where(flags[:, FORCED], np.nan, np.where(is_terminal | flags[:, WORTHLESS], 0, worth))
        feature_index = self._draw_features(row, step, cell, rng)
        amounts = self.amounts.astype(float)[cell] * ~is_terminal[:, None]
        total = np.cumsum(amounts[:, PRICE]) - amounts[:, PRICE]
        spent = np.maximum(total - total[step == 0][row], 0)
        reach = (spent + amounts[:, COMMITMENT]) * (1 - _PRICE_PRECISION)
        feature = np.where(is_terminal, EXHAUSTED, self.features[feature_index]).astype(np.int32)
        final_proba = probas[1] if probas[1:] else probas[0][:, :0]
        return Trace(length, y_encoded, np.arange(length.size), probas[0], worth, reach, spent, feature, final_proba)

    def _simulate_cells(self, y_encoded: Ints, rng: np.random.Generator) -> tuple[Ints, Ints, Ints, Floats]:
        """Return each state's row, step, cell and standard normal position in that cell, row after row."""
        row = np.arange(y_encoded.size)
        cell = self.stratum[y_encoded]
        position = rng.standard_normal(row.size)
        cumulative_counts = self.successor_counts.cumsum(axis=1, dtype=np.int64)
        terminal_rate = self.terminal_count / (self.terminal_count + cumulative_counts[:, -1])
        layers: list[tuple[Ints, Ints, Ints, Floats]] = []
        while row.size:
            layers.append((row, np.full(row.size, len(layers)), cell, position.astype(np.float32)))
            continues = _compute_quantiles(cell, rng.random(row.size), rng) >= terminal_rate[cell]
            row, cell, position = row[continues], cell[continues], position[continues]
            correlation = self.persistence[cell] / FRACTION_SCALE
            sort_key = correlation * position + np.sqrt(1 - correlation**2) * rng.standard_normal(row.size)
            drawn_count = _compute_quantiles(cell, sort_key, rng) * cumulative_counts[cell, -1]
            cell = self.first_successor[cell] + (drawn_count[:, None] >= cumulative_counts[cell]).sum(axis=1)
            position = scipy.special.ndtri(_compute_quantiles(cell, sort_key, rng).clip(1e-3, 1 - 1e-3))
        row, step, cell, position = map(np.concatenate, zip(*layers, strict=True))
        order = np.argsort(row, stable=True)
        return row[order], step[order], cell[order], position[order]

    def _rank_competitors(self, y_encoded: Ints, row: Ints, cell: Ints, rng: np.random.Generator) -> Ints:
        """Return each state's leading competitors. A row keeps its Gumbel noise, so they seldom change on its path."""
        class_count = len(self.affinity)
        affinity = self.affinity.astype(np.float32)
        rank = np.minimum(rank_by_affinity(affinity), self.competitor_rates.shape[1] - 1)
        np.fill_diagonal(affinity, 0)
        same_rank = np.array(
            [np.bincount(ranks, weights)[ranks] for ranks, weights in zip(rank, affinity, strict=True)]
        )
        noise = (affinity / same_rank)[y_encoded] / rng.standard_exponential((y_encoded.size, class_count))
        rates = self.competitor_rates.astype(np.float32)
        floor = _AFFINITY_WEIGHT * same_rank / affinity.sum(axis=1, keepdims=True)
        ranking = np.empty((row.size, min(class_count - 1, MAX_PROFILE_LENGTH + 1)), np.int64)
        for states in np.array_split(np.arange(row.size), 1 + row.size * class_count // 2**22):
            y_state = y_encoded[row[states]]
            score = (rates[cell[states, None], rank[y_state]] + floor[y_state]) * noise[row[states]]
            for column in range(ranking.shape[1]):
                ranking[states, column] = leader = score.argmax(axis=1)
                score[np.arange(leader.size), leader] = -1
        return ranking

    def _draw_features(self, row: Ints, step: Ints, cell: Ints, rng: np.random.Generator) -> Ints:
        """Return the index of the feature that each state acquires. No row acquires one twice while another is left."""
        feature = np.empty(row.size, np.int64)
        is_open = np.ones((row[-1] + 1, self.features.size), bool)
        for states in np.split(np.argsort(step, stable=True), np.bincount(step).cumsum()[:-1]):
            rates = (self.feature_rates[self.feature_node[cell[states]]] + 1e-3) * (is_open[row[states]] + 1e-9)
            cumulative = rates.cumsum(axis=1)
            feature[states] = (rng.random(states.size)[:, None] * cumulative[:, -1:] > cumulative).sum(axis=1)
            is_open[row[states], feature[states]] = False
        return feature

    def validate(self, sizes: Sizes, class_counts: Ints) -> None:
        """`sizes` has the counts of "classes" and "columns"."""
        variable_count = 1 + len(self.initial_proba) * (1 + get_profile_length(sizes["classes"]))
        sizes.of(
            self,
            stratum="i8 classes",
            margin_offset="f8 classes",
            initial_proba="f4 channels classes",
            affinity="f2 classes classes",
        )
        sizes.of(self, moments=f"f2 cells {variable_count} 3", flag_rates="u1 cells 2", amounts="f4 cells 2")
        sizes.of(self, competitor_rates="u1 cells ranks", terminal_count="u2 cells", first_successor="i8 cells")
        sizes.of(self, successor_counts=f"u2 cells {MAX_SUCCESSORS}", feature_node="i8 cells")
        sizes.of(self, features="i8 features", persistence="u1 cells", feature_rates="u1 nodes features")
        demand(sizes["channels"] in (1, 2) and sizes["ranks"] and sizes["features"], "shape of the path model")
        demand((self.affinity > 0).all() and (self.amounts >= 0).all() and class_counts.sum() < _MAX_ROWS, "path model")
        demand((self.initial_proba >= 0).all() and abs(self.initial_proba.sum(1) - 1).max() <= 0.01, "path model")
        demand_within(self.margin_offset, -_MAX_LOG_RATIO, _MAX_LOG_RATIO, "margin offset")
        demand_within(self.stratum, 0, sizes["cells"], "stratum")
        demand_within(self.feature_node, 0, sizes["nodes"], "feature node")
        demand_within(self.features, 0, sizes["columns"], "feature of the path model")
        cell, offset = np.divmod(np.flatnonzero(self.successor_counts > 0), MAX_SUCCESSORS)
        demand_within(self.first_successor[cell] + offset, cell + 1, sizes["cells"], "successor")  # so paths end
        demand((np.bincount(cell, minlength=sizes["cells"]) + self.terminal_count).all(), "count of a cell")


def get_profile_length(class_count: int) -> int:
    return min(class_count - 2, MAX_PROFILE_LENGTH)


def rank_by_affinity(affinity: Floats) -> Ints:
    """Return true class x class: each competitor's rank, from 0. The true class itself comes last."""
    return np.argsort(np.argsort(np.where(np.eye(len(affinity)), 1, -affinity), stable=True))


def encode_proba(proba: Floats, y_encoded: Ints, margin_offset: Floats) -> tuple[Floats, Ints]:
    """Return each state's margin and profile, and its leading competitor.

    The margin is the log ratio of the true class to the leading competitor. The profile has the log ratio of each
    leading competitor to the mean of those behind it. Both are compressed by asinh, which keeps resolution near 0.
    """
    states = np.arange(y_encoded.size)
    class_count = proba.shape[1]
    competitors = np.maximum(proba, _MIN_PROBA, dtype=float)
    true_proba = competitors[states, y_encoded] / np.exp(margin_offset[y_encoded])
    competitors[states, y_encoded] = 0
    leading_competitor = competitors.argmax(axis=1)
    ratios = [true_proba / competitors[states, leading_competitor]]
    for rank in range(get_profile_length(class_count)):
        leader = competitors.argmax(axis=1)
        leading = competitors[states, leader]
        competitors[states, leader] = 0
        ratios.append(leading * (class_count - 2 - rank) / competitors.sum(axis=1))
    return np.arcsinh(np.log(np.column_stack(ratios)) / 2), leading_competitor


def _decode_proba(variables: Floats, y_encoded: Ints, ranking: Ints, margin_offset: Floats) -> Floats:
    """Invert `encode_proba`."""
    class_count = margin_offset.size
    states = np.arange(y_encoded.size)
    log_ratio = (2 * np.sinh(variables.clip(-10, 10), dtype=float)).clip(-_MAX_LOG_RATIO, _MAX_LOG_RATIO)
    proba = np.ones((states.size, class_count))
    profile_length = variables.shape[1] - 1
    total = np.full(states.size, class_count - 1.0 - profile_length)
    leading = np.ones(states.size)
    for rank in reversed(range(profile_length)):
        leading = np.maximum(np.exp(log_ratio[:, 1 + rank]) * total / (class_count - 2 - rank), leading)
        proba[states, ranking[:, rank]] = leading
        total += leading
    proba[states, y_encoded] = leading * np.exp(log_ratio[:, 0] + margin_offset[y_encoded])
    proba /= proba.sum(axis=1, keepdims=True)
    return proba.astype(np.float32)


def _compute_quantiles(cell: Ints, sort_key: Floats, rng: np.random.Generator) -> Floats:
    """Return uniform numbers that rise with `sort_key` and are stratified within each cell, to lower the variance."""
    order = np.lexsort((sort_key, cell))
    rank = np.empty(cell.size)
    rank[order] = np.arange(cell.size) - np.searchsorted(cell[order], cell[order])
    return (rank + rng.random(cell.size) * (1 - 1e-9)) / np.bincount(cell)[cell]
