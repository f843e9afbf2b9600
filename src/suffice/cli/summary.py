"""What a user wants to know after a fit."""

from typing import TYPE_CHECKING

from suffice.cli.terminal import show, show_table
from suffice.errors import listed
from suffice.report import tables
from suffice.report.wording import amount, no_better_than_guessing, percent

if TYPE_CHECKING:
    from suffice.plans.plan import Plan

_FEATURES = 8
_POINTS = 6
_FEW_FOUND = 0.25


def show_summary(plan: Plan) -> None:
    if plan.promise_ is not None and plan.promise_.of_model:
        show("The labels here are the model's own decisions, so accuracy is agreement with it.")
    show_estimates(plan, "measuring everything")
    if plan.goal.audit:
        show(f"The costs include audits of {percent(plan.goal.audit)} of cases.")
    usage = plan.estimate_.usage
    usage = usage[usage > 0].sort_values(ascending=False, kind="stable")
    show_table(*tables.figures("asked for most", usage.head(_FEATURES).to_frame("cases")))
    show(f"The plan can ask for {len(plan.columns.used)} of the {len(plan.columns.names)} features.")
    show_curve(plan)


def show_estimates(plan: Plan, whole: str) -> None:
    estimate = plan.estimate_
    if not estimate.beats_guessing:
        show(no_better_than_guessing((estimate.auc, *estimate.auc_interval)))
    show(f"Estimates from {estimate.rows:,} held-out rows. In brackets: 95% intervals.")
    show_table(*tables.estimates(estimate, whole, plan.everything_))
    if (
        estimate.beats_guessing
        and plan.classes_.size == 2
        and plan.goal.answers_plainly
        and estimate.recall.min() < _FEW_FOUND
    ):
        rare = str(estimate.recall.idxmin())
        show(f"It seldom answers {rare!r}. To act from a lower risk, give --threshold, as in '{rare}=0.1'.")
    if estimate.undecided:
        show(f"This plan leaves {percent(estimate.undecided)} of cases undecided.")

    show_table(*tables.figures("class", estimate.recall_interval.add_prefix("recall_").assign(recall=estimate.recall)))
    if plan.unjudged_:
        show(f"Not judged, for too few rows or groups: {listed(plan.unjudged_, 20)}.")


def show_curve(plan: Plan) -> None:
    curve = plan.curve_
    places = sorted({round(step * (len(curve) - 1) / (_POINTS - 1)) for step in range(_POINTS)})
    show_table(*tables.figures("other plans: mean cost", curve.iloc[places].set_index("cost").rename(index=amount)))
    if plan.promise_ is not None:
        show()
        show(f"Promise: {plan.promise_}")
