"""The .ts files of the UCR and UEA archives, as aeon and sktime write them."""

import gzip
import io
import re

import numpy as np

from suffice.arrays import Floats
from suffice.errors import SufficeError
from suffice.io.faults import reading
from suffice.io.formats import encoding_of
from suffice.models.series.series import MOST_VALUES

_STAMPED = re.compile(r"\(([^()]*),([^(),]*)\)")
_COLON = re.compile(r":(?![^()]*\))")  # those within brackets belong to times of day
_LONGEST_LINE = 2**28
_HEAD_BYTES = 2**16


def is_ts(path: str) -> bool:
    return path.lower().endswith((".ts", ".ts.gz"))


def read_ts(path: str, encoding: str | None = None) -> tuple[list[Floats], list[str] | None]:
    """Each case as channels x time, and the labels if the file has any."""
    header = dict[str, list[str]]()
    cases = []
    labels = []
    size = 0
    with reading(path), (gzip.open if path.lower().endswith(".gz") else open)(path, "rb") as file:
        encoding = encoding_of(file.read(_HEAD_BYTES), path, encoding)
        file.seek(0)
        text = io.TextIOWrapper(file, encoding)
        for number, whole in enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), 1):
            line = whole.strip()
            place = f"{path}, line {number}"
            if len(whole) == _LONGEST_LINE or size > MOST_VALUES:
                raise SufficeError(f"{place}: past the limit of {MOST_VALUES:,} values. Split the file.")
            if not line or line.startswith(("#", "%")):
                continue
            if "@data" not in header:
                if not line.startswith("@"):
                    raise SufficeError(
                        f"{place} comes before any @data line, so this is no .ts file. Check its header."
                    )
                header[line.split()[0].lower()] = line.split()[1:]
                continue
            fields = _COLON.split(line) if _is_on(header, "@timestamps") else line.split(":")
            if _is_on(header, "@targetlabel"):
                raise SufficeError(f"{path} has numbers to predict, not classes. Give a file with @classLabel true.")
            if _is_on(header, "@classlabel"):
                labels.append(_label(fields.pop().strip(), header["@classlabel"][1:], bool(fields), place))
            cases.append(_case(fields, _is_on(header, "@timestamps"), place))
            size += cases[-1].size
            if len(cases[-1]) != len(cases[0]):
                raise SufficeError(f"{place} has {len(cases[-1])} channels, but the first case has {len(cases[0])}.")
    if not cases:
        raise SufficeError(f"{path} has no cases. Give a .ts file with a line for each below @data.")
    return cases, labels or None


def _is_on(header: dict[str, list[str]], tag: str) -> bool:
    return [word.lower() for word in header.get(tag, [])[:1]] == ["true"]


def _label(label: str, declared: list[str], has_values: bool, place: str) -> str:
    if (
        not label
        or not has_values
        or (declared and label not in declared and label.lower() not in map(str.lower, declared))
    ):
        raise SufficeError(f"{place} ends in {label[-30:]!r}, which is no class of @classLabel. Is the file cut short?")
    return label


def _case(fields: list[str], stamped: bool, place: str) -> Floats:
    if stamped:
        pairs = [_STAMPED.findall(field) for field in fields]
        if not all(pairs) or any([at for at, _ in own] != [at for at, _ in pairs[0]] for own in pairs):
            raise SufficeError(f"{place}: the channels need (time,value) pairs at the same times. Resample them.")
        fields = [",".join(value for _, value in own) for own in pairs]
    try:
        channels = [np.array((field.strip() or "?").replace("?", "nan").split(","), np.float64) for field in fields]
    except ValueError as error:
        raise SufficeError(f"{place}: {str(error)[:80]}. Give numbers between commas, and ? for a gap.") from None
    case = np.full((len(channels), max(map(len, channels))), np.nan)
    for row, channel in zip(case, channels, strict=True):
        row[: channel.size] = channel
    if np.isinf(case).any():
        raise SufficeError(f"{place} holds an infinite value. Correct it, or put ? for a gap.")
    return case
