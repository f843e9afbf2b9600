"""Finds a column, category or class by the name that a user gives for it."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from suffice.arrays import Ints
from suffice.errors import SufficeError, did_you_mean, listed, note

_EXACT_DIGITS = 15
_COMMON = 0.25  # of the count of the commonest spelling


def as_text(value: object) -> str:
    """The spelling under which a value is kept. A code is the same whether it comes as 3 or as 3.0."""
    if isinstance(value, Real) and not isinstance(value, bool | np.bool_) and float(value).is_integer():
        return str(int(value))  # type: ignore[call-overload]
    return value.decode() if isinstance(value, bytes) else str(value)


def tidied(name: object) -> str:
    """A name without extra spaces, and with each accent in its composed form."""
    return unicodedata.normalize("NFC", " ".join(str(name).split()))


def folded(name: object) -> str:
    """A name without what matching ignores: case, spaces, Unicode form, and the way that a number is written."""
    text = tidied(name).casefold()
    try:  # to Python, 1_0 is ten, and two long IDs may be one float
        return text if "_" in text or len(text) > _EXACT_DIGITS else as_text(float(text))
    except ValueError:
        return text


def unified(names: Any, numbers: bool = False, apart_up_to: float = 0) -> pd.Series:
    """Each name in its commonest spelling, whatever its case, spaces or Unicode form; with `numbers`, 2.0 is 2 too.

    Names of up to `apart_up_to` letters that differ by case stay apart where each is common, as the vowels i and I or
    the genotypes AA and Aa do. Gaps stay gaps, and an empty name is one.
    """
    given = pd.Series(names, dtype=object)
    codes, distinct = pd.factorize(given)
    texts = [tidied(as_text(name)) for name in distinct]
    counts = Counter[str]()
    for text, count in zip(texts, np.bincount(codes[codes >= 0]).tolist(), strict=True):
        counts[text] += count
    commonest, spelling = dict[str, str](), dict[str, str]()
    for text, count in counts.most_common():
        first = commonest.setdefault(folded(text) if numbers else text.casefold(), text)
        is_common = count == counts[first] or count >= max(2, _COMMON * counts[first])
        spelling[text] = text if is_common and len(text) <= apart_up_to else first
    return pd.Series(np.array([*(spelling[text] or None for text in texts), None], object)[codes], given.index, object)


def unified_labels(labels: Any) -> pd.Series:
    spelt = unified(labels, apart_up_to=np.inf)
    pairs = pd.DataFrame({"given": np.asarray(labels, object), "spelt": spelt.to_numpy()}).dropna().drop_duplicates()
    if strays := [(given, own) for given, own in pairs.to_numpy() if tidied(given) != own]:
        note(f"The labels {listed(given for given, _ in strays)} were taken for {listed(own for _, own in strays)}.")
    return spelt


def no_such(problem: str, name: object, known: Collection[object]) -> SufficeError:
    """The error for a name that matches nothing: the `problem`, any close name, and those to choose from."""
    return SufficeError(f"{problem}{did_you_mean(name, known)} Choose from {listed(known, 20)}.")


class Finder:
    """The exact spelling wins. Failing that, names are compared `folded`, unless two of them then agree."""

    def __init__(self, names: Iterable[object]) -> None:
        self.names = [as_text(name) for name in names]
        self._exact = {text: place for place, text in enumerate(self.names)}

    @cached_property
    def _alike(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, text in enumerate(self.names):
            places.setdefault(folded(text), []).append(place)
        return places

    def matches(self, name: object) -> list[int]:
        """Every position that the name could mean."""
        text = as_text(name)
        alike = self._alike.get(folded(text), [])
        exact = [place for place in alike if self.names[place] == text]
        return exact or [place for place in alike if tidied(self.names[place]) == tidied(text)] or alike

    def find(self, name: object) -> int | None:
        if (place := self._exact.get(as_text(name))) is not None:
            return place
        places = self.matches(name)
        return places[0] if len(places) == 1 else None

    def column(self, name: object) -> int | None:
        """As `find`, but a whole number that names nothing is a position."""
        found = self.find(name)
        if found is None and isinstance(name, Integral) and 0 <= int(name) < len(self.names):
            return int(name)
        return found

    def split(self, lists: Iterable[str], separator: str = ",") -> list[str]:
        """The items of some lists. A name that itself holds the separator is taken whole."""
        return [name for item in lists for name in ([item] if self.matches(item) else item.split(separator))]

    def require(self, name: object, setting: str, kind: str = "column") -> int:
        """As `column`, for a name that `setting` gave and that must be there."""
        if (place := self.column(name)) is None:
            raise no_such(f"{setting} names {str(name)!r}, but the table has no such {kind}.", name, self.names)
        return place


def names_in(lists: Sequence[str], known: Iterable[str], option: str, kind: str = "column") -> list[str]:
    """The distinct names in an option's comma-separated lists, in order, and spelt as they are `known`."""
    finder = Finder(known)
    return list(dict.fromkeys(finder.names[finder.require(name, option, kind)] for name in finder.split(lists)))


def _several(wanted: Any) -> list[Any]:
    return list(wanted) if np.iterable(wanted) and not isinstance(wanted, str) else [wanted]


def find_columns(setting: str, wanted: Any, names: Sequence[str]) -> list[int]:
    """The positions of some features, in the order given. Each comes by name or position, and one may stand alone."""
    finder = Finder(names)
    found = [finder.require(name, setting) for name in _several(wanted)]
    if twice := [names[index] for index, count in Counter(found).items() if count > 1]:
        raise SufficeError(f"{setting} names {listed(twice)} twice. Keep one of the two.")
    return found


def find_features(setting: str, wanted: Any, names: Sequence[str]) -> Ints:
    """As `find_columns`, for a set that may not be empty."""
    if not (found := find_columns(setting, wanted, names)):
        raise SufficeError(f"{setting} has an empty list of features. Name at least one.")
    return np.unique(found)


def pick_names(setting: str, wanted: Any, known: Sequence[str]) -> list[int]:
    """The positions of some of a setting's options."""
    finder = Finder(known)
    names = _several(wanted)
    found = [finder.find(name) for name in names]
    if None in found or not found:
        wrong = names[found.index(None)] if found else wanted
        raise no_such(f"{setting} is {wrong!r}.", wrong, known)
    return list(dict.fromkeys(index for index in found if index is not None))
