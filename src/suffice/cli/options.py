"""Options that several commands share."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter, validators

from suffice.errors import SufficeError
from suffice.io.options import ReadOptions

Input = Annotated[str, Parameter(allow_leading_hyphen=True)]
Seed = Annotated[int, Parameter(validator=validators.Number(gte=0, lt=2**32))]
Gaps = Literal["not-ordered", "unavailable"]
Reading = Annotated[ReadOptions, Parameter(name="*", group=Group("Reading the table", sort_key=2))]


@dataclass(frozen=True, kw_only=True)
class GoalOptions:
    """What the plan aims for: one goal, and any limits.

    Parameters
    ----------
    tolerance
        Goal: the cheapest plan within this of the best accuracy, mean recall and AUC. The default goal, at 0.01.
    budget
        Goal: the best plan with this mean cost per case.
    error
        Goal: the cheapest plan that can promise at most this error, such as 0.05.
    mistake_costs
        Goal: the least measurement plus mistake cost. A file: rows true, columns predicted.
    confidence
        The confidence of a promise. Default: 0.95.
    min_recall
        CLASS=SHARE. Promise to find at least this share of a class. Repeat for more classes.
    abstain
        The largest share of cases that may end undecided.
    max_cost
        The most that any one case may cost.
    max_features
        The most distinct features, over all cases.
    class_prior
        CLASS=SHARE. A class's share of future cases, if not that of the training table. Repeat for more classes.
    objective
        What tolerance and budget refer to: accuracy (the default) or auc.
    threshold
        CLASS=RISK. Of two classes, answer this one from this probability on. The plan then aims for net benefit.
    audit
        The share of cases, picked at random by their keys, that measure everything once they are decided.
    agreement
        Goal of an imitation: promise its model's decision for at least this share of cases.
    """

    tolerance: float | None = None
    budget: float | None = None
    error: float | None = None
    mistake_costs: str | None = None
    confidence: float | None = None
    min_recall: list[str] | None = None
    abstain: float | None = None
    max_cost: float | None = None
    max_features: int | None = None
    class_prior: list[str] | None = None
    objective: str | None = None
    threshold: list[str] | None = None
    audit: float | None = None
    agreement: float | None = None

    def arguments(self, classes: Collection[Any]) -> dict[str, Any]:
        """The options that were given, as the library takes them."""
        from suffice.io.prices import read_mistake_costs

        given = {name: value for name, value in asdict(self).items() if value is not None}
        for name in given.keys() & {"min_recall", "class_prior", "threshold"}:
            given[name] = shares_in(given[name], "--" + name.replace("_", "-"))
        if self.mistake_costs is not None:
            given["mistake_costs"] = read_mistake_costs(self.mistake_costs, [str(label) for label in classes])
        return given


Goal = Annotated[GoalOptions, Parameter(name="*", group=Group("Goal and limits", sort_key=1))]
NO_GOAL = GoalOptions()
DETECT = ReadOptions()


def shares_in(pairs: Sequence[str], option: str) -> dict[str, float]:
    shares = {}
    for pair in pairs:
        try:
            name, number = pair.rsplit("=", 1)
            share = float(number)
        except ValueError:
            raise SufficeError(f"{option} takes CLASS=SHARE, such as ill=0.95, not {pair!r}.") from None
        if name in shares:
            raise SufficeError(f"{option} names {name!r} twice. Give each class once.")
        shares[name] = share
    return shares
