"""The plots of a plan for two classes, each beside always guessing."""

from typing import TYPE_CHECKING

import numpy as np

from suffice.evaluation.risks import Risks
from suffice.report.axes import BLUE, DARK, GREY, ORANGE, as_percent, labelled, legend_above

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_roc(risks: Risks, ax: Axes) -> Axes:
    ax.plot(*risks.roc(), color=BLUE, label="From each risk on")
    ax.plot([0, 1], [0, 1], ":", color=GREY, label="Guessing")
    answers = (risks.acted_on[own].mean() for own in (~risks.happened, risks.happened))
    ax.plot(*answers, "o", color=ORANGE, markersize=8, label="The plan's answers")
    return _in_percent(ax, "False alarms (1 - specificity)", "Found (sensitivity)")


def plot_risk_calibration(risks: Risks, ax: Axes) -> Axes:
    bands = risks.calibration()
    end = min(1, 1.05 * max(bands.high.max(), bands.stated.max()))
    share = risks.happened.mean()
    ax.plot([0, end], [0, end], ":", color=GREY, label="As stated")
    ax.plot(share, share, "s", color=DARK, label="Guessing")
    reach = np.maximum([bands.seen - bands.low, bands.high - bands.seen], 0)
    ax.errorbar(bands.stated, bands.seen, reach, fmt="o", color=BLUE, markersize=4, label="Seen, 95% interval")
    return _in_percent(ax, "Risk stated", "Share seen")


def plot_decision_curve(risks: Risks, ax: Axes, threshold: float) -> Axes:
    curve = risks.decision_curve(1.2 * threshold)
    share = risks.happened.mean()
    ax.fill_between(curve.threshold, curve.low, curve.high, color=BLUE, alpha=0.15, linewidth=0)
    ax.plot(curve.threshold, curve.benefit, color=BLUE, label="By the risk")
    ax.plot(curve.threshold, curve.everyone, "--", color=GREY, label="Act on all")
    ax.axhline(0, linestyle=":", color=DARK, label="Act on none")
    ax.axvline(threshold, color=ORANGE, linewidth=1, label="The plan's threshold")
    ax.set_ylim(-0.2 * share, 1.1 * max(share, curve.high.max()))
    return _in_percent(ax, "Risk from which you would act", "Net benefit per case")


def _in_percent(ax: Axes, x: str, y: str) -> Axes:
    ax.xaxis.set_major_formatter(as_percent)
    ax.yaxis.set_major_formatter(as_percent)
    ax.locator_params(nbins=5)
    legend_above(ax, 2)
    return labelled(ax, x, y)
