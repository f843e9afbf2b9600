"""The report's plots. Each takes findings, or a fitted model, and a matplotlib axis, which it returns."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import logit

from suffice.errors import SufficeError
from suffice.evaluation.choices import curve_of
from suffice.evaluation.criterion import MISTAKES
from suffice.evaluation.findings import Findings, findings_of
from suffice.report.axes import (
    BLUE,
    DARK,
    GREEN,
    GREY,
    ORANGE,
    as_percent,
    given_or_new,
    labelled,
    legend_above,
    shortened,
)
from suffice.report.wording import amount
from suffice.runtime.extras import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from suffice.evaluation.results import Comparison

MOST_FEATURES = 20  # in the plot of usage
MOST_CLASSES = 20  # on an axis
_SUREST = 0.9999


def plot_curve(source: Any, ax: Axes | None = None) -> Axes:
    """Accuracy, or the goal's own figure, against cost: a dot for each plan on offer, beside other ways to measure.

    Parameters
    ----------
    source : Findings, fitted estimator or Plan
        What `assess` returned, or a model to assess.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from suffice.report.plots import plot_curve
    >>> ax = plot_curve(model, Figure().subplots())
    """
    findings = findings_of(source)
    ax = given_or_new(ax)
    criterion, chosen, everything = findings.criterion, findings.score.figure, findings.everything
    shown = [chosen.low, chosen.value, chosen.high]
    if findings.plan is not None:
        cost, figure = curve_of(findings.plan, criterion)
        ax.plot(cost, figure, ".", color=BLUE, markersize=4, label="Plans, as at fit")
        shown += figure[cost >= 0.4 * findings.cost].tolist()
    if subsets := findings.subsets:
        ax.plot(
            *zip(*((own.cost, own.score.figure.value) for own in subsets), strict=True),
            "x",
            color=GREY,
            label="Fixed subsets",
        )
        shown += [own.score.figure.value for own in (findings.subset_as_cheap, subsets[-1]) if own]
    marked = (
        (
            findings.protocol and findings.protocol.cost,
            findings.protocol and findings.protocol.score,
            "D",
            GREEN,
            "Protocol",
        ),
        (everything.cost, findings.everything_score, "s", DARK, "Everything"),
        (findings.cost, findings.score, "o", ORANGE, "Chosen"),
    )
    for at, score, marker, colour, name in marked:
        if score is not None:
            value, low, high = score.figure
            reach = np.nan_to_num([[value - low], [high - value]]).clip(0)
            ax.errorbar(np.array([at]), value, reach, fmt=marker, color=colour, markersize=7, label=name, zorder=5)
            shown += score.figure
    margin = 0.08 * (np.nanmax(shown) - np.nanmin(shown)) + 1e-3
    ax.set_ylim(np.nanmin(shown) - margin, np.nanmax(shown) + margin)
    if 0 < 12 * findings.cost < everything.cost:  # on a linear axis, all the interest would be in a sliver
        ax.set_xscale("log")
        ax.set_xlim(findings.cost / 5, everything.cost * 1.3)
        ax.xaxis.set_major_locator(require("matplotlib.ticker", "report", "A plot").LogLocator(subs=(1, 3)))
        ax.xaxis.set_major_formatter("{x:,g}")
        ax.minorticks_off()
    ax.yaxis.set_major_formatter("{x:,g}" if criterion.name == MISTAKES else as_percent)
    legend_above(ax, 2 if ax.bbox.width < 5 * ax.figure.dpi else 5)
    return labelled(ax, "Mean cost of a case", criterion.name.capitalize())


def plot_usage(source: Any, ax: Axes | None = None) -> Axes:
    """The share of each true class that buys each of the most used features.

    Parameters
    ----------
    source : Findings, fitted estimator or Plan
        What `assess` returned, or a model to assess.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from suffice.report.plots import plot_usage
    >>> ax = plot_usage(model, Figure().subplots())
    """
    findings = findings_of(source)
    ax = given_or_new(ax)
    usage = findings.usage.head(MOST_FEATURES)
    usage = usage.loc[:, usage.columns.isin(_commonest(findings))]
    _heat(ax, usage, (100 * usage).round().astype(int))
    return labelled(ax, "True class (% that buy)", "")


def plot_cost(source: Any, ax: Axes | None = None) -> Axes:
    """How many cases pay how much.

    Parameters
    ----------
    source : Findings, fitted estimator or Plan
        What `assess` returned, or a model to assess.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from suffice.report.plots import plot_cost
    >>> ax = plot_cost(model, Figure().subplots())
    """
    findings = findings_of(source)
    ax = given_or_new(ax)
    cost = findings.evaluation.cases.cost.round(9)
    counts = cost.value_counts(normalize=True).sort_index()
    if len(counts) <= 40:
        gap = np.diff(counts.index).min() if len(counts) > 1 else 0
        ax.bar(counts.index, counts, max(0.8 * gap, cost.max() / 80, 1e-9), color=BLUE)
    else:
        ax.hist(cost, 40, weights=np.full(len(cost), 1 / len(cost)), color=BLUE)
    ax.axvline(findings.cost, color=ORANGE, linestyle="--", label=f"Mean: {amount(findings.cost)}")
    ax.set_xlim(left=min(0, ax.get_xlim()[0]))
    ax.yaxis.set_major_formatter(as_percent)
    legend_above(ax)
    return labelled(ax, "Cost of a case", "Share of cases")


def plot_confusion(source: Any, ax: Axes | None = None) -> Axes:
    """Counts of decided cases, shaded by their share of the true class.

    Parameters
    ----------
    source : Findings, fitted estimator or Plan
        What `assess` returned, or a model to assess.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from suffice.report.plots import plot_confusion
    >>> ax = plot_confusion(model, Figure().subplots())
    """
    findings = findings_of(source)
    ax = given_or_new(ax)
    counts = findings.evaluation.confusion()
    kept = _commonest(findings)
    shares = counts.div(counts.sum(axis=1).clip(lower=1), axis=0)
    cells = (counts.index.isin(kept), counts.columns.isin(kept))
    _heat(ax, shares.loc[cells], counts.loc[cells])
    return labelled(ax, "Answer", "True class")


def plot_calibration(source: Any, ax: Axes | None = None) -> Axes:
    """How often answers were right, against the probability that was stated for them.

    Parameters
    ----------
    source : Findings, fitted estimator or Plan
        What `assess` returned, or a model to assess.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from suffice.report.plots import plot_calibration
    >>> ax = plot_calibration(model, Figure().subplots())
    """
    bands = findings_of(source).evaluation.calibration().astype(float)
    ax = given_or_new(ax)
    ax.plot([0, 1], [0, 1], ":", color=GREY, label="Right as often as stated")
    reach = np.maximum([bands.right - bands.low, bands.high - bands.right], 0)
    ax.errorbar(bands.stated, bands.right, reach, fmt="o", color=BLUE, label="Seen, with 95% interval")
    ax.set(xlim=(min([0.5, *bands.stated]) - 0.05, 1.02), ylim=(-0.02, 1.02))
    ax.xaxis.set_major_formatter(as_percent)
    ax.yaxis.set_major_formatter(as_percent)
    legend_above(ax)
    return labelled(ax, "Probability stated for the answer", "Share that was right")


def plot_path(source: Any, ax: Axes | None = None, case: int = 0) -> Axes:
    """One of `findings.paths`: the belief in its final answer after each feature, against the stopping boundaries.

    Parameters
    ----------
    source : Findings, fitted estimator or Plan
        What `assess` returned, or a model to assess.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.
    case : int, default=0
        Which path: in order, a cheap case, a typical one, an expensive one and any mistake.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from suffice.report.plots import plot_path
    >>> ax = plot_path(model, Figure().subplots())
    """
    paths = findings_of(source).paths
    if not -len(paths) <= case < len(paths):
        raise SufficeError(
            f"There is no path {case}: these findings have {len(paths)}. Only sequential plans have any."
        )
    path = paths[case]
    ax = given_or_new(ax)
    edge = logit(_SUREST)
    steps = np.arange(path.probability.size)
    for line, limit in ((path.upper, edge + 1), (path.lower, -edge - 1)):
        stops = ~np.isnan(line)
        level = np.clip(logit(line[stops]), -edge - 1, edge + 1)
        ax.bar(steps[stops], limit - level, 1, level, color=GREEN, alpha=0.18, linewidth=0)
    ax.plot(steps, logit(np.clip(path.probability, 1 - _SUREST, _SUREST)), "o-", color=BLUE, markersize=4)
    ticks = np.array([0.001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999])
    ax.set_yticks(logit(ticks), [as_percent(tick) for tick in ticks])
    ax.set(xlim=(-0.5, steps[-1] + 0.5), ylim=(-edge - 0.5, edge + 0.5))
    named = steps[:: -(-steps.size // 12)]
    names = shortened(["start", *path.features], 14)
    ax.set_xticks(named, [names[step] for step in named], rotation=90, parse_math=False, fontsize=9)
    truth, answer = shortened([path.truth, path.answer], 14)
    told = f"{answer}\nTruly: {truth}" if path.truth != path.answer else answer
    ax.set_title(f"{path.title}: {amount(path.cost)}\nAnswer: {told}", loc="left", fontsize=9, parse_math=False)
    return labelled(ax, "", "Probability of the answer")


def plot_comparison(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """Each method's held-out accuracy with its interval, beside its accuracy on its own training rows.

    Parameters
    ----------
    comparison : Comparison
        What `compare` returned.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from suffice.report.plots import plot_comparison
    >>> ax = plot_comparison(suffice.compare(X, y, methods=["fisher", "knn"]), Figure().subplots())
    """
    table = comparison.table[::-1]
    ax = given_or_new(ax)
    places = np.arange(len(table))
    reach = [table.accuracy - table.low, table.high - table.accuracy]
    ax.errorbar(table.accuracy, places, xerr=reach, fmt="o", color=BLUE, label="Held out, with 95% interval")
    ax.plot(table.training, places, "x", color=ORANGE, label="On its training rows")
    ax.set_yticks(places, shortened(table.index), parse_math=False)
    ax.set_ylim(-0.6, len(table) - 0.4)
    ax.xaxis.set_major_formatter(as_percent)
    legend_above(ax, 2)
    return labelled(ax, "Accuracy", "")


def _commonest(findings: Findings) -> pd.Index:
    return findings.evaluation.per_class().rows.nlargest(MOST_CLASSES).index


def _heat(ax: Axes, shares: pd.DataFrame, numbers: pd.DataFrame) -> None:
    rows, columns = shares.shape
    if shares.empty:
        ax.set(xticks=[], yticks=[])
        return
    ax.pcolormesh(shares.to_numpy(float), cmap="Blues", vmin=0, vmax=1.1, edgecolors="white", linewidth=0.5)
    for (row, column), number in np.ndenumerate(numbers.to_numpy()):
        if number:
            text = f"{number / 1000:.0f}k" if number > 999 and columns > 14 else f"{number:,}"
            colour = "white" if shares.to_numpy()[row, column] > 0.65 else DARK
            ax.text(
                column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, size=8 if columns > 14 else 10
            )
    names = shortened(shares.columns)
    upright = columns * (max(map(len, names)) + 1) > 50
    ax.set_xticks(np.arange(columns) + 0.5, names, rotation=90 if upright else 0, parse_math=False)
    ax.set_yticks(np.arange(rows) + 0.5, shortened(shares.index), parse_math=False)
    ax.set_ylim(rows, 0)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
