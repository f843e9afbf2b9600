"""From the stored values of a tile to its layers. A file, an array and a Dask worker all come through here."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from suffice.arrays import Flags, Floats, Ints
from suffice.plans.plan import Plan
from suffice.raster.band_matching import Match
from suffice.raster.legend import LAYERS, Legend
from suffice.raster.scene_notes import SceneNotes

_PIXELS = 8192  # at a time, so that they stay in the processor's cache


class Answers(NamedTuple):
    label: Ints  # a place among the legend's names, or -1 for undecided
    confidence: Floats
    measured: Flags  # pixels x bands
    unfamiliar: int = 0  # the count of those that are undecided for being unlike any training pixel


class Classifier(Protocol):
    def answer(self, values: Floats, names: tuple[str, ...]) -> Answers:
        """`values` is bands x pixels, and each pixel has at least one."""


@dataclass(frozen=True, eq=False)
class TileClassifier:
    classifier: Classifier
    match: Match
    legend: Legend

    def classify(self, stored: Any) -> tuple[Ints, Ints]:
        """Layers x pixels for bands x pixels, and the counts of pixels: that used each band, and last unfamiliar."""
        layers = np.full((len(LAYERS), stored.shape[1]), self.legend.nodata, self.legend.dtype)
        usage = np.zeros(len(stored) + 1, np.int64)
        numbers = np.array([*self.legend.values, self.legend.undecided])
        for start in range(0, stored.shape[1], _PIXELS):
            values = self.match.values(stored[:, start : start + _PIXELS])
            has_data = ~np.isnan(values).all(axis=0)
            if has_data.any():
                own = slice(None) if has_data.all() else has_data
                label, confidence, measured, unfamiliar = self.classifier.answer(values[:, own], self.match.names)
                cells = numbers[label], np.rint(100 * confidence), measured.sum(axis=1, dtype=np.uint16)
                layers[:, start : start + _PIXELS][:, own] = cells
                usage += np.append(measured.sum(axis=0, dtype=np.uint16), unfamiliar)
        return layers, usage


@dataclass(frozen=True, eq=False)
class PlanClassifier:
    plan: Plan

    def answer(self, values: Floats, names: tuple[str, ...]) -> Answers:
        columns = self.plan.columns
        places = np.array([columns.finder.find(name) for name in names])
        table: Any = pd.DataFrame(values.T, columns=pd.Index(names, dtype=object), copy=False)
        if not columns.named:  # such a plan knows its columns by position
            table = np.zeros((values.shape[1], len(columns.names)))
            table[:, places] = values.T
        decisions = self.plan.decide(table)
        # The answer is the likeliest class unless mistakes have costs, and comparing is faster than looking up.
        label = decisions.proba.argmax(axis=1)
        if (other := self.plan.classes_[label] != decisions.label).any():
            label[other] = np.searchsorted(self.plan.classes_, decisions.label[other])
        confidence = decisions.proba[np.arange(label.size), label]
        # The few bands that settle a pixel may not show a cloud. The others are read anyway, so they get a look too.
        odd = columns.unfamiliar(values.T, places).any(axis=1)
        label[odd | (decisions.reason == "undecided")] = -1
        return Answers(label, np.where(odd, 0, confidence), decisions.measured[:, places], int(odd.sum()))


def classifier_of(plan: Plan, match: Match, threads: int) -> TileClassifier:
    notes = SceneNotes.from_json(plan.columns.scene)
    legend = Legend.of([str(label) for label in plan.classes_], len(match.names), notes)
    return TileClassifier(PlanClassifier(plan.with_threads(threads)), match, legend)
