"""What suffice evaluate adds for a scene: the accuracy and the classes' areas of the whole map."""

from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from suffice.cli.scene_options import BandOptions
from suffice.cli.terminal import show, show_table
from suffice.plans.plan import Plan
from suffice.raster.areas import adjusted
from suffice.raster.classifiers import PlanClassifier
from suffice.raster.scenes import surveyed
from suffice.report.wording import amount, percent, ranged


def show_areas(
    plan: Plan, image: str, options: BandOptions, pixels: pd.DataFrame, truth: list[Any], groups: pd.Series | None
) -> None:
    of_bands = {field.name for field in fields(BandOptions)}
    summary = surveyed(plan, image, **{name: own for name, own in options.arguments().items() if name in of_bands})
    values = pixels[summary.bands_read].astype(float).to_numpy().T
    shares = summary.shares
    mapped = PlanClassifier(plan).answer(values, tuple(summary.bands_read)).label % shares.size
    # After the model's classes come the undecided, which is no true class, and then any that the model lacks.
    names = pd.Index([*plan.classes_.tolist(), None, *truth], dtype=object).unique()
    group = np.arange(mapped.size) if groups is None else groups.to_numpy()
    found = adjusted(names.get_indexer(pd.Index(truth)), mapped, group, shares)

    whole = summary.hectares[:-1].sum()
    unit, total = ("hectares", whole) if whole > 0 else ("pixels", summary.pixels)
    estimates = total * found.shares.reindex(range(names.size), fill_value=0.0)
    on_map = np.append(total * shares, np.zeros(names.size - shares.size))
    rows = [
        [name, amount(area), ranged(tuple(estimate), amount) if name in truth else "no labels"]
        for name, area, estimate in zip(names, on_map, estimates.to_numpy(), strict=True)
        if name is not None
    ]
    show_table([unit, "on the map", "allowing for its errors"], rows)
    show(f"Area-adjusted accuracy: {ranged(found.accuracy)}. An undecided pixel counts as wrong.")
    if found.unchecked:
        show(f"These leave out {percent(found.unchecked)} of the map, whose answer no labelled pixel was given.")
    show("They hold if the labels are a random sample of the scene, or of each class on the map.")
