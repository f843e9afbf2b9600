"""What the text of one cell means."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from suffice.data.names import as_text

# Nobody names a category like this. "NA" and "None", though, may be North America and no symptoms.
SURE_GAPS = frozenset({"", "?", "#N/A"})
GAPS = SURE_GAPS | {"NA", "N/A", "na", "n/a", "n.a.", "NaN", "nan", "NAN", "NULL", "null", "None", "<NA>", "-", "."}

_NUMBER = re.compile(
    r"(?P<limit>[<>]=?|[≤≥])?\s*(?P<sign>[-+\u2212]?)[$€£¥]?\s*"
    r"(?P<digits>[.,]?\d(?:[.,'\u2019\s]?\d)*\.?)(?P<exponent>[eE][-+]?\d+)?\s*(?P<unit>[%$€£¥]?)"
)
_ACCOUNTING = re.compile(r"[$€£¥]?\s*\((.+)\)|(.*\d)-")  # negatives, as ledgers write them
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_GROUPING = re.compile(r"[.,'\u2019\s]")
_DIGITS = {
    mark: re.compile(rf"(\d*|[1-9]\d{{0,2}}(?:[{other}'\u2019\s]\d{{3}})+)(?:[{mark}](\d*))?")
    for mark, other in (".,", ",.")
}


class AmbiguousNumber(ValueError):
    """A cell such as 1,234, in a column that does not show which mark is its decimal one."""


@dataclass(frozen=True)
class Notation:
    """The marks known to be decimal, and known to group thousands, in a number that reads either way."""

    decimal: str = "."
    thousands: str = ""

    @classmethod
    def of_mark(cls, mark: str) -> Notation:
        return cls(mark, "," if mark == "." else ".")

    def shown_by(self, cells: Iterable[str]) -> Notation:
        """That of a column's cells that read only one way, if they agree; else this one, which is the file's usual."""
        if self.thousands:  # the user said
            return self
        shown = dict[str, bool]()  # each decimal mark, and whether the other is seen to group thousands
        for cell in set(cells):
            if (match := _parts(cell)) and not _EITHER_WAY.fullmatch(digits := match["digits"]):
                fitting = [mark for mark, form in _DIGITS.items() if form.fullmatch(digits)]
                if len(fitting) == 1:
                    shown[fitting[0]] = shown.get(fitting[0], False) or (",."[fitting[0] == ","] in digits)
        if len(shown) != 1:
            return self
        ((mark, groups),) = shown.items()
        # Where points are usual, a stray 1,3 is too little to make 1.005 a thousand times more.
        return Notation(mark) if self.decimal == "." != mark and not groups else Notation.of_mark(mark)

    def number(self, cell: str) -> float | None:
        """The value of a cell, or None for a word. A limit such as <0.01 is read at the limit."""
        match = _parts(cell)
        if not match:
            return float(cell) if _INFINITY.fullmatch(cell) else None
        digits = match["digits"]
        if either := _EITHER_WAY.fullmatch(digits):
            if either[1] not in self.decimal + self.thousands:
                raise AmbiguousNumber(cell)
            digits = digits.replace(either[1], "." if either[1] in self.decimal else "")
        elif parts := _DIGITS["."].fullmatch(digits) or _DIGITS[","].fullmatch(digits):
            digits = f"{_GROUPING.sub('', parts[1])}.{parts[2] or 0}"
        else:
            return None
        value = float(digits + (match["exponent"] or "")) / (100 if match["unit"] == "%" else 1)
        return value if match["sign"] in "+" else -value


_ANY_NOTATION = Notation(".,")


def _parts(cell: str) -> re.Match[str] | None:
    negative = _ACCOUNTING.fullmatch(cell)
    return _NUMBER.fullmatch(f"-{negative[1] or negative[2]}" if negative else cell)


def is_number(cell: str) -> bool:
    """Whether a cell is a number in any notation."""
    return _ANY_NOTATION.number(cell) is not None


def is_word(cell: str) -> bool:
    return cell not in GAPS and not is_number(cell)


def is_limit(cell: str) -> bool:
    return cell.startswith(("<", ">", "≤", "≥")) and is_number(cell)


def may_be_band(cell: str) -> bool:
    """Whether a number could as well name a category: <18, 65- or (1)."""
    return is_limit(cell) or bool(_ACCOUNTING.fullmatch(cell))


def cell_text(value: object) -> str:
    """A typed cell as a spreadsheet shows it."""
    if isinstance(value, str):
        return value.strip()
    return "" if value is None else as_text(value).strip()
