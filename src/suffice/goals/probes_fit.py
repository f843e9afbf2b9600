"""Counts the statistics of `Probes` on a trial's traces."""

from dataclasses import fields

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.engine.decision_loss import DecisionLoss
from suffice.engine.trace import Trace
from suffice.goals.auc import areas
from suffice.goals.class_weights import MAX_CLASSES_WITH_OWN_STOPS, list_caps, list_class_weights
from suffice.goals.curves import compute_answers, independent_rows, select_thresholds
from suffice.goals.influence import compute_influence
from suffice.goals.metrics import Acquisitions
from suffice.goals.path_model import FRACTION_SCALE
from suffice.goals.probes import TRAINING_STRIDE, ProbeRates, Probes, TrainingRates, build_probe_loss
from suffice.goals.row_outcomes import MARK_COUNT, unpack_marks
from suffice.goals.trial import Trial

_LEVEL_COUNT = 21  # thresholds; one more than a multiple of `TRAINING_STRIDE`, so that the last is kept
_FIXED_THRESHOLDS = 3
_CAP_COUNT = 9
_RANKED_ODDS = 1 / 16, 1 / 4, 1, 4, 16
_MAX_CLASSES_WITH_AUC = 4  # with more, only the first probe has its AUC, which takes long and varies little


def fit_probes(trial: Trial, goal_loss: DecisionLoss, prior: Floats, features: Ints) -> Probes:
    held_out, training = trial.held_out, trial.training
    caps = list_caps(held_out, goal_loss.cap, _CAP_COUNT)
    settings = _list_settings(trial, goal_loss, caps[1:-1])
    counter = None if training is None else _TrainingCounter(training, features, goal_loss.shift)
    thresholds, rates, projected, training_rates = [], [], [], []
    for index, setting in enumerate(settings):
        loss = build_probe_loss(goal_loss, index, *setting)
        stopping = loss.stopping_of(trial.policy.stopping)
        continuations = held_out.continuations(stopping, loss.cap)
        selected = select_thresholds(held_out, continuations, MIN_CELL_ROWS, _LEVEL_COUNT - _FIXED_THRESHOLDS)
        thresholds.append(selected[np.minimum(np.arange(_LEVEL_COUNT), selected.size - 1)])
        stops = held_out.stops(continuations, thresholds[-1])
        rates.append(ProbeRates.from_trace(held_out, loss, stops, index == 0 or prior.size <= _MAX_CLASSES_WITH_AUC))
        if index == 0:
            influence = compute_influence(held_out, stops, prior, features, MIN_CELL_ROWS).astype(np.float16)
        stopped = [(held_out, stops)] * 2
        if training is not None and counter is not None:
            continuations = training.continuations(stopping, loss.cap)
            stopped[1] = training, training.stops(continuations, thresholds[-1])
            training_rates.append(counter.count(continuations, thresholds[-1], stopped[1][1]))
        if trial.policy.converges:
            projected.append(np.stack([_project_rates(trace, stops, loss) for trace, stops in stopped], axis=1))
    dtypes = np.float64, np.float32, np.float32, np.float32, np.float16
    columns = ([getattr(probe, field.name) for probe in rates] for field in fields(ProbeRates))
    class_weights, probe_caps, rankings = (np.array(column, float) for column in zip(*settings, strict=True))
    return Probes(
        goal_loss,
        class_weights,
        probe_caps,
        rankings,
        typical_max_cost=float(caps.max(initial=0)),
        thresholds=np.array(thresholds),
        held_out=ProbeRates(*map(np.array, columns, dtypes, strict=True)),
        influence=influence,
        projected=np.array(projected, np.float32) if projected else None,
        training=None if counter is None else counter.stack(training_rates),
    )


class _TrainingCounter:
    def __init__(self, trace: Trace, features: Ints, shift: Floats) -> None:
        self._trace, self._acquisitions = trace, Acquisitions(trace, features)
        self._row_weight = shift[trace.truth] / shift[trace.truth].mean()
        marks = unpack_marks(trace.marks) if trace.marks.size else np.zeros((trace.worth.size, MARK_COUNT))
        self._state_weights = np.vstack([np.ones(len(marks)), marks.T]) * self._row_weight[trace.row]

    def count(self, continuations: Floats, thresholds: Floats, stops: Ints) -> tuple[Floats, Ints, Ints]:
        """Return one probe's `cost`, `usage` and `values`."""
        spent = self._trace.spent[stops]
        mean = spent @ self._row_weight / self._row_weight.size
        std = np.sqrt((spent - mean[:, None]) ** 2 @ self._row_weight / self._row_weight.size)
        kept_thresholds = thresholds[::TRAINING_STRIDE]
        acquired, *marked = self._acquisitions.sum_weights(continuations, kept_thresholds, self._state_weights)
        scale = FRACTION_SCALE * (np.rint(acquired) >= MIN_CELL_ROWS) / (acquired + 1e-300)
        values = np.rint(np.stack(marked, axis=-1) * scale[..., None]).astype(np.uint8)
        return np.column_stack([mean, std]).astype(np.float32), np.rint(acquired).astype(np.uint16), values

    def stack(self, counted: list[tuple[Floats, Ints, Ints]]) -> TrainingRates:
        row_count = self._row_weight.size
        independence = independent_rows(self._trace.group) / row_count
        return TrainingRates(row_count, independence, *map(np.array, zip(*counted, strict=True)))


def _project_rates(trace: Trace, stops: Ints, loss: DecisionLoss) -> Floats:
    """Return threshold x (each class's recall, AUC), against each path's last probabilities in place of its class."""
    proba, reached, label, _ = compute_answers(trace, loss, stops)
    membership = loss.weigh(trace.answer[trace.first + trace.length - 1])[0] * loss.shift[trace.truth, None]
    recall = [(label == index) @ weights / weights.sum() for index, weights in enumerate(membership.T)]
    return np.nan_to_num(np.column_stack([*recall, areas(proba, reached, membership)]))


def _list_settings(trial: Trial, goal_loss: DecisionLoss, caps: Floats) -> list[tuple[Floats, float, float]]:
    """Return each probe's class weights, cap and ranking weight."""
    class_count = goal_loss.shift.size
    even = np.ones(class_count)
    weightings = list_class_weights(trial.held_out, False) if class_count <= MAX_CLASSES_WITH_OWN_STOPS else [even]
    settings = [(even, goal_loss.cap, goal_loss.ranking), *((weights, goal_loss.cap, 0.0) for weights in weightings)]
    if hasattr(trial.policy.stopping, "ranking"):
        settings += [(np.array([1, odds]), goal_loss.cap, 0.5) for odds in _RANKED_ODDS] + [(even, goal_loss.cap, 1.0)]
    return settings + [(even, cap, 0.5 * (class_count == 2)) for cap in caps]
