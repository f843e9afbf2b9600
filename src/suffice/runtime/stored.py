"""The names under which classes and their fields stand in a model file. They never change, so Python's names can."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Kind(NamedTuple):
    name: str
    python_class: Any
    fields: dict[str, str]  # from each field's name in a file to its attribute
    since: int  # the first version of the format that has it
    until: int | None  # the last, if it is only read
    added: tuple[str, ...]  # fields that older files lack; a file leaves them out at their defaults, or if empty
    optional: tuple[str, ...]  # fields that change no answer, and that older releases pass over


BY_NAME: dict[str, Kind] = {}
BY_CLASS: dict[type, Kind] = {}


def stored[Class: type](
    name: str, fields: str, since: int = 1, until: int | None = None, added: str = "", optional: str = ""
) -> Callable[[Class], Class]:
    """Let a model file hold this class. A field is its name in the file, or `name=attribute` where the two differ.

    A class with a `build` method is made by it, and derives the fields that are not stated here.
    """

    def register(python_class: Class) -> Class:
        attributes = {field.split("=")[0]: field.split("=")[-1] for field in f"{fields} {added} {optional}".split()}
        BY_NAME[name] = Kind(
            name, python_class, attributes, since, until, tuple(added.split()), tuple(optional.split())
        )
        if until is None:
            BY_CLASS[python_class] = BY_NAME[name]
        return python_class

    return register
