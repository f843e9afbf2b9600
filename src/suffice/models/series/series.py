"""Cases of unequal length in one array, and the scale on which the evidence reads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from suffice.arrays import Floats, Ints, unmasked
from suffice.data.names import Finder
from suffice.errors import SufficeError, listed
from suffice.runtime.stored import stored

MOST_CHANNELS = 1_000
MOST_VALUES = 2**28  # in one call
_FARTHEST = 1e4  # spreads from the centre; squares of sums of such values fit single precision
_OUTLINE_LENGTH = 47  # a prime, so that the values come from every channel
_SHAPES = "Give cases x channels x time, cases x time, or a list of channels x time arrays."


class Series(NamedTuple):
    values: Floats  # steps x channels, case after case
    start: Ints
    length: Ints

    @classmethod
    def of(cls, cases: Sequence[Floats]) -> Series:
        """Join steps x channels arrays."""
        length = np.array([len(case) for case in cases], np.int64)
        return cls(np.ascontiguousarray(np.concatenate(cases)), np.cumsum(length) - length, length)

    def take(self, rows: Any) -> Series:
        return Series(self.values, self.start[rows], self.length[rows])


def as_numbers(given: Any, name: str) -> Floats:
    """An array of real numbers, in which NaN is a gap."""
    try:
        if isinstance(given, pd.DataFrame | pd.Series):
            given = given.to_numpy(na_value=np.nan)
        values = np.asarray(unmasked(given))
        if values.dtype.kind in "cmM":
            raise ValueError("Complex data not supported" if values.dtype.kind == "c" else "it holds dates")
        if values.size > MOST_VALUES:
            raise MemoryError
        values = values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise SufficeError(f"{name} is not an array of numbers ({error}). Give numbers, and NaN for a gap.") from None
    except MemoryError:
        raise SufficeError(f"{name} has more than {MOST_VALUES:,} values, the limit. Give it in parts.") from None
    if np.isinf(values).any():
        raise SufficeError(f"{name} holds an infinite value (inf). Correct it, or mark it as a gap with NaN.")
    return values


def channel_names(X: Any) -> tuple[str, ...] | None:
    """A case that is a DataFrame has a row for each step, and names its channels."""
    named = isinstance(X, list | tuple) and X and isinstance(X[0], pd.DataFrame)
    return tuple(map(str, X[0].columns)) if named else None


def as_cases(X: Any, channels: int | None = None, names: tuple[str, ...] | None = None) -> list[Floats]:
    """Each case as steps x channels. Steps at the end that hold nothing are padding, and are dropped."""
    if scipy.sparse.issparse(X):
        raise SufficeError(f"Sparse input is not supported. {_SHAPES}")
    if not isinstance(X, list | tuple):
        X = np.asarray(unmasked(X))
        if X.ndim not in (2, 3) and not (X.ndim == 1 and X.dtype == object):
            raise SufficeError(f"X has the shape {X.shape}. Reshape your data. {_SHAPES}")
    if len(X) == 0:
        raise SufficeError(f"X holds no cases. {_SHAPES}")
    if (size := sum(getattr(case, "size", 0) for case in X)) > MOST_VALUES:
        raise SufficeError(f"X has {size:,} values; the limit is {MOST_VALUES:,}. Give fewer cases, or shorter ones.")
    cases = []
    for number, given in enumerate(X, 1):
        steps = as_steps(given, f"Case {number}", channels, names)
        channels = steps.shape[1]
        cases.append(steps[: filled_length(steps)])
    return cases


def as_steps(given: Any, name: str, channels: int | None, names: tuple[str, ...] | None) -> Floats:
    if isinstance(given, pd.DataFrame) and names is not None and tuple(map(str, given.columns)) != names:
        places = list(map(Finder(given.columns).find, names))
        if missing := [own for own, place in zip(names, places, strict=True) if place is None]:
            raise SufficeError(f"{name} has no column {listed(missing)}. Give the channels {listed(names, 20)}.")
        given = given.iloc[:, np.array(places)]
    steps = as_numbers(given, name)
    if steps.ndim not in (1, 2):
        raise SufficeError(f"{name} has the shape {steps.shape}. {_SHAPES}")
    steps = steps if isinstance(given, pd.DataFrame) else np.atleast_2d(steps).T
    if channels is not None and steps.shape[1] != channels:
        raise SufficeError(f"{name} has {steps.shape[1]:,} channels, not {channels}. Give it as channels x time.")
    if not 0 < steps.shape[1] <= MOST_CHANNELS:
        raise SufficeError(f"{name} has {steps.shape[1]:,} channels; 1 to {MOST_CHANNELS:,} are allowed. {_SHAPES}")
    return steps


def filled_length(steps: Floats) -> int:
    """The count of steps up to the last that holds a value."""
    if len(steps) and not np.isnan(steps[-1]).all():
        return len(steps)
    return int(np.flatnonzero(~np.isnan(steps).all(axis=1)).max(initial=-1)) + 1


@stored("Scale", "centre gain order")
@dataclass(frozen=True, eq=False)
class Scale:
    """Fixed at fit, for each channel. A case is never scaled by its own values, which would bring in its future."""

    centre: Floats
    gain: Floats  # 0 for a channel that never varied
    order: Ints  # set by the channels' content, so that the order in which they are given changes no fit

    @classmethod
    def of(cls, values: Floats) -> Scale:
        known = np.ma.masked_invalid(values, copy=False)
        size = np.ma.filled(np.abs(known).max(axis=0), 0) + 1e-300  # keeps the squares in range, whatever the units
        centre, spread = (own.filled(0) * size for own in ((known / size).mean(axis=0), (known / size).std(axis=0)))
        varies = spread > 1e-13 * size
        rises = [np.packbits(own[1:] > own[:-1]).tobytes() for own in values[:5000].T]
        return cls(
            centre, varies / np.where(varies, spread, 1), np.array(sorted(range(size.size), key=rises.__getitem__))
        )

    def apply(self, steps: Floats, before: Floats | float = 0.0) -> Floats:
        """A gap repeats the channel's last value. `before` is the scaled step that came before these."""
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = np.clip((steps - self.centre) * self.gain, -_FARTHEST, _FARTHEST).astype(np.float32)
        scaled = scaled[:, self.order]
        if (gaps := np.isnan(scaled)).any():
            last = np.maximum.accumulate(np.where(gaps, -1, np.arange(len(scaled))[:, None]), axis=0)
            scaled = np.where(last < 0, np.float32(before), np.take_along_axis(scaled, last, axis=0))
        return scaled


def compute_outlines(cases: list[Floats]) -> Floats:
    """Return a few evenly spaced values of each case, by which copies are found."""
    count = min(_OUTLINE_LENGTH, max(case.size for case in cases))
    return np.array([case.ravel()[np.arange(count) * case.size // count] for case in cases], float)
