"""Says in plain words why a case asks for a test, or why it has its answer."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from suffice.errors import listed
from suffice.plans.decision_policy import DecisionPolicy
from suffice.plans.decisions import Decision
from suffice.plans.live.history import History
from suffice.plans.live.outlook import Change, Trial, outlook

_STOPS = {
    "settled": "Further tests are unlikely to change this.",
    "not worth more": "No further test is worth its price.",
    "cap": "The limit on cost or rounds is reached.",
    "exhausted": "Nothing useful is left to measure.",
    "undecided": "That is too uncertain to act on.",
}
_MOST_CHANGES = 4  # in words


@dataclass(frozen=True)
class Explanation:
    """What `Case.explain` returns. Printing it gives the sentences.

    Attributes
    ----------
    sentences : tuple of str
        Why the next test is next; or, at the end, why the case has its answer.
    feature : str or None
        That test; None at the end.
    chance : float or None
        About how likely its result is to change the answer by itself.
    changes : tuple
        Each has the `results` that would, in words, and the `label` that they lead to.

    Examples
    --------
    >>> explanation = model.start().explain()
    >>> explanation.chance > 0.3, len(explanation.changes)
    (True, 2)
    """

    sentences: tuple[str, ...]
    feature: str | None = None
    chance: float | None = None
    changes: tuple[Change, ...] = ()

    def __str__(self) -> str:
        return " ".join(self.sentences)


def explain(history: History, trial: Trial) -> Explanation:
    """`trial` tries a result of the test that is wanted."""
    policy, column = history.decision_policy, history.wanted
    if column < 0:
        return Explanation(tuple(_about_answer(history, history.decision())))
    name = policy.columns.names[column]
    if history.pending:
        if history.is_for_fallback[column]:
            return Explanation(("The case is still in doubt, so it takes all that the model itself needs.",), name)
        return Explanation(
            ("The case is decided, and was picked at random for an audit, which takes every value.",), name
        )
    label, proba = history.best_guess()
    options = history.stepper.options()
    chance, changes, after = outlook(policy.columns, column, trial, label, proba, options[0][2])
    told = [f"So far the answer would be {str(label)!r}."]
    if changes:
        likely = "can" if chance is None else f"has about {_rough(chance)} chance to"
        each = "; ".join(f"{own.results} makes it {str(own.label)!r}" for own in changes[:_MOST_CHANGES])
        told.append(
            f"The result of {name!r} {likely} change that: {each}{'; and so on' * (len(changes) > _MOST_CHANGES)}."
        )
    else:
        place = policy.risk_class if proba.size == 2 else policy.classes.tolist().index(label)
        low, high = percent(after[:, place].min()), percent(after[:, place].max())
        moves = f", but it can move the chance of {str(policy.classes[place])!r} to between {low} and {high}"
        told.append(f"No usual result changes that by itself{moves * (low != high)}.")
    opened = [at for at, _, _ in options if column in policy.costs.needs[policy.costs.needs[:, 0] == at, 1]]
    if opened:
        told.append(f"It must come before {listed(policy.columns.names[at] for at in opened)}.")
    return Explanation(tuple(told), name, chance, changes)


def _about_answer(history: History, decision: Decision) -> Iterator[str]:
    policy = history.decision_policy
    classes = policy.classes.tolist()
    if decision.score is not None and decision.score_interval is not None:
        low, high = decision.score_interval
        if decision.reason == "model":
            yield f"The case stayed in doubt, so the model itself answered. Its score is {decision.score:.3g}."
            return
        yield f"The model's score is probably about {decision.score:.3g} (from {low:.3g} to {high:.3g})."
        yield f"The chance that it gives this answer is {percent(decision.proba.max())}."
    elif len(classes) == 2:
        place = policy.risk_class
        yield f"The risk of {str(classes[place])!r} is {percent(decision.proba[place])}."
        yield from _about_threshold(policy, place)
    else:
        yield f"The chance of {str(decision.label)!r} is {percent(decision.proba[classes.index(decision.label)])}."
        if (likeliest := classes[decision.proba.argmax()]) != decision.label:
            why = "the mistake costs make" if policy.goal.mistake_costs is not None else "the promise makes"
            yield f"{str(likeliest)!r} is likelier, at {percent(decision.proba.max())}, but {why} this answer safer."
    yield _STOPS[decision.reason]
    yield from _about_failures(history)


def _about_threshold(policy: DecisionPolicy, place: int) -> Iterator[str]:
    miss, alarm = policy.point.decision_loss.misses[[place, 1 - place]]
    if miss == alarm:
        return
    goal = policy.goal
    if goal.threshold is not None:
        why = "the threshold that was set"
    elif goal.min_recall is not None:
        why = "so as to keep the promise on how many are found"
    elif goal.mistake_costs is None:
        why = "since that is the rule that the promise was tested on"
    else:
        why = f"because missing it is set to cost {miss:,g}, and a false alarm {alarm:,g}"
    yield f"The answer is {str(policy.classes[place])!r} from a risk of {percent(alarm / (alarm + miss))} on, {why}."


def _about_failures(history: History) -> Iterator[str]:
    names = history.decision_policy.columns.names
    lost = set(history.decision_policy.policy.features[history.stepper.work.failed].tolist())
    skipped = [at for at, line in enumerate(history.lines) if math.isnan(line.number) and line.source != "known"]
    if not lost:
        if skipped:
            yield f"Skipping {listed(names[history.lines[at].column] for at in skipped)} changed nothing."
        return
    first = next((at for at, line in enumerate(history.lines) if line.column in lost), 0)
    after = [line.column for line in history.lines[first:] if line.source == "asked" and not math.isnan(line.number)]
    instead = f"went on with {listed(names[at] for at in after)}" if after else "found no other test worth having"
    yield (
        f"The plan wanted {listed(names[at] for at in sorted(lost))}, which could not be had. It charged nothing for "
        f"that and {instead}, so the answer may be less sure than it would have been."
    )


def percent(share: float) -> str:
    return (
        "under 0.1%"
        if share < 0.001
        else "over 99.9%"
        if share > 0.999
        else f"{share:.{int(not 0.05 < share < 0.95)}%}"
    )


def _rough(chance: float) -> str:
    share = f"{min(max(round(chance, 2) if chance < 0.1 else round(chance * 20) / 20, 0.01), 0.95):.0%}"
    return f"{'an' if share[0] == '8' else 'a'} {share}"
