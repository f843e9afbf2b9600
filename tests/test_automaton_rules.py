"""The kernels against the rules as the slides state them: applied to every cell of the grid."""

from collections import Counter
from itertools import product

import numpy as np
import pytest

from suffice.models.automaton import rules
from suffice.models.automaton.marks import Marks

NORMALS = [(1, 0), (0, 1), (1, -1), (1, 1)]  # of the four axes


def plain_sweep(counts, destination):
    """Each cell's next count is what it keeps, plus what its two neighbours across the axis send."""
    for dx, dy in NORMALS:

        def heading(x, y, dx=dx, dy=dy):
            distance = (x - destination[0]) * dx + (y - destination[1]) * dy
            return (0, -1, 1)[np.argmin(abs(distance + np.array([0, -1, 1]) * (dx * dx + dy * dy)))]

        framed, counts = np.pad(counts, 1), np.zeros_like(counts)
        for x, y in np.ndindex(counts.shape):
            senders = ((x - move * dx, y - move * dy, move) for move in (-1, 0, 1))
            counts[x, y] = sum(framed[a + 1, b + 1] for a, b, move in senders if heading(a, b) == move)
    return counts


def plain_majority(grid, tie_keys):
    framed, after = np.pad(grid, 1), np.zeros_like(grid)
    for x, y in np.ndindex(grid.shape):
        seen = Counter(int(state) for state in framed[x : x + 3, y : y + 3].ravel() if state)
        claims = {state: (count, int(tie_keys[x, y]) * state % 2**32) for state, count in seen.items()}
        after[x, y] = max(claims, key=claims.get, default=0)
    return after


def counts_of(cells, shape):
    counts = np.zeros(shape, int)
    np.add.at(counts, tuple(cells.T), 1)
    return counts


@pytest.mark.parametrize("seed", range(8))
def test_sweeping_matches_the_plain_rule_and_loses_no_mark(seed):
    rng, shape = np.random.default_rng(seed), (23, 12)
    cells = rng.integers(shape, size=(150, 2))
    destination = [1, 10] if seed == 0 else rng.integers(1, np.subtract(shape, 1))
    history = [counts_of(cells, shape)]
    while not np.array_equal(after := plain_sweep(history[-1], destination), history[-1]):
        history.append(after)
    for steps in range(len(history) + 2):
        swept, taken = rules.sweep(cells, np.array(destination), steps)
        assert taken == min(steps, len(history) - 1)
        assert np.array_equal(counts_of(swept, shape), history[taken])
    assert history[-1][tuple(destination)] == 150


def plain_sweep_apart(grid, destination):
    for (dx, dy), side in product(NORMALS, (1, -1)):
        before, grid = grid, grid.copy()
        for x, y in np.argwhere(before):
            ahead = x + side * dx, y + side * dy
            is_free = not np.pad(before, 1, constant_values=True)[ahead[0] + 1, ahead[1] + 1]
            distance = (x - destination[0]) * dx + (y - destination[1]) * dy
            if abs(distance + side * (dx * dx + dy * dy)) < abs(distance) and is_free:
                grid[x, y], grid[ahead] = False, True
    return grid


@pytest.mark.parametrize("seed", range(6))
def test_marks_that_block_each_other_follow_the_plain_rule_and_never_meet(seed):
    rng, shape = np.random.default_rng(seed), (23, 12)
    cells, truth = rng.integers(shape, size=(120, 2)), np.arange(120) % 2
    destinations = rng.integers(1, np.subtract(shape, 1), (2, 2))
    grids = [counts_of(cells[truth == label], shape) > 0 for label in (0, 1)]
    sizes = [grid.sum() for grid in grids]
    for steps in range(1, 12):
        grids = [plain_sweep_apart(grid, destination) for grid, destination in zip(grids, destinations, strict=True)]
        swept = rules.sweep_apart(cells, truth, destinations[truth], steps, shape)[0]
        assert np.array_equal([counts_of(swept[truth == label], shape) > 0 for label in (0, 1)], grids)
        assert [grid.sum() for grid in grids] == sizes
    assert rules.sweep_apart(cells, truth, destinations[truth], rules.UNTIL_STILL, shape)[1] < 200


@pytest.mark.parametrize("seed", range(12))
def test_growth_matches_the_plain_rule_and_stops_when_still(seed):
    rng, shape = np.random.default_rng(seed), (14, 19)
    grid = rng.integers(1, 3 + seed // 3, shape) * (rng.random(shape) < (0.02, 0.2, 1)[seed % 3])
    tie_keys, history = rules.draw_tie_keys(shape, seed), [grid]
    while len(history) < 3 or not np.array_equal(history[-1], history[-3]):
        if np.array_equal(after := plain_majority(history[-1], tie_keys), history[-1]):
            break
        history.append(after)
    for steps in [*range(len(history)), rules.UNTIL_STILL]:
        grown, taken = rules.grow(grid, tie_keys, steps)
        assert taken == min(steps, len(history) - 1)
        assert np.array_equal(grown, history[taken])


def test_cells_that_swap_for_ever_end_the_growth():
    rng, tie_keys = (
        np.random.default_rng(45),
        rules.draw_tie_keys((40, 40), 45),
    )  # about one grid in fifty has such cells
    rested, taken = rules.grow(rng.integers(1, 3, tie_keys.shape), tie_keys, 1000)
    swapped = plain_majority(rested, tie_keys)
    assert taken < 100
    assert not np.array_equal(swapped, rested)
    assert np.array_equal(plain_majority(swapped, tie_keys), rested)


def test_ties_are_even_and_set_by_the_seed():
    grid = np.zeros((3, 3000), np.int16)
    grid[0], grid[2] = 2, 3
    first, again, other = (rules.grow(grid, rules.draw_tie_keys(grid.shape, seed), 1)[0][1] for seed in (0, 0, 1))
    assert np.mean(first == 2) == pytest.approx(0.5, abs=0.03)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_shared_cell_goes_to_the_class_with_most_marks_and_stays_empty_on_a_tie():
    rng, shape = np.random.default_rng(0), (7, 9)
    cells, truth = rng.integers(shape, size=(120, 2)), rng.integers(4, size=120)
    counts = np.array([counts_of(cells[truth == label], shape) for label in range(4)])
    alone = (counts == counts.max(axis=0)).sum(axis=0) == 1
    assert np.array_equal(rules.combine(cells, truth, shape), np.where(alone, counts.argmax(axis=0) + 1, 0))


def test_majority_rule_removes_a_stray_mark_that_a_nearest_neighbour_would_keep():
    grid = np.ones((9, 9), np.int16)
    grid[4, 4] = 2
    assert (rules.grow(grid, rules.draw_tie_keys(grid.shape, 0), rules.UNTIL_STILL)[0] == 1).all()


def test_a_grid_whose_marks_all_cancel_answers_with_the_commonest_class():
    marks = Marks(np.full((5, 2), 4), np.array([0, 1, 1, 2, 2]), rules.draw_tie_keys((8, 8), 0))
    assert (marks.answers(marks.combined()) == 1).all()
