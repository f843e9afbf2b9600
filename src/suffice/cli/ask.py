"""suffice ask"""

import copy
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from suffice.cli.cases import load_plan
from suffice.cli.options import NO_GOAL, Goal
from suffice.cli.terminal import say, show, show_table
from suffice.errors import SufficeError, SufficeWarning, listed
from suffice.report.wording import amount, percent, printable

if TYPE_CHECKING:
    from suffice.arrays import Floats
    from suffice.plans.live.case import Case

_HELP = "Type a value; skip if it cannot be had; undo; ? for other choices; NAME=VALUE to give or correct any; or quit."


def ask(model: Path, /, *, known: Sequence[str] = (), goal: Goal = NO_GOAL) -> None:
    """Decide one case, asking for one value at a time.

    Parameters
    ----------
    model
        A file that fit wrote.
    known
        NAME=VALUE. A value that is known already, and so free. Repeat for more.
    """
    pairs = [pair.partition("=") for pair in known]
    if not all(sign for _, sign, _ in pairs):
        raise SufficeError("--known takes NAME=VALUE, such as age=63.")
    history = [load_plan(model, goal).start({name: value for name, _, value in pairs})]
    say(_HELP)
    while (name := history[-1].ask()) is not None or (len(history) > 1 and sys.stdin.isatty()):
        case = history[-1]
        _prompt(case, name)
        line = sys.stdin.readline()
        if not sys.stdin.isatty() or not line:
            say("")
        reply = line.strip()
        # A category may be spelt like a command. It then wins, and a slash marks the command.
        command = "" if reply in case.plan.columns.categories.get(name or "", ()) else reply.lower().removeprefix("/")
        if not line or command == "quit" or (name is None and not reply):
            break
        if command == "undo":
            history = history[:-1] or history
        elif command == "?":
            for option in case.options(5):
                say(f"  {option.feature}: price {amount(option.price)}")
        elif reply:
            try:
                history.append(_told(case, name, None if command == "skip" else reply))
            except SufficeError as error:
                say(f"error: {error}")
        else:
            say(_HELP)
    _show_decision(history[-1])
    if history[-1].ask() is not None:
        raise SufficeError(f"The case is not finished: it still needs {history[-1].ask()!r}.")


def _told(case: Case, name: str | None, reply: str | None) -> Case:
    """A copy that knows one thing more, so that undo can take back a correction too."""
    columns = case.plan.columns
    if reply is not None and "=" in reply and reply not in columns.categories.get(name or "", ()):
        name, reply = (part.strip() for part in reply.split("=", 1))
    if name is None:
        raise SufficeError("Nothing more is asked for. To change a value, type NAME=VALUE.")
    case = copy.copy(case)
    # The usual notes are said once only, but a value in the wrong units must be flagged every time.
    with warnings.catch_warnings(record=True, action="always", category=SufficeWarning) as flags:
        case.tell(name, reply)
    for flag in flags:
        say(f"note: {flag.message}")
    return case


def _prompt(case: Case, name: str | None) -> None:
    from suffice.plans.live.orders import order_for

    columns = case.plan.columns
    say("")
    say(f"So far: {_likeliest(case, case.decision.proba, 3)}; cost {amount(case.cost)}")
    if name is None:
        question = "That is enough. Press Enter to finish, or undo"
    else:
        say(case.explain())
        if (order := order_for(case.history, case.history.wanted)) and len(order.features) > 1:
            say(f"Order: {order.name}, {amount(order.price)}, which gives {listed(order.features, 64)}.")
        if others := case.ask_all()[1:]:
            say(f"Order together with {listed(others, 64)}.")
        codes = columns.about.codes.get(name, {})
        kinds = listed((f"{own}={codes[own]}" if own in codes else own for own in columns.choices(name)), 12)
        if kinds and columns.has_rare_values(name):
            kinds += ", or another value"
        about = [columns.descriptions.get(name), columns.units.get(name), kinds]
        question = f"{name} ({'; '.join([*filter(None, about), f'price {amount(case.options(1)[0].price)}'])})"
    print(f"{printable(question)}: ", end="", file=sys.stderr, flush=True)


def _likeliest(case: Case, proba: Floats, count: int) -> str:
    return ", ".join(f"{case.plan.classes_[at]} {percent(proba[at])}" for at in (-proba).argsort()[:count])


def _show_decision(case: Case) -> None:
    decision = case.decision
    rows = []
    for step in decision.steps:
        value = "unavailable" if step.value is None else step.value
        value = f"{value:.10g}" if isinstance(value, float) else value
        unused = "" if step.used or step.value is None else " (not used)"
        rows.append([step.feature, value + unused, amount(step.price), _likeliest(case, step.proba, 1)])
    show_table(["feature", "value", "price", "likeliest after"], rows)
    show()
    answer = f"{decision.label} ({decision.reason})"
    show(f"Decision: {f'undecided (best guess: {decision.label})' if decision.reason == 'undecided' else answer}")
    show(f"Probabilities: {_likeliest(case, decision.proba, 5)}")
    show(f"Cost: {amount(decision.cost)}")
    if case.ask() is None:
        show(str(case.explain()))
    for caveat in decision.caveats:
        show(caveat)
