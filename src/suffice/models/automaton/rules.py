"""The local rules. A grid holds 0 for an empty cell, and else one more than a class's number.

The kernels visit only the cells that can change. The tests apply the same rules to every cell, and get the same grids.
"""

from typing import NamedTuple

import numpy as np

from suffice.arrays import Ints
from suffice.runtime.compiled import inner, kernel

UNTIL_STILL = 2**30  # steps; both rules come to rest long before
_TOWARDS = np.array([side * np.array(normal) for normal in ((1, 0), (0, 1), (1, -1), (1, 1)) for side in (1, -1)])
_BORDER = np.iinfo(np.int32).max


def sweep(cells: Ints, destinations: Ints, steps: int) -> tuple[Ints, int]:
    """Where marks are after some sweeps, and how many sweeps moved any. Both arrays are marks x 2.

    A sweep takes four axes through the destination in turn, 45 degrees apart. Each mark steps to the neighbouring cell
    at right angles to the axis, if that is nearer to it. Marks that meet pile up, so none hinders another. No mark
    leaves the grid, unless its destination is on the edge.
    """
    offsets = np.ascontiguousarray(cells - destinations, np.int64)
    moving = _sweep(offsets, steps)
    return offsets + destinations, moving


def sweep_apart(cells: Ints, truth: Ints, destinations: Ints, steps: int, shape: tuple[int, int]) -> tuple[Ints, int]:
    """As `sweep`, but a mark stays if the cell ahead holds another of its class. The two sides of an axis take turns,
    so no two marks ever meet. Those that start on one cell move as one."""
    cells = cells.copy()
    taken = np.zeros((truth.max() + 1, *shape), bool)
    taken[truth, *cells.T] = True
    for step in range(steps):
        moved = False
        for towards in _TOWARDS:
            ahead = cells + towards
            on_grid = ((ahead >= 0) & (ahead < shape)).all(axis=1)
            moves = np.flatnonzero(((destinations - cells) @ towards >= towards @ towards) & on_grid)
            moves = moves[~taken[truth[moves], *ahead[moves].T]]
            taken[truth[moves], *cells[moves].T] = False
            taken[truth[moves], *ahead[moves].T] = True
            cells[moves] = ahead[moves]
            moved |= bool(moves.size)
        if not moved:
            return cells, step
    return cells, steps


@kernel
def _sweep(offsets: Ints, steps: int) -> int:
    longest = 0
    for mark in range(len(offsets)):
        x = offsets[mark, 0]
        y = offsets[mark, 1]
        step = 0
        while step < steps and (x != 0 or y != 0):
            x -= np.sign(x)
            y -= np.sign(y)
            # From a cell that touches a diagonal, a step would only cross it.
            if abs(x - y) > 1:
                side = np.sign(x - y)
                x, y = x - side, y + side
            if abs(x + y) > 1:
                side = np.sign(x + y)
                x, y = x - side, y - side
            step += 1
        offsets[mark, 0] = x
        offsets[mark, 1] = y
        longest = max(longest, step)
    return longest


def combine(cells: Ints, truth: Ints, shape: tuple[int, int]) -> Ints:
    """One grid of all the classes. A cell goes to the class with the most marks on it, and stays empty on a tie."""
    order = np.argsort(truth, kind="stable")
    grid = np.zeros(shape, np.int16)
    tally, most = np.zeros((2, grid.size), np.int32)
    _combine(np.ravel_multi_index((cells[order, 0], cells[order, 1]), shape), truth[order], tally, most, grid.ravel())
    return grid


@kernel
def _combine(cells: Ints, truth: Ints, tally: Ints, most: Ints, grid: Ints) -> None:
    first = 0
    for mark in range(cells.size):
        tally[cells[mark]] += 1
        if mark + 1 < cells.size and truth[mark + 1] == truth[mark]:
            continue
        for cell in cells[first : mark + 1]:
            if tally[cell] >= max(1, most[cell]):
                grid[cell] = truth[mark] + 1 if tally[cell] > most[cell] else 0
                most[cell] = tally[cell]
            tally[cell] = 0
        first = mark + 1


def draw_tie_keys(shape: tuple[int, int], seed: int) -> Ints:
    """A number for each cell, which settles its ties. It is drawn once: fresh draws would never let a border rest."""
    return np.random.default_rng(seed).integers(2**32, size=shape, dtype=np.uint32)


class _Work(NamedTuple):
    due: Ints  # the cells to visit in this step
    queued: Ints  # for each cell, the last step in which it was due
    changed: Ints  # the cells that this step changes,
    becomes: Ints  # and what to
    was: Ints  # for each cell, its state before its last change,
    when: Ints  # and the step of that


def grow(grid: Ints, tie_keys: Ints, steps: int) -> tuple[Ints, int]:
    """The grid after some steps of majority rule, and the count of steps that changed it.

    All cells at once take the commonest class among themselves and their eight neighbours; beyond the edge, all is
    empty. Of tied classes, the one with the greatest tie key x state, modulo 2**32, wins. The rule stops when nothing
    changes, or when a step only undoes the one before.
    """
    shape = grid.shape[0] + 2, grid.shape[1] + 2
    framed = np.zeros(shape, np.int16)
    chance = np.zeros(shape, np.uint32)
    work = np.zeros((6, *shape), np.int32)
    work[1] = _BORDER
    framed[1:-1, 1:-1] = grid
    chance[1:-1, 1:-1] = tie_keys
    work[1, 1:-1, 1:-1] = 0
    taken = _grow(framed.ravel(), shape[1], chance.ravel(), steps, _Work(*work.reshape(6, -1)))
    return framed[1:-1, 1:-1], taken


@kernel
def _grow(grid: Ints, width: int, tie_keys: Ints, steps: int, work: _Work) -> int:
    due, changes = 0, 0
    for cell in range(grid.size):
        if grid[cell]:
            due = _queue_around(cell, width, 1, due, work)
    for step in range(1, steps + 1):
        last_changes = changes
        changes = 0
        undone = 0
        for cell in work.due[:due]:
            state = _majority(grid, cell, width, tie_keys[cell])
            if state != grid[cell]:
                work.changed[changes], work.becomes[changes] = cell, state
                changes += 1
        if changes == 0:
            return step - 1
        due = 0
        for index in range(changes):
            cell = work.changed[index]
            undone += work.when[cell] == step - 1 and work.was[cell] == work.becomes[index]
            work.was[cell] = grid[cell]
            work.when[cell] = step
            grid[cell] = work.becomes[index]
            due = _queue_around(cell, width, step + 1, due, work)
        if undone == changes == last_changes:
            return step
    return steps


@inner
def _queue_around(cell: int, width: int, step: int, due: int, work: _Work) -> int:
    for line in (cell - width, cell + 0, cell + width):
        for neighbour in range(line - 1, line + 2):
            if work.queued[np.uint64(neighbour)] < step:
                work.queued[np.uint64(neighbour)], work.due[np.uint64(due)] = step, neighbour
                due += 1
    return due


@inner
def _majority(grid: Ints, cell: int, width: int, tie_key: int) -> int:
    highest = 0
    lowest = 2**16
    for place in range(9):
        state = grid[np.uint64(cell + (place // 3 - 1) * width + place % 3 - 1)]
        highest = max(highest, state)
        lowest = min(lowest, (state - 1) & 0xFFFF)
    if highest == 0 or highest == lowest + 1:  # most cells see a single class
        return highest
    best, winner = 0, 0
    for place in range(9):
        state = grid[cell + (place // 3 - 1) * width + place % 3 - 1]
        count = 0
        for other in range(9):
            count += grid[cell + (other // 3 - 1) * width + other % 3 - 1] == state
        claim = (count << 32) + ((np.int64(tie_key) * state) & 0xFFFFFFFF)
        if state and (claim > best or (claim == best and state < winner)):
            best, winner = claim, state
    return winner
