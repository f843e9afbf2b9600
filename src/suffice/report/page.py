"""The report: one HTML file with no script, which needs no network."""

import io
import os
import warnings
from collections.abc import Callable
from datetime import date
from functools import partial
from typing import Any

import numpy as np

from suffice.evaluation.findings import Findings, findings_of
from suffice.evaluation.monitoring.status import Status
from suffice.report import choices, plots, risk_plots, tables, wording
from suffice.report.axes import LONGEST_NAME
from suffice.report.wording import amount, percent, printable
from suffice.runtime.atomic import replacing
from suffice.runtime.extras import require

_PANEL = 3.3  # inches; it fits a phone, and three fit side by side
_PAGE = 7.6  # the width of A4 within its margins


def write_report(source: Any, path: str | os.PathLike[str]) -> None:
    """Write a report as one HTML file, which needs no network.

    Parameters
    ----------
    source : fitted estimator, Plan, Comparison, Findings or Status
        What to report on. For new rows, fixed subsets or a protocol, give what `assess` returned.
    path : str or path
        The file to write.

    Examples
    --------
    >>> suffice.write_report(model, "report.html")
    """
    page = render(source)
    with replacing(path) as draft:
        draft.write_text(page, "utf-8", "backslashreplace")


def render(source: Any, whole: bool = True) -> str:
    """The page; or, if not `whole`, a part for a notebook, whose styles touch nothing outside it."""
    jinja = require("jinja2", "report", "A report")
    markup = require("markupsafe", "report", "A report").Markup
    templates = jinja.Environment(
        loader=jinja.PackageLoader("suffice.report"),
        autoescape=True,
        undefined=jinja.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": percent, "amount": amount, "ranged": wording.ranged, "name": printable}
    if isinstance(source, Status):
        return templates.get_template("status.html").render(status=source, tables=tables)
    findings = findings_of(source)
    return templates.get_template("page.html" if whole else "report.html").render(
        findings=findings,
        wording=wording,
        tables=tables,
        limits=plots,
        # Matplotlib escapes the text that it writes.
        plots={name: markup(svg) for name, svg in _plots(findings).items()},
        choices=choices,
        today=date.today().isoformat(),
    )


def _plots(findings: Findings) -> dict[str, str]:
    evaluation = findings.evaluation
    classes = min(len(evaluation.classes) + len(evaluation.unknown_classes), plots.MOST_CLASSES)
    names = 0.9 + 0.075 * min(LONGEST_NAME, max(len(str(label)) for label in evaluation.classes))  # with the axis
    wide = min(_PAGE, 3.4 + 0.4 * classes)
    sized: dict[str, tuple[Callable[..., Any], float, float]] = {
        "curve": (partial(plots.plot_curve, findings), _PAGE, 3.8),
        "narrow curve": (partial(plots.plot_curve, findings), _PANEL, 3.8),
        "usage": (
            partial(plots.plot_usage, findings),
            wide,
            names + 0.26 * min(len(findings.usage), plots.MOST_FEATURES),
        ),
        "cost": (partial(plots.plot_cost, findings), _PANEL, 2.8),
        "confusion": (partial(plots.plot_confusion, findings), wide, names + max(1.2, 0.26 * classes)),
    }
    if (risks := findings.risks) is not None:
        miss, alarm = (
            (1, 1)
            if findings.plan is None
            else np.roll(findings.plan.point.decision_loss.misses, findings.plan.risk_class)
        )
        sized["roc"] = partial(risk_plots.plot_roc, risks), _PANEL, _PANEL
        sized["calibration"] = partial(risk_plots.plot_risk_calibration, risks), _PANEL, _PANEL
        sized["decision"] = (
            partial(risk_plots.plot_decision_curve, risks, threshold=alarm / (alarm + miss)),
            _PANEL,
            _PANEL,
        )
    elif not evaluation.calibration().empty:
        sized["calibration"] = partial(plots.plot_calibration, findings), _PANEL, _PANEL
    for case in range(len(findings.paths)):
        sized[f"path{case}"] = partial(plots.plot_path, findings, case=case), _PANEL, 3.7
    if (comparison := findings.comparison) is not None:
        sized["comparison"] = partial(plots.plot_comparison, comparison), _PAGE, 1.2 + 0.26 * len(comparison.results)
    return {name: _svg(*own) for name, own in sized.items()}


def _svg(plot: Callable[[Any], Any], width: float, height: float) -> str:
    style = require("matplotlib.style", "report", "A report")
    text = io.StringIO()
    # Text stays text, which the browser sets in its own fonts: a glyph that matplotlib lacks does no harm.
    with style.context(["default", {"svg.fonttype": "none", "svg.hashsalt": "suffice"}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = require("matplotlib.figure", "report", "A report").Figure((width, height), layout="constrained")
        plot(figure.subplots())
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return text.getvalue()[text.getvalue().index("<svg") :]
