"""The slides' iris, with marks that pile up, beside scipy.ndimage: python benchmarks/automaton_speed.py"""

import numpy as np
from scipy import ndimage
from sklearn.datasets import load_iris
from yardstick import best_seconds

from suffice import AutomatonClassifier

X, y = load_iris(return_X_y=True)
model = AutomatonClassifier.slides().set_params(collisions="pile").fit(X, y)
marks, setting = model.marks_[0], model.setting_
destinations = marks.destinations(setting.destination)


def swept_by_ndimage(counts, destination):
    across, up = np.indices(counts.shape) - destination[:, None, None]
    moves = []
    for dx, dy in ((1, 0), (0, 1), (1, -1), (1, 1)):
        distance, reach = across * dx + up * dy, dx * dx + dy * dy
        sides = distance <= -reach, distance >= reach
        shifts = np.zeros((2, 3, 3), np.uint8)
        shifts[0, 1 + dx, 1 + dy] = shifts[1, 1 - dx, 1 - dy] = 1
        moves.append((abs(distance) < reach, list(zip(sides, shifts, strict=True))))
    for _ in range(setting.sweeps):
        before = counts
        for stays, sides in moves:
            moved = [ndimage.convolve(counts * side, shift, mode="constant") for side, shift in sides]
            counts = counts * stays + moved[0] + moved[1]
        if np.array_equal(counts, before):
            break
    return counts


def by_ndimage():
    states = np.arange(1, 4, dtype=np.uint8)[:, None, None]
    counts = np.zeros((3, *marks.tie_keys.shape), np.uint8)
    np.add.at(counts, (marks.truth, *marks.cells.T), 1)
    counts = np.array([swept_by_ndimage(own, destinations[marks.truth == at][0]) for at, own in enumerate(counts)])
    grid = np.where((counts == counts.max(axis=0)).sum(axis=0) == 1, counts.argmax(axis=0) + 1, 0).astype(np.uint8)
    # A class's claim on a cell packs its count, its rank in a tie and its state into one byte.
    ties = (marks.tie_keys * states).argsort(axis=0).argsort(axis=0).astype(np.uint8) * 4 + states
    for _ in range(setting.growth):
        seen = ndimage.convolve((grid == states).view(np.uint8), np.full((1, 3, 3), 16, np.uint8), mode="constant")
        best = (seen + ties).max(axis=0)
        grid = (best & 3) * (best >= 16)
    return grid


def by_suffice():
    return marks.regions(destinations, setting)


if __name__ == "__main__":
    assert np.array_equal(by_ndimage(), by_suffice())
    peer, ours, whole = best_seconds(by_ndimage, by_suffice, lambda: model.fit(X, y).predict(X), repeats=5)
    print(f"A grid of {marks.tie_keys.shape}; both give the same cells. scipy.ndimage: {peer:.2f} s")
    print(f"The same work: {ours * 1e3:.1f} ms, {peer / ours:.0f} times as fast")
    print(f"fit and predict, with five more grids for held-out figures: {whole * 1e3:.0f} ms, {peer / whole:.0f} times")
