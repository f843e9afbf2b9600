"""suffice reproduce automaton"""

from math import isnan
from pathlib import Path
from typing import Any, Literal

from suffice.cli.options import Seed
from suffice.cli.terminal import say, show, show_table
from suffice.report.wording import percent

_EXPERIMENTS = (
    ("All three species", (0, 1, 2), "97.6% +/- 1.5"),
    ("Setosa against versicolor", (0, 1), "100%, and 99% +/- 3.2 for the voting rule"),
)
_OTHER_RULES: dict[str, dict[str, Any]] = {
    "marks pile up": {"collisions": "pile"},
    "3 sweeps": {"sweeps": 3},
    "voting alone": {"sweeps": 0, "growth": None},
}


def automaton(
    *,
    pictures: Path | None = None,
    format: Literal["png", "bmp"] = "png",
    seed: Seed = 0,
) -> None:
    """Rerun the slides' cellular automaton on iris, scored as they seem to have done and on held-out rows.

    Parameters
    ----------
    pictures
        A folder for a picture of each stage and an animation, from all 150 rows.
    format
        That of the stages. Default: png.
    seed
        The seed of the training rows and the ties.
    """
    from suffice.experiments.slides import RUNS, rerun, summarised

    if pictures is not None:
        _draw(pictures, format, seed)
    show(
        f"Iris, with the slides' mapping, 45 sweeps and 200 steps of majority rule. Mean +/- deviation of {RUNS} runs."
    )
    show("The slides seem to score all rows, training rows included. Only the held-out column foretells new cases.")
    for title, classes, reported in _EXPERIMENTS:
        show()
        show(f"{title}. The slides report {reported}.")
        figures = summarised(rerun(classes, seed)).itertuples(name=None)
        rows = [[k, _spread(*own[:2]), _spread(*own[2:])] for k, *own in figures]
        show_table(["training rows a class", "all rows", "held out"], rows)
        others = (summarised(rerun(classes, seed, **own)).to_numpy()[-1] for own in _OTHER_RULES.values())
        rows = [[name, _spread(*own[:2]), _spread(*own[2:])] for name, own in zip(_OTHER_RULES, others, strict=True)]
        show_table(["other rules, all runs", "all rows", "held out"], rows)


def _spread(mean: float, deviation: float) -> str:
    return "-" if isnan(mean) else f"{percent(mean)} +/- {100 * deviation:.1f}"


def _draw(folder: Path, format: str, seed: int) -> None:
    from sklearn.datasets import load_iris

    from suffice.estimators.automaton import AutomatonClassifier
    from suffice.report.pictures import save_animation, save_stages

    model = AutomatonClassifier.slides(seed).fit(*load_iris(return_X_y=True))
    save_stages(model, folder, format)
    save_animation(model, folder / "animation.gif")
    say(f"Wrote the pictures to {folder}.")
