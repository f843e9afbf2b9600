"""suffice select"""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from suffice.cli.options import DETECT, Input, Reading, Seed
from suffice.cli.scene_options import AS_STATED, Scene
from suffice.cli.terminal import say, show, show_table
from suffice.errors import SufficeError
from suffice.io.outputs import check_output
from suffice.report.wording import percent
from suffice.runtime.atomic import replacing
from suffice.runtime.extras import require

if TYPE_CHECKING:
    import pandas as pd

_PICTURES = (".png", ".svg", ".pdf")
_USUAL_SIZE = 10
Criterion = Literal["accuracy", "divergence", "transformed-divergence", "bhattacharyya", "jeffries-matusita"]


def select(
    data: Input,
    /,
    *,
    label: str,
    k: Annotated[int | None, Parameter(name=("-k", "--k"))] = None,
    criterion: Criterion = "accuracy",
    search: Literal["forward", "backward", "floating", "exact"] = "forward",
    always: Sequence[str] = (),
    together: Sequence[str] = (),
    plot: Path | None = None,
    group: str | None = None,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    categorical: Sequence[str] = (),
    seed: Seed = 0,
    reading: Reading = DETECT,
    scene: Scene = AS_STATED,
) -> None:
    """Find the best fixed set of features of each size, and its accuracy.

    Parameters
    ----------
    data
        CSV, TSV, Excel, Parquet or ARFF; - for standard input. Or a scene, whose bands are the features.
    label
        The column that holds the class. For a scene: a label raster, or polygons or points.
    k
        The largest size. Default: 10, or all if there are fewer.
    criterion
        What the search maximises. Default: accuracy.
    search
        Default: forward.
    always
        Features that every set holds. Repeat the option, or separate names with commas.
    together
        Features, separated by commas, that are taken whole and count as one. Repeat for more groups.
    plot
        Draw accuracy against size in this .png, .svg or .pdf file.
    group
        The column whose value is shared by rows that are not independent.
    ignore
        Columns to leave out.
    keep
        Columns to consider although they look like IDs, dates or free text.
    categorical
        Columns whose numbers are codes.
    seed
        The seed of the random splits.
    """
    if plot is not None:
        if plot.suffix.lower() not in _PICTURES:
            raise SufficeError(f"Cannot tell the format of {plot}. End its name with one of {', '.join(_PICTURES)}.")
        check_output(plot, [data])
        require("matplotlib", "report", "--plot")

    from suffice.data.names import names_in
    from suffice.io.training import read_training

    if scene.apply_to(data):
        table = scene.training(data, label, group, None, ignore, categorical, [plot])
    else:
        table = read_training(
            data, label, group, ignore=ignore, keep=[*keep, *always], categorical=categorical, options=reading
        )
    names = table.features.columns
    kept = names_in(always, names, "--always")
    bundles = [names_in([own], names, "--together") for own in together]
    if k is None:
        k = min(max(_USUAL_SIZE, len(kept)), len(names) - sum(len(own) - 1 for own in bundles))
    say(f"Read {len(table.labels):,} rows and {len(names):,} features. Searching on all rows, then again in each fold.")

    from suffice import SubsetSelector

    selector = SubsetSelector(
        k, criterion, search=search, keep=kept, together=bundles, categorical=table.categorical, random_state=seed
    )
    curve = selector.accuracy_by_size(table.features, table.labels, table.groups)
    _show_curve(curve, criterion)
    if plot is not None:
        _draw_curve(curve, f"{search.capitalize()} search by {criterion}", plot)
        say(f"Saved {plot}.")


def _show_curve(curve: pd.DataFrame, criterion: str) -> None:
    from suffice.goals.goal import DEFAULT_TOLERANCE

    show(f"Accuracy of one Gaussian per class, on {curve.rows.max():,} rows held out from both search and fit")
    lines = []
    before = list[str]()
    for size, accuracy, _, score, names in curve.itertuples():
        changes = [f"+{name}" for name in names if name not in before]
        changes += [f"-{name}" for name in before if name not in names]
        lines.append([" ".join(changes), size, percent(accuracy), f"{score:.4g}"])
        before = names
    show_table(["change", "k", "accuracy", "score"], lines)
    show(f"The score is the {criterion} that the search maximised, and so is optimistic.")
    size = curve.index[curve.accuracy >= curve.accuracy.max() - DEFAULT_TOLERANCE][0]
    chosen = curve.features[size]
    show(f"Recommended: {size}, the smallest set within {DEFAULT_TOLERANCE:g} of the best held-out accuracy.")
    lists = chosen if any("," in name for name in chosen) else [",".join(chosen)]
    show(f"To use it, give fit {shlex.join(f'--features={own}' for own in lists)}")


def _draw_curve(curve: pd.DataFrame, title: str, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel="Size of the set, k", ylabel="Held-out accuracy")
    axes.plot(curve.index, curve.accuracy, marker="o")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:].lower(), dpi=150)
