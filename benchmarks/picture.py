"""Draws accuracy against cost beside the peers, on the yardstick's test rows: python benchmarks/picture.py"""

import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from yardstick import HEADLINE, SHARED, tasks

from suffice import SequentialClassifier

PEERS = {
    "fixed_subset": ("best fixed subset", "#d55e00", "-"),
    "cegb": ("cost-efficient LightGBM", "#e69f00", "-"),
    "decision_tree": ("decision tree", "#999999", "-"),
    "cascade": ("hand-built cascade", "#009e73", "--"),
}


def draw(axis, name: str, peers: dict) -> None:
    task = tasks.load_task(name)
    model, points = SequentialClassifier(task.prices).fit(task.X_train, task.y_train), []
    for budget in np.geomspace(1, 40, 60):
        decisions = model.at(budget=budget).decide(task.X_test)
        points.append((decisions.cost.mean(), np.mean(decisions.label == task.y_test)))
    for own, (label, colour, style) in [(points, ("suffice", "#0072b2", "-"))] + [
        (peers["curves"][peer], look) for peer, look in PEERS.items()
    ]:
        cost, accuracy = np.transpose(tasks.frontier(own))
        axis.plot(cost, 100 * accuracy, style, color=colour, label=label, linewidth=2.6 if own is points else 1.3)
    axis.axhline(100 * peers["ceiling"], color="black", linestyle=":", linewidth=0.8, label="best peer, all features")
    axis.set(xlim=(0, 22), ylim=(100 * peers["ceiling"] - 14, 100 * peers["ceiling"] + 2))
    axis.set(title=f"{name} ({peers['full_cost']:.0f} features)", xlabel="mean features", ylabel="test accuracy, %")
    axis.spines[["top", "right"]].set_visible(False)


if __name__ == "__main__":
    results = json.loads((SHARED / "yardstick" / "peers.json").read_text())
    figure = Figure(figsize=(10.5, 6), layout="constrained")
    *axes, corner = figure.subplots(2, 3).ravel()
    for axis, name in zip(axes, HEADLINE, strict=True):
        draw(axis, name, results[name])
    corner.legend(*axes[0].get_legend_handles_labels(), loc="center", frameon=False)
    corner.axis("off")
    figure.savefig(Path(__file__).parents[1] / "docs" / "cost.png", dpi=110)
