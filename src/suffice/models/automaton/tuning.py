"""Fits an automaton, choosing the destination, the amount of sweeping and the number of grids on held-out rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from suffice.arrays import Flags, Floats, Ints
from suffice.models.automaton.mapping import Averages, Projections
from suffice.models.automaton.marks import DESTINATIONS, Marks, Setting
from suffice.models.automaton.model import Automaton, elect, look_up
from suffice.models.automaton.rules import UNTIL_STILL, draw_tie_keys

Mapper = Callable[[Floats, Ints, bool], tuple[Averages | Projections, Flags]]
_SWEEPS = (1 / 8, 1 / 16, 1 / 32, 1 / 64)  # for each cell of the grid's side; one sweep moves a mark up to 3 cells
_MOST_TUNING_ROWS = 20_000


class Choice(NamedTuple):
    several: bool
    setting: Setting


def candidates(destination: str | None, sweeps: int | None, growth: int | None, side: int) -> list[Setting]:
    """The settings that are left open, the plainest first."""
    amounts = [UNTIL_STILL, *(round(side * share) for share in _SWEEPS), 0] if sweeps is None else [sweeps]
    kinds = DESTINATIONS if destination is None else [destination]
    limit = UNTIL_STILL if growth is None else growth
    settings = (Setting(kind if amount else kinds[0], amount, limit) for kind, amount in product(kinds, amounts))
    return list(dict.fromkeys(settings))


@dataclass(frozen=True, eq=False)
class Tuner:
    mapper: Mapper
    settings: Sequence[Setting]
    layouts: Sequence[bool]  # whether several grids vote
    seed: int
    blocks: bool

    def fit(
        self, values: Floats, truth: Ints, splits: Sequence[tuple[Ints, Ints]]
    ) -> tuple[Automaton, Floats, Choice, list[Marks]]:
        """The automaton, its beliefs about the splits' judged rows, what it chose, and the marks that it grew from."""
        choices = [Choice(*choice) for choice in product(self.layouts, self.settings)]
        answers = np.hstack([self._answers(values, truth, *split) for split in splits])
        judged = np.concatenate([truth[held] for _, held in splits])
        fold = np.repeat(np.arange(len(splits)), [held.size for _, held in splits])
        right = answers == judged
        prior = np.bincount(truth) / truth.size
        # The winner's own score has selection bias, so each fold is judged by what the other folds choose.
        beliefs = np.empty((judged.size, prior.size))
        for own in (fold == index for index in range(len(splits))):
            answer = answers[_best(right[:, ~own])]
            beliefs[own] = _chances(answer[~own], judged[~own], prior)[answer[own]]
        best = _best(right)
        several, setting = choices[best]
        mapping, marks = self._marks(values, truth, several)
        grids = np.array([next(_grids(own, [setting])) for own in marks])
        return Automaton(mapping, grids, _chances(answers[best], judged, prior)), beliefs, choices[best], marks

    def _marks(self, values: Floats, truth: Ints, several: bool) -> tuple[Averages | Projections, list[Marks]]:
        mapping, members = self.mapper(values, truth, several)
        tie_keys = draw_tie_keys(mapping.shape, self.seed)
        own = members[:, truth]
        # A few rows at a time: every row on each of hundreds of grids would fill the memory.
        spans = [slice(start, start + 4096) for start in range(0, truth.size, 4096)]
        pieces = [[c[o] for c, o in zip(mapping.cells(values[span]), own[:, span], strict=True)] for span in spans]
        cells = map(np.concatenate, zip(*pieces, strict=True))
        return mapping, [
            Marks(places, truth[rows], tie_keys, self.blocks) for places, rows in zip(cells, own, strict=True)
        ]

    def _answers(self, values: Floats, truth: Ints, fitted: Ints, held: Ints) -> Ints:
        """What each choice, fitted on some rows, says of others: choices x held rows."""
        if fitted.size > _MOST_TUNING_ROWS:
            one_of_each = fitted[np.unique(truth[fitted], return_index=True)[1]]
            fitted = np.union1d(one_of_each, np.random.default_rng(self.seed).choice(fitted, _MOST_TUNING_ROWS, False))
        mapping, marks = self._marks(values[fitted], truth[fitted], any(self.layouts))
        votes = np.empty((len(self.settings), len(marks), held.size), np.int16)
        for index, (own, cells) in enumerate(zip(marks, mapping.cells(values[held]), strict=True)):
            votes[:, index] = look_up(np.array(list(_grids(own, self.settings))), cells[None])
        classes = truth.max() + 1
        return np.array([elect(own if several else own[:1], classes) for several in self.layouts for own in votes])


def _grids(marks: Marks, settings: Sequence[Setting]) -> Iterator[Ints]:
    destinations = {kind: marks.destinations(kind) for kind in {setting.destination for setting in settings}}
    for setting in settings:
        swept = marks.swept(destinations[setting.destination], setting.sweeps)[0]
        yield swept.merge_small_regions(swept.answers(swept.grow_regions(setting.growth)))


def _best(right: Flags) -> int:
    """The choice that most surely beats the first: its gain, less one standard error of that gain, is greatest."""
    gain = right.sum(axis=1) - right[0].sum()
    return int(np.argmax(gain - np.sqrt((right != right[0]).sum(axis=1)) * 1.001))


def _chances(answer: Ints, truth: Ints, prior: Floats) -> Floats:
    """How often each answer meant each class. The answer itself is kept the likeliest."""
    counts = np.tile(prior, (prior.size, 1))
    np.add.at(counts, (answer, truth), 1)
    np.fill_diagonal(counts, np.maximum(np.diag(counts), (counts - np.diag(np.diag(counts))).max(axis=1) * 1.001))
    return counts / counts.sum(axis=1, keepdims=True)
