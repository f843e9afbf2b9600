"""The report's tables and sentences for choosing a plan. Each verdict is worked out from the cells beside it."""

from collections.abc import Callable, Iterator

from suffice.errors import listed
from suffice.evaluation.choices import alternatives
from suffice.evaluation.criterion import ACCURACY, MISTAKES, Criterion, Score
from suffice.evaluation.findings import Findings
from suffice.evaluation.fixed_subsets import Subset
from suffice.goals.goal import DEFAULT_TOLERANCE
from suffice.goals.intervals import Interval
from suffice.plans.plan import Plan
from suffice.report.tables import TextTable, cell
from suffice.report.wording import amount, percent, ranged

CHOSEN = "Chosen"
_NAMED = 12  # features


def form_of(criterion: Criterion) -> Callable[[float], str]:
    return amount if criterion.name == MISTAKES else percent


def goal_of(plan: Plan) -> str:
    """What was asked for, which is why this plan was chosen."""
    goal, classes = plan.goal, plan.classes_
    figures = (
        "accuracy, mean recall and AUC" if classes.size == 2 and goal.answers_plainly else "accuracy and mean recall"
    )
    figure = "AUC" if goal.objective == "auc" else "net benefit" if goal.threshold is not None else None
    if goal.error is not None:
        aim = "the cheapest that can keep the promise"
    elif goal.budget is not None:
        best = "least mistake cost" if goal.mistake_costs is not None else f"best {figure or 'answers'}"
        aim = f"that with the {best} for a mean cost of at most {amount(goal.budget)}"
    elif goal.mistake_costs is not None:
        aim = "that with the least total of measurement and mistake costs"
    else:
        tolerance = DEFAULT_TOLERANCE if goal.tolerance is None else goal.tolerance
        aim = f"the cheapest that is expected to come within {tolerance:g} of the best plan's {figure or figures}"
    return " ".join([f"Of the plans that the fit offers, this is {aim}.", *_settings(plan)])


def _settings(plan: Plan) -> Iterator[str]:
    goal, names = plan.goal, [repr(str(label)) for label in plan.classes_]
    if goal.threshold is not None:
        yield f"It answers {names[goal.threshold.argmax()]} from a risk of {percent(goal.threshold.max())} on."
    if (costs := goal.mistake_costs) is not None:
        each = (f"taking {names[true]} for {names[1 - true]} costs {amount(costs[true, 1 - true])}" for true in (0, 1))
        yield f"Here {', and '.join(each) if len(names) == 2 else f'a mistake costs up to {amount(costs.max())}'}."
        yield "It makes cheap mistakes to avoid dear ones, so its accuracy is not the figure to go by."
    limits = {
        "No case costs more than {:,g}.": goal.max_cost,
        "It uses at most {} features.": goal.max_features,
        "A case waits for at most {} rounds of results.": plan.rounds,
        "Up to {:.0%} of cases may be left undecided.": goal.abstain,
        "Its cost includes audits of {:.1%} of cases.": goal.audit,
    }
    yield from (text.format(value) for text, value in limits.items() if value)


def other_plans(plan: Plan, criterion: Criterion) -> TextTable:
    found = alternatives(plan, criterion)
    chosen = next(own for own in found if own.budget is None)
    more = " --mistake-costs FILE" * (criterion.name == MISTAKES)
    rows = [
        [
            CHOSEN if own is chosen else f"--budget {own.budget:g}{more}",
            cell("cost", own.cost),
            *_figures(criterion, own.score, own.cost.value),
            cell("auc", own.auc),
        ]
        for own in found
    ]
    return TextTable(["option", "mean cost", *_headings(criterion), "AUC"], rows)


def rivals(findings: Findings) -> TextTable:
    """The chosen plan beside other ways to measure."""
    criterion, chosen = findings.criterion, findings.score
    rows = []
    for name, cost, score in _rivals(findings):
        verdict = criterion.verdict(_judged(criterion, score, cost), _judged(criterion, chosen, findings.cost))
        rows.append(
            [name, amount(cost), *_figures(criterion, score, cost), f"{score.rows:,}", verdict * (name != CHOSEN)]
        )
    by = "total" if criterion.name == MISTAKES else criterion.name
    return TextTable(["choice", "mean cost", *_headings(criterion), "cases", f"{by}, against the chosen"], rows)


def subsets_shown(findings: Findings) -> dict[str, Subset]:
    cheap, good = findings.subset_as_cheap, findings.subset_as_good
    named = {"Current protocol": findings.protocol, "Best fixed subset that costs no more": cheap}
    if good is not None and good != cheap:
        as_good = findings.criterion.sign * (good.score.figure.value - findings.score.figure.value) >= 0
        named["Cheapest fixed subset that does as well" if as_good else "Best fixed subset at any cost"] = good
    return {name: own for name, own in named.items() if own is not None}


def features_of(subset: Subset) -> str:
    return listed(subset.features, _NAMED)


def _rivals(findings: Findings) -> Iterator[tuple[str, float, Score]]:
    yield CHOSEN, findings.cost, findings.score
    yield from ((name, own.cost, own.score) for name, own in subsets_shown(findings).items())
    if (chart := findings.chart_score) is not None:
        yield "The flow chart, by hand", *chart
    if findings.everything_score is not None:
        yield "Measuring everything", findings.everything.cost, findings.everything_score
    fixed = "Always guessing" if findings.criterion.name == ACCURACY else "Always the safest answer"
    yield fixed, 0.0, findings.guessing_score


def _headings(criterion: Criterion) -> list[str]:
    return [ACCURACY, *[criterion.name] * (criterion.name != ACCURACY), *["total"] * (criterion.name == MISTAKES)]


def _figures(criterion: Criterion, score: Score, cost: float) -> list[str]:
    cells = [
        ranged(score.accuracy),
        ranged(score.figure, form_of(criterion)),
        ranged(_judged(criterion, score, cost), amount),
    ]
    return cells[: len(_headings(criterion))]


def _judged(criterion: Criterion, score: Score, cost: float) -> Interval:
    """Mistake costs are in the units of the prices, so the two add up."""
    return Interval(*(end + cost * (criterion.name == MISTAKES) for end in score.figure))
