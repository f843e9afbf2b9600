"""What suffice raises and warns when the input, not the program, is at fault."""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral

_ANY_COUNT = 2**31 - 1


class SufficeError(ValueError):
    """Bad input. The message names the cause and the cure.

    Attributes
    ----------
    args : tuple
        The message.

    Examples
    --------
    >>> try:
    ...     model.at(budget=-1)
    ... except suffice.SufficeError as error:
    ...     print(error)
    budget is -1. Give a number of 0 or more.
    """


class SufficeWarning(UserWarning):
    """Something about the input that changes how far the result can be trusted.

    Attributes
    ----------
    args : tuple
        The message.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", suffice.SufficeWarning)  # refuse doubtful input
    ...     labels = model.predict(X)
    """


def note(message: str, depth: int = 1) -> None:
    """Warn about the input, at the line `depth` calls above the caller."""
    warnings.warn(message, SufficeWarning, stacklevel=2 + depth)


def did_you_mean(name: object, known: Iterable[object]) -> str:
    """A sentence, with a space before it, that suggests the closest known name; empty if none is close."""
    close = get_close_matches(str(name), [str(other) for other in known], n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def listed(names: Iterable[object], most: int = 5) -> str:
    """Quote the first few names and count the rest."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def either(names: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def check_count(setting: str, value: object, least: int, most: int = _ANY_COUNT, *, optional: bool = False) -> None:
    """Refuse all but a whole number from `least` to `most`, or None if the setting is `optional`."""
    is_count = isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most
    if not (is_count or (optional and value is None)):
        span = f"of {least} or more" if most == _ANY_COUNT else f"from {least} to {most:,}"
        raise SufficeError(f"{setting} is {value!r}. Give a whole number {span}.")
