"""One live case: it asks for a measurement, is told the result, and decides when it knows enough."""

import json
import math
import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from suffice.arrays import Floats
from suffice.data.names import as_text
from suffice.errors import SufficeError, SufficeWarning
from suffice.plans.audits import keys_for
from suffice.plans.decisions import Decision, Option
from suffice.plans.live.callbacks import Questions, drive
from suffice.plans.live.explanation import Explanation, explain
from suffice.plans.live.history import History
from suffice.plans.live.values import UnseenCategory, column_of, get_rare_text, number_of, warning_of
from suffice.plans.log import LogFile

if TYPE_CHECKING:
    from suffice.plans.table import TablePlan


class Case:
    """One case that is decided live. A plan's `start` or `resume` makes it.

    A case is its values and their order; all else is worked out from them.

    Parameters
    ----------
    plan : Plan
        The plan to follow.
    known : mapping, optional
        Values that are known already, and so free.
    key : str or number, optional
        It decides whether the case is audited, and names it in a log.
    strict : bool, default True
        Whether to refuse a known category that training did not have, or to take it as a gap.

    Attributes
    ----------
    plan : Plan
        The plan that it follows.
    key : str or None
        As given; or random, if the plan audits.
    history : History
        All that is worked out from its values.
    cost : float
        What it has paid so far.
    decision : Decision
        The answer so far, with its audit trail.

    Examples
    --------
    >>> case = model.start()
    >>> while (feature := case.ask()) is not None:
    ...     case.tell(feature, X.loc[0, feature])
    >>> case.decision.label
    'setosa'
    """

    def __init__(self, plan: Any, known: Mapping[Any, Any] | None = None, key: Any = None, strict: bool = True) -> None:
        if not isinstance(known, Mapping | pd.Series | None):
            raise SufficeError(f"known is a {type(known).__name__}. Give a mapping, such as {{'age': 63}}.")
        self._begin(plan, [] if known is None else list(known.items()), [], key, strict)
        for column, number in self._known.items():
            self._flag(column, number, self._unseen.get(column))

    def _begin(self, plan: TablePlan, known: list[Any], measured: list[Any], key: Any, strict: bool) -> None:
        self.plan = plan
        self.key = None if key is None and not plan.goal.audit else keys_for(None if key is None else [key], 1)[0]
        self._columns = plan.columns
        self._unseen = dict[int, str]()
        told = list(self._checked([*known, *measured], strict).items())
        self._known, self._measured = dict(told[: len(known)]), dict(told[len(known) :])
        self._replay()

    def ask(self) -> str | None:
        """The feature to measure next.

        Returns
        -------
        str or None
            Its name, or None when the case is over.

        Examples
        --------
        >>> case = model.start()
        >>> case.ask() in X.columns
        True
        """
        wanted = self.history.wanted
        return None if wanted < 0 else self._columns.names[wanted]

    def ask_all(self) -> list[str]:
        """All that is to be ordered now: `ask`'s feature, with the rest of its panel, round or audit.

        Returns
        -------
        list of str
            Empty when the case is over.

        Examples
        --------
        >>> case = model.start()
        >>> case.ask_all() == [case.ask()]
        True
        """
        due = self.history.stepper.together() if self.history.stepper.wanted >= 0 else self.history.pending or []
        return [self._columns.names[column] for column in due if column not in self._columns.derived]

    def options(self, count: int = 3) -> list[Option]:
        """The best next measurements, `ask`'s first.

        Parameters
        ----------
        count : int, default=3
            The most to return.

        Returns
        -------
        list of Option
            Each has a `feature`, its `price`, and its expected `gain` in bits.

        Examples
        --------
        >>> case = model.start()
        >>> case.options()[0].feature == case.ask()
        True
        """
        names = self._columns.names
        if pending := self.history.pending:
            return [Option(names[at], self.history.price(at), 0.0) for at in pending[:count]]
        return [
            Option(names[at], price, gain / math.log(2)) for at, price, gain in self.history.stepper.options()[:count]
        ]

    def explain(self) -> Explanation:
        """Why the next test is next: how likely it is to change the answer, and which results would.

        Returns
        -------
        Explanation
            For a finished case, it says why that has its answer.

        Examples
        --------
        >>> print(model.start().explain())
        So far the answer would be '...'. The result of '...' has about a...% chance to change that: ...
        """

        def trial(number: float) -> tuple[Any, Floats]:
            measured = self._measured | {self.history.wanted: number}
            return History(self.plan.decision_policy, self._known, measured, None, {}).best_guess()

        return explain(self.history, trial)

    def tell(self, feature: Any, value: Any) -> None:
        """Give any feature's value, asked for or not. A second value corrects the first, at no further cost.

        Parameters
        ----------
        feature : str or int
            Its name or position.
        value : number, str or None
            A number or a category. None or NaN means that it is unavailable.

        Examples
        --------
        >>> case = model.start()
        >>> case.tell("petal_width", 0.2)
        >>> case.cost
        1.0
        """
        column = column_of(self._columns, feature)
        number = number_of(self._columns, column, value)
        rare_text = get_rare_text(self._columns, column, number, value)
        self._flag(column, number, rare_text)  # first, since the caller may have made warnings errors
        self._unseen.pop(column, None)
        if rare_text is not None:
            self._unseen[column] = rare_text
        self._enter(column, number)

    def _enter(self, column: int, number: float) -> None:
        told = self._known if column in self._known else self._measured
        if column not in told:
            told[column] = number
            self.history.take(column, number)
            return
        if math.isnan(told[column]) and not math.isnan(number):  # not a correction: it has been measured after all
            del told[column]
            told = self._measured
        told[column] = number
        self._replay()

    def unavailable(self, feature: Any) -> None:
        """The measurement failed or was refused. It is not charged, and the case chooses again.

        Parameters
        ----------
        feature : str or int
            Its name or position.

        Examples
        --------
        >>> case = model.start()
        >>> case.unavailable("petal_width")
        >>> case.cost
        0.0
        """
        self.tell(feature, None)

    def undo(self) -> str | None:
        """Take back the last measurement.

        Returns
        -------
        str or None
            Its name, or None if there is none.

        Examples
        --------
        >>> case = model.start()
        >>> case.tell("petal_width", 0.2)
        >>> case.undo()
        'petal_width'
        """
        if not self._measured:
            return None
        column, _ = self._measured.popitem()
        self._unseen.pop(column, None)
        self._replay()
        return self._columns.names[column]

    def run(self, measure: Callable[[str], Any], log: Any = None) -> Any:
        """Finish the case, calling ``measure(feature)`` for each value.

        Parameters
        ----------
        measure : callable
            Returns the value, or None if there is none to be had. If it raises, the case keeps what it has.
        log : path, optional
            A CSV file to which the finished case is added.

        Returns
        -------
        Decision
            If `measure` is async, await it.

        Examples
        --------
        >>> model.start().run(X.loc[0].get).label
        'setosa'
        """
        return drive(self._questions(None if log is None else LogFile(log, self._columns)), measure)

    def _questions(self, log: LogFile | None) -> Questions:
        while (name := self.ask()) is not None:
            ((column, number),) = self._checked([(name, (yield (name,)))], strict=False).items()
            self._flag(column, number, self._unseen.get(column))
            self._enter(column, number)
        if log is not None:
            log.append(self.log())
        return self.decision

    def log(self, path: Any = None) -> pd.DataFrame:
        """The finished case as a row of the plan's log.

        Parameters
        ----------
        path : path, optional
            A CSV file to add it to.

        Returns
        -------
        DataFrame
            Of one row.

        Examples
        --------
        >>> case = model.start(key="A17")
        >>> decision = case.run(X.loc[0].get)
        >>> case.log("log.csv")["suffice.answer"].tolist()
        ['setosa']
        """
        if (name := self.ask()) is not None:
            raise SufficeError(f"Only a finished case can be logged, and this one still needs {name!r}.")
        self.key = self.key or keys_for(None, 1)[0]
        history = self.history
        keys, on_path = np.array([self.key], object), not history.given_unasked
        rows = self.plan.decision_policy.build_log_rows(history.get_final_row(), history.cells(), keys, on_path)
        if path is not None:
            LogFile(path, self._columns).append(rows)
        return rows

    @property
    def cost(self) -> float:
        """What the case has paid so far.

        Returns
        -------
        float
            Values that were known at the start are free.

        Examples
        --------
        >>> model.start({"sepal_width": 3.5}).cost
        0.0
        """
        return self.history.cost

    @property
    def decision(self) -> Decision:
        """The answer and its audit trail.

        Returns
        -------
        Decision
            While the case still asks, it is the best guess so far, and undecided.

        Examples
        --------
        >>> model.start().decision.reason
        'undecided'
        """
        return self.history.decision()

    def to_json(self) -> str:
        """All that `resume` needs, in this process or another. It is also what the HTTP API takes.

        Returns
        -------
        str
            The known values, the measured ones in order, and any key.

        Examples
        --------
        >>> model.start({"sepal_width": 3.5}).to_json()
        '{"known": {"sepal_width": 3.5}, "measured": []}'
        """
        known, measured = (
            {self._columns.names[column]: self.history.value(column, number) for column, number in told.items()}
            for told in (self._known, self._measured)
        )
        stored = {"known": known, "measured": [{"feature": at, "value": own} for at, own in measured.items()]}
        return json.dumps(stored | ({} if self.key is None else {"key": self.key}))

    @classmethod
    def from_json(cls, plan: Any, stored: Any) -> Case:
        """Rebuild a case, as `resume` does.

        Warns of nothing, so that no value reaches a server's log. The steps carry their own warnings.

        Parameters
        ----------
        plan : Plan
            The plan to follow.
        stored : str, bytes or mapping
            What `to_json` returned, or that parsed.

        Returns
        -------
        Case
            At the point where it was stored.

        Examples
        --------
        >>> suffice.Case.from_json(model.plan_, {"measured": [{"feature": "petal_width", "value": 0.2}]}).cost
        1.0
        """
        from suffice.plans.live.request import read_case

        request = read_case(stored)
        if request.key is None and plan.goal.audit:
            raise SufficeError('This plan audits some cases by their key. Add one, as in {"key": "A17"}.')
        case = cls.__new__(cls)
        measured = [(own.feature, own.value) for own in request.measured]
        case._begin(plan, list(request.known.items()), measured, request.key, strict=False)
        return case

    def __copy__(self) -> Case:
        case = Case.__new__(Case)
        vars(case).update({name: own.copy() if isinstance(own, dict) else own for name, own in vars(self).items()})
        case._replay()
        return case

    def __reduce__(self) -> tuple[Any, ...]:
        return Case.from_json, (self.plan, self.to_json())  # a copy must not share the scratch arrays

    def __repr__(self) -> str:
        state = "finished" if self.ask() is None else f"asks for {self.ask()!r}"
        return f"<Case: {len(self.history.lines)} steps at a cost of {self.cost:.4g}; {state}>"

    def _checked(self, pairs: Any, strict: bool) -> dict[int, float]:
        numbers = {}
        for name, value in pairs:
            if (column := column_of(self._columns, name)) in numbers:
                raise SufficeError(f"{self._columns.names[column]!r} is given twice. Keep one value.")
            try:
                numbers[column] = number_of(self._columns, column, value)
                if rare_text := get_rare_text(self._columns, column, numbers[column], value):
                    self._unseen[column] = rare_text
            except UnseenCategory:
                if strict:
                    raise
                numbers[column] = math.nan
                self._unseen[column] = as_text(value)
        return numbers

    def _flag(self, column: int, number: float, unseen: str | None) -> None:
        if warning := warning_of(self._columns, column, number, unseen):
            warnings.warn(warning, SufficeWarning, stacklevel=3)

    def _replay(self) -> None:
        self.history = History(self.plan.decision_policy, self._known, self._measured, self.key, self._unseen)
