"""The loop's outcome for Gaussians in a fixed order, worked out for many rows side by side.

The stopping rule is the loop's own function. A row that is out of the ordinary is marked, and left to the loop.
"""

from typing import NamedTuple

import numpy as np

from suffice.arrays import Flags, Floats, Ints
from suffice.engine.evidence.gaussian import normalise, standard
from suffice.engine.evidence.gaussian_simd import ROWS, find_leads, take_step
from suffice.engine.evidence.scaling import Scaling
from suffice.engine.stopping.boundary import Boundary, continuation_at, continuation_of
from suffice.runtime.compiled import inlined, kernel

AGAIN = -1
_TIE = 1e-9


class Ends(NamedTuple):
    answer: Ints  # the class with the most weighted probability, or AGAIN
    steps: Ints  # negated for a row that ran out of features
    belief: Floats  # with no rows if only the answers are wanted
    measured: Flags


class Blocks(NamedTuple):
    values: Floats  # block x step x row
    score: Floats  # block x class x row
    notes: Floats  # block x (a row's lead or its largest value, its number in the table) x row


@kernel
def run_to_end(
    scaling: Scaling,
    log_prior: Floats,
    weights: Floats,
    lean: Floats,
    blur: Floats,
    values: Floats,
    blocks: Blocks,
    ends: Ends,
) -> None:
    """Take every row to the last step, one block at a time. `blur` is that of `rounding_blur`."""
    rows, steps = values.shape
    width = blocks.values.shape[2]
    seen = blocks.values
    score = blocks.score
    for start in range(0, rows, width):
        for lane in range(min(width, rows - start)):
            reach = 1.0
            for step in range(steps):
                seen[0, step, lane] = own = standard(scaling, step, values[start + lane, step])
                reach = max(reach, abs(own))
            blocks.notes[0, 0, lane] = reach
            ends.answer[start + lane] = 0
            for label in range(log_prior.size):
                score[0, label, lane] = log_prior[label]
        for step in range(steps):
            for label in range(0, log_prior.size, 2):
                take_step(weights, seen, score, 0, step, label)
        for lane in range(min(width, rows - start)):
            distance = max(blur[0] - score[0, _answer(score, 0, lane, lean)[0], lane], 0.0) + blur[1]
            doubt = blur[2] * blocks.notes[0, 0, lane] * np.sqrt(distance) + blur[3] * distance
            _retire(score, 0, lane, lean, doubt, start + lane, -steps, ends)


def rounding_blur(weights: Floats, log_prior: Floats) -> Floats:
    """The parts of a generous estimate of how far single precision can move a log ratio.

    They are the highest possible score, the size of its terms, and the error for each unit of distance and its square.
    """
    log_spread = weights[:, : log_prior.size, 0]
    slip = 4 * np.sqrt(len(weights)) * float(np.finfo(np.float32).eps)
    size = np.linalg.norm(np.abs(weights[:, :, 1:]).sum(axis=2), axis=0).max()
    return np.array(
        [np.max(log_prior - log_spread.sum(axis=0)), 20 + np.abs(log_spread).sum(axis=0).max(), slip * size, slip]
    )


@kernel
def run_to_stop(
    scaling: Scaling,
    log_prior: Floats,
    weights: Floats,
    rule: Boundary,
    threshold: float,
    values: Floats,
    blocks: Blocks,
    ends: Ends,
) -> None:
    """Take every row to its stop. The rows that are still under way are kept packed at the front."""
    rows, steps = values.shape
    classes = log_prior.size
    seen, score, lead = blocks
    under_way = lead[:, 1]
    least = seen[-1, :, 0]  # the last block holds no rows
    for step in range(steps):
        least[step] = _least_lead(rule, threshold, step + 1)
    for start in range(0, rows, (len(seen) - 1) * ROWS):
        active = min((len(seen) - 1) * ROWS, rows - start)
        for place in range(active):
            under_way[place // ROWS, place % ROWS] = start + place
            for label in range(classes):
                score[place // ROWS, label, place % ROWS] = log_prior[label]
        for step in range(steps):
            for block in range((active - 1) // ROWS, -1, -1):
                filled = min(ROWS, active - block * ROWS)
                for lane in range(filled):
                    seen[block, step, lane] = standard(scaling, step, values[np.uint64(under_way[block, lane]), step])
                for label in range(0, classes, 2):
                    take_step(weights, seen, score, block, step, label)
                find_leads(rule.offset, score, lead, block, classes)
                for lane in range(filled - 1, -1, -1):
                    if (
                        lead[block, 0, lane] >= least[step]
                        and continuation_of(rule, score[block, :, lane], True, step + 1) <= threshold
                    ):
                        _retire(score, block, lane, rule.lean, 0.0, int(under_way[block, lane]), step + 1, ends)
                        active -= 1
                        _move(blocks, active, block, lane, step + 1)
        for place in range(active):
            block, lane = place // ROWS, place % ROWS
            _retire(score, block, lane, rule.lean, 0.0, int(under_way[block, lane]), -steps, ends)


@inlined
def _least_lead(rule: Boundary, threshold: float, steps: int) -> float:
    """A lead under which no row stops. It spares most rows the full test."""
    low = 0.0
    high = 64.0
    widest = 0.0
    for stretch in rule.stretch:
        widest = max(widest, stretch)
    for _ in range(12):
        middle = (low + high) / 2
        low, high = (middle, high) if continuation_at(rule, middle, steps) > threshold else (low, middle)
    return low / widest


@inlined
def _answer(score: Floats, block: int, lane: int, lean: Floats) -> tuple[int, float]:
    """The answer, and its lead."""
    answer = 0
    top = -np.inf
    second = -np.inf
    for label in range(lean.size):
        own = score[block, label, lane] + lean[label]
        answer, lower = label if own > top else answer, own if own < top else top
        top, second = own if own > top else top, lower if lower > second else second
    return answer, top - second


@inlined
def _retire(score: Floats, block: int, lane: int, lean: Floats, doubt: float, row: int, steps: int, ends: Ends) -> None:
    """An empty cell has made the scores NaN, so its row has no lead and goes again, as a close call does."""
    answer, lead = _answer(score, block, lane, lean)
    ends.answer[row] = answer if _TIE + doubt < lead < np.inf else AGAIN
    ends.steps[row] = steps
    if len(ends.belief):
        normalise(score[block, :, lane], ends.belief[row])
        for step in range(abs(steps)):
            ends.measured[row, step] = True


@inlined
def _move(blocks: Blocks, source: int, block: int, lane: int, steps: int) -> None:
    seen, score, notes = blocks
    from_block = source // ROWS
    from_lane = source % ROWS
    notes[block, 1, lane] = notes[from_block, 1, from_lane]
    for step in range(steps):
        seen[block, step, lane] = seen[from_block, step, from_lane]
    for label in range(score.shape[1]):
        score[block, label, lane] = score[from_block, label, from_lane]
