"""What a person reads. Names and labels come from files, so they are printed as plain text, never as markup."""

import io
import logging
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.cells import cell_len

from suffice.errors import SufficeWarning
from suffice.report.wording import printable

ALARM = 3  # the exit status when the work was done, and found something wrong


def say(message: object) -> None:
    """Print progress, a note or an error: anything but a result."""
    print(printable(message), file=sys.stderr, flush=True)


def show(text: str = "") -> None:
    """Print a line of the result."""
    print(printable(text))


def show_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Print a blank line and a table: names on the left, figures on the right, nothing cut short."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    show()
    for line in lines:
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        show("  ".join([line[0] + pads[0], *map(str.__add__, pads[1:], line[1:], strict=True)]).rstrip())


class _Progress(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@contextmanager
def notes_on_stderr() -> Iterator[None]:
    """Print the library's progress, and each distinct warning once, without Python's file and line."""
    said: set[str] = set()

    def note(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in said:
            said.add(str(message))
            say(f"note: {message}")

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("suffice")
    handler = _Progress()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", SufficeWarning)
            warnings.showwarning = note
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
