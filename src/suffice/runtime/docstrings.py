"""Lets numpydoc text that several classes share be written once."""

import inspect
import re
import sys
from operator import attrgetter
from typing import Any


class SharesDocs:
    """In a subclass's docstring, a line `(as in Name)` becomes the entries of the same section in `Name`'s docstring.

    `Name` is a class or method that the subclass's module has imported.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)

        def entries(line: re.Match[str]) -> str:
            section = re.findall(r"\w+\n-+\n", line.string[: line.start()])[-1]
            source = inspect.cleandoc(attrgetter(line[1])(sys.modules[cls.__module__]).__doc__)
            return source.split(section)[1].split("\n\n")[0]

        if cls.__doc__:
            cls.__doc__ = re.sub(r"(?m)^\(as in ([\w.]+)\)$", entries, inspect.cleandoc(cls.__doc__))
