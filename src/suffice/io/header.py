"""Finding the column names among the first rows of a file."""

from collections.abc import Collection, Sequence
from statistics import mode

from suffice.data.cells import GAPS, is_number, is_word
from suffice.data.names import folded

Row = Sequence[str]
_NEAR = 30


def find_header(rows: Sequence[Row], expected: Collection[str]) -> tuple[int, bool]:
    """The place of the first row below any titles, and whether it holds names rather than data."""
    known = {folded(name) for name in expected}
    filled = [place for place, row in enumerate(rows) if any(row)]
    for order, place in enumerate(filled):
        below = [rows[later] for later in filled[order + 1 : order + 1 + _NEAR]]
        named_here_only = _names_any(rows[place], known) and not any(_names_any(row, known) for row in below)
        if not below or named_here_only or not _is_title(rows[place], below, set_apart=filled[order + 1] > place + 1):
            break
    return place, _holds_names(rows[place], [rows[later] for later in filled[order + 1 :]], known)


def _is_title(row: Row, below: Sequence[Row], set_apart: bool) -> bool:
    cells = [cell for cell in row if cell]
    if not any(map(is_word, cells)) or _recurs(row, below):
        return False
    fullest = max(sum(map(bool, other)) for other in below)
    # One name over two columns is what pandas writes for a Series: the index has none.
    if 2 * len(cells) <= fullest and (row[0] or fullest > 2):
        return True
    narrow = len(row) < mode(map(len, below)) or len(cells) < fullest
    names_follow = all(is_word(cell) for cell in below[0] if cell) and sum(map(bool, below[0])) == fullest
    return narrow and (set_apart or row[0].startswith("#") or names_follow) and not _holds_numbers(below[0])


def _holds_names(row: Row, below: Sequence[Row], known: set[str]) -> bool:
    if _names_any(row, known):
        return True
    words = [place for place, cell in enumerate(row) if is_word(cell)]
    columns = [[cell for cell in _column(below, place) if cell not in GAPS] for place in words]
    if any(column and all(map(is_number, column[:_NEAR])) for column in columns):
        return True
    if _recurs(row, below):
        return False
    if not _holds_numbers(row):
        return True
    # Numbers can be names too: wavelengths, or the 0, 1, 2 of a table that was given none.
    counting = len(row) > 2 and list(row) == [str(place) for place in range(len(row))]
    all_known = len(known) > 1 and known <= set(map(folded, row))
    return counting or all_known or any(2 * len(set(column)) < len(column) for column in columns)


def _names_any(row: Row, known: set[str]) -> bool:
    return any(folded(cell) in known and is_word(cell) for cell in row)


def _holds_numbers(row: Row) -> bool:
    return any(map(is_number, row))


def _recurs(row: Row, below: Sequence[Row]) -> bool:
    """Whether most of a row's words come again in their own columns, as categories do and names do not."""
    others = [other for other in below if other != row]
    again = [cell in _column(others, place) for place, cell in enumerate(row) if is_word(cell)]
    return 2 * sum(again) > len(again) or (any(again) and _holds_numbers(row))


def _column(rows: Sequence[Row], place: int) -> list[str]:
    return [row[place] for row in rows if place < len(row)]


def column_names(header: Row, width: int) -> list[str]:
    """Names for `width` columns; one that has none is called after its place."""
    cells = [*header, *[""] * width][:width]
    return [" ".join(cell.split()) or f"column{place}" for place, cell in enumerate(cells, 1)]
