"""What all the plots share."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from suffice.report.wording import printable
from suffice.runtime.extras import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE = "#0b62a4"
ORANGE = "#d55e00"
GREEN = "#00795a"
GREY = "#858c94"
DARK = "#1d2329"
LONGEST_NAME = 22


def given_or_new(ax: Axes | None) -> Axes:
    return require("matplotlib.pyplot", "report", "A plot").subplots(layout="constrained")[1] if ax is None else ax


def labelled(ax: Axes, x: str, y: str) -> Axes:
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend_above(ax: Axes, columns: int = 1) -> None:
    """Inside, it could cover any of the points."""
    spacing = {"handletextpad": 0.4, "columnspacing": 1, "labelspacing": 0.3, "borderaxespad": 0.2, "handlelength": 1.4}
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=columns, frameon=False, fontsize=9, **spacing)


def as_percent(share: float, _: object = None) -> str:
    return f"{round(100 * share, 4):g}%"


def shortened(names: Iterable[object], longest: int = LONGEST_NAME) -> list[str]:
    """Long names lose their middle, since they often differ at either end. The page's tables have them whole."""
    texts = map(printable, names)
    half = longest // 2
    return [text if len(text) <= longest else f"{text[:half]}…{text[1 - half :]}" for text in texts]
