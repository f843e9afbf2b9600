"""Checks of a model file's parts: types, shapes and ranges. A misfit raises ValueError."""

import functools
from collections.abc import Callable
from operator import call
from typing import Any, TypeAliasType, TypeVar, Union, get_args, get_origin

import numpy as np


def demand(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"wrong {what}")


def demand_within(values: Any, low: Any, end: Any, what: str) -> None:
    """Every value is at least `low` and under `end`."""
    is_within = (low <= values) & (values < end)
    demand(np.count_nonzero(is_within) == np.size(is_within), what)


def create_type_check(hint: Any) -> Callable[[Any], bool]:
    """Return a function that tests whether a field is as its annotation says."""
    origin = get_origin(hint)
    if isinstance(alias := origin or hint, TypeAliasType):  # as are NumPy's array types
        return create_type_check(alias.__value__)
    if hint is Any or isinstance(hint, TypeVar):
        return lambda _: True
    if hint in (int, float):
        return lambda value: abs(value) < 2**62 if type(value) is int else type(value) is hint and value == value
    if origin not in (Union, tuple, dict):
        return lambda value: isinstance(value, alias)
    checks = [create_type_check(inner) for inner in get_args(hint) if inner is not ...]
    if origin is Union:
        return lambda value: any(check(value) for check in checks)
    if origin is dict:
        return lambda value: type(value) is dict and all(map(checks[0], value)) and all(map(checks[1], value.values()))
    if ... in get_args(hint):
        return lambda value: isinstance(value, tuple) and all(map(checks[0], value))
    return lambda value: (
        isinstance(value, tuple) and len(value) == len(checks) and all(map(call, checks, value, strict=True))
    )


@functools.lru_cache(1024)
def _parse_layout(layout: str) -> tuple[np.dtype, bool, tuple[tuple[str | int, bool], ...]]:
    """Return the dtype, whether values must be finite, and each axis with whether it may be empty."""
    dtype_text, *axis_texts = layout.split()
    dtype, names = np.dtype(dtype_text.rstrip("!")), [text.rstrip("?") for text in axis_texts]
    axes = tuple(
        (int(name) if name.isdigit() else name, name != text) for name, text in zip(names, axis_texts, strict=True)
    )
    return dtype, dtype.kind == "f" and not dtype_text.endswith("!"), axes


class Sizes(dict[str, int]):
    """The lengths of named axes. The first array to name an axis sets its length."""

    def of(self, part: Any, **layouts: str) -> None:
        """A layout is a dtype and its axes, such as "f4 classes features".

        Floats are finite unless the dtype ends in "!". An axis is a name or a number, and may also be empty if it
        ends in "?". An array that is None is passed over: its annotation has allowed that.
        """
        for field, layout in layouts.items():
            if (array := getattr(part, field)) is not None:
                self.of_array(array, layout, f"{type(part).__name__}.{field}")

    def of_array(self, array: Any, layout: str, what: str) -> None:
        dtype, must_be_finite, axes = _parse_layout(layout)
        if array.dtype != dtype or array.ndim != len(axes):
            raise ValueError(f"wrong type of {what}")
        for (axis, may_be_empty), length in zip(axes, array.shape, strict=True):
            if (length or not may_be_empty) and length != (
                self.setdefault(axis, length) if isinstance(axis, str) else axis
            ):
                raise ValueError(f"wrong shape of {what}")
        if must_be_finite and np.count_nonzero(np.isfinite(array)) < array.size:  # quicker than `all` on small arrays
            raise ValueError(f"wrong values in {what}")

    def only(self, *names: str) -> Sizes:
        """For a part that shares these axes, and has others of its own."""
        return Sizes({name: self[name] for name in names})

    def copy(self) -> Sizes:
        return Sizes(self)
