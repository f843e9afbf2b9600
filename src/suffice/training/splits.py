"""Splits and samples of the training rows. No group ever sits on both sides of a split."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from suffice.arrays import Flags, Ints
from suffice.errors import SufficeError, listed, note
from suffice.training.dataset import Rows

FOLDS = 5
_ENOUGH_ROWS = 12_000  # held out; further folds are then skipped, unless a class is still thin
_ENOUGH_OF_CLASS = 300
type Splits = list[tuple[Ints, Ints]]  # for each fold, the rows to fit on and the rows to judge


def groups_per_class(truth: Ints, group: Ints, classes: int) -> Ints:
    return np.bincount(np.unique(group * classes + truth) % classes, minlength=classes)


def deal_folds(truth: Ints, group: Ints, rng: np.random.Generator) -> Ints:
    """Each row's fold. Classes are dealt out in turn, the one in fewest groups first, to spread each evenly."""
    group = np.unique(group, return_inverse=True)[1]
    fold = np.full(group.max() + 1, -1)
    size = np.bincount(group)
    for label in np.argsort(groups_per_class(truth, group, truth.max() + 1), kind="stable"):
        own = np.bincount(group[truth == label], minlength=fold.size)
        waiting = rng.permutation(np.flatnonzero((own > 0) & (fold < 0)))
        waiting = waiting[np.argsort(-own[waiting], kind="stable")]
        held, load = (np.bincount(fold + 1, rows, FOLDS + 1)[1:] for rows in (own, size))
        if (size[waiting] == 1).all():
            fold[waiting] = np.resize(np.lexsort((load, held)), waiting.size)
            continue
        for member in waiting:
            fold[member] = emptiest = np.lexsort((load, held))[0]
            held[emptiest] += own[member]
            load[emptiest] += size[member]
    return fold[group]


def held_out_folds(truth: Ints, group: Ints, rng: np.random.Generator) -> Iterator[Flags]:
    """For each fold, the rows to hold out. The rest have every class, and renaming the classes changes nothing."""
    fold = deal_folds(pd.factorize(truth)[0], group, rng)
    total = np.bincount(truth)
    for index in range(FOLDS):
        held = fold == index
        # A class that lies wholly in this fold must still be fitted, so its groups stay on the fitting side.
        stranded = np.bincount(truth[held], minlength=total.size) == total
        yield held & ~np.isin(group, group[stranded[truth]])


def fold_splits(rows: Rows, seed: int) -> Splits:
    """For each fold, the rows to fit on and the rows to judge."""
    classes = rows.truth.max() + 1
    judged = (groups_per_class(rows.truth, rows.group, classes) >= 2)[rows.truth]
    judged &= True if rows.audited is None else rows.audited
    splits = []
    seen = np.zeros(classes)
    for held in held_out_folds(rows.truth, rows.group, np.random.default_rng(seed)):
        if (held & judged).any():
            splits.append((np.flatnonzero(~held), np.flatnonzero(held & judged)))
            seen += np.bincount(rows.truth[splits[-1][1]], minlength=classes)
        if seen.sum() >= _ENOUGH_ROWS and seen.min() >= _ENOUGH_OF_CLASS:
            break
    if not splits:
        raise SufficeError(
            "No row can be held out: a class needs at least two rows, in different groups if there are groups. "
            "Add rows, or check the label and group columns."
        )
    # Of a very large table, the common classes' held-out rows would fill the model file and add nothing.
    keep = np.random.default_rng(seed).random(len(rows)) < 2.5 * _ENOUGH_ROWS / seen.sum()
    return [(fitted, held[keep[held]]) for fitted, held in splits]


def inner_folds(truth: Ints, group: Ints, enough: int, rng: np.random.Generator) -> Splits:
    """The rows to fit on, which hold every class, and the rows to judge: `enough` in all, if there are so many."""
    splits = []
    for held in held_out_folds(truth, group, rng):
        if held.any() and enough > 0:
            splits.append((np.flatnonzero(~held), rng.permutation(np.flatnonzero(held))[:enough]))
            enough -= splits[-1][1].size
    return splits


def warn_of_unjudged(classes: list[Any]) -> None:
    if classes:
        cause = f"Class {listed(classes)} has too few rows or groups to be held out"
        note(f"{cause}, so it is fitted but not judged: no figure covers it. Add more of it.", depth=3)


def at_most(rows: Ints, truth: Ints, most: int, rng: np.random.Generator) -> Ints:
    """About `most` of some rows, with every class among them."""
    return np.union1d(rng.permutation(rows)[:most], rows[np.unique(truth[rows], return_index=True)[1]])


def balanced_sample(labels: Ints, most: int, rng: np.random.Generator) -> Ints:
    """At most `most` rows, taken from the large classes only, so that a rare class loses none."""
    if labels.size <= most:
        return np.arange(labels.size)
    shuffled = rng.permutation(labels.size)
    by_class, turn = turns(labels[shuffled])
    return np.sort(shuffled[by_class[np.argsort(turn, kind="stable")[:most]]])


def turns(keys: Ints) -> tuple[Ints, Ints]:
    """The rows sorted by key, and how many with the same key come before each."""
    ranked = np.argsort(keys, kind="stable")
    return ranked, np.arange(keys.size) - np.searchsorted(keys[ranked], keys[ranked])


def first_of_each(keys: Ints, count: int) -> Ints:
    """The first rows with each key, sorted by key."""
    ranked, turn = turns(keys)
    return ranked[turn < count]
