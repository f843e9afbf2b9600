"""Series with their labels, from a .ts file or a long table."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from suffice.data.names import Finder, folded, unified
from suffice.data.unfit import columns_to_leave_out
from suffice.errors import SufficeError, listed, note
from suffice.io.audio import is_audio
from suffice.io.options import ReadOptions
from suffice.io.signals import Signals
from suffice.io.tables import Kinds, Table, open_table, require_filled
from suffice.io.ts_file import is_ts, read_ts
from suffice.models.series.series import MOST_CHANNELS, MOST_VALUES

_TIMES = ("time", "timestamp", "step", "t")
_DAY = 86_400


def read_series(
    path: str,
    layout: Mapping[str, str],
    carried: Sequence[str],
    options: ReadOptions,
    channels: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    spare: Sequence[str] = (),
    keep: Sequence[str] = (),
) -> Signals:
    """`layout` names the columns for "case" and, if there are any, "label", "time", "channel" and "value".

    With no `channels`, all other columns are channels, but for those in `ignore` and any that are `spare`. IDs and
    dates are left out too, unless in `keep`.
    """
    if is_ts(path):
        cases, labels = read_ts(path, options.encoding)
        if carried or ignore:
            raise SufficeError(f"A .ts file has no column {listed([*carried, *ignore])}. Leave that option out.")
        if "label" in layout and labels is None:
            raise SufficeError(f"{path} has no labels. Give a file with @classLabel true.")
        about = pd.DataFrame({"label": labels} if "label" in layout else {}, index=range(len(cases)))
        return Signals(cases, about, {"label": "label"} if "label" in layout else {})
    if is_audio(path) or Path(path).is_dir():
        raise SufficeError(f"This model is for series, and {path} is not one. Give a .ts file or a long table.")
    if "case" not in layout:
        raise SufficeError("A table of series has a row for each time step. Name the column of the case with --case.")
    with open_table(path, options, [*layout.values(), *(channels or ())]) as table:
        return _long(
            table, dict(layout), carried, channels, [*ignore, *(name for name in spare if name in table)], keep
        )


def _long(
    table: Table,
    layout: dict[str, str],
    carried: Sequence[str],
    channels: Sequence[str] | None,
    ignore: Sequence[str],
    keep: Sequence[str],
) -> Signals:
    spoken_for = table.find_all([*ignore, *keep, *layout.values(), *(name for name in channels or () if name in table)])
    usual = [table.find(name) for name in _TIMES if name in table and table.find(name) not in spoken_for]
    if is_guessed := "time" not in layout and bool(usual):
        layout["time"] = usual[0]
    keys = {role: layout[role] for role in ("case", "time", "channel") if role in layout}
    wanted = list(dict.fromkeys([layout["case"], *([layout["label"]] if "label" in layout else []), *carried]))
    if len({table.find(name) for name in layout.values()}) < len(layout):
        raise SufficeError("--case, --time, --channel and --label each need a column of their own.")
    taken = table.find_all(ignore) | {table.find(name) for name in (*keys.values(), *wanted)}
    names = [name for name in table.names if name not in taken]
    if "channel" in layout:
        if "value" not in layout and len(names) != 1:
            raise SufficeError(f"With --channel, one column holds the values, not {len(names)}. Use --ignore.")
        names = [layout.get("value") or layout.setdefault("value", names[0])]
    elif not (names := list(channels or names)):
        raise SufficeError(f"{table.name} has no columns left for channels. Check --ignore and --delimiter.")
    text, values, places = table.read(
        Kinds(text=wanted),
        Kinds(inferred=names) if channels is None else Kinds(numbers=names),
        Kinds(text=[name for role, name in keys.items() if role != "time"], inferred=list(keys.values())),
    )
    places = pd.DataFrame({role: places[name].rename(name) for role, name in keys.items()})
    for role, name in keys.items():
        if not (is_guessed and role == "time" and folded(name) == "t"):
            require_filled(places[role].rename(name), table.name)
    if "channel" in places:
        places["channel"] = unified(places.channel, apart_up_to=2)
    if "time" in places:
        places["time"] = _times(places, table.name)
    if is_guessed and not (rises := _steps_back(places) > 0).all():
        name = layout.pop("time")
        if folded(name) != "t" or "channel" in places:
            raise SufficeError(
                f"{table.name}, row {(~rises).idxmax()}: {name!r} does not rise within its case. Check --case. "
                "To sort the rows by it, give --time; to keep their order, --ignore; for a channel, --keep."
            )
        note(f"{name!r} does not rise within each case, so it is a channel, and not the time. Else give --time.")
        values[name] = places.pop("time")
        values = values[names := [own for own in table.names if own in values]]
    if channels is None and "channel" not in layout:
        values = values[names := _measured(values, table.find_all(keep), table.name)]
    if words := [name for name in names if values[name].dtype.kind not in "iuf"]:
        raise SufficeError(f"{table.name}: {listed(words)} holds text. Correct it, or name it in --ignore or --group.")
    steps = _steps(places.assign(case=pd.factorize(places.case)[0]), values, table.name)
    finder = Finder(channels or ())
    steps = steps.rename(columns=lambda name: name if (at := finder.find(name)) is None else finder.names[at])
    if missing := [name for name in channels or () if name not in steps]:
        raise SufficeError(f"{table.name} has no rows of the channel {listed(missing)}. Add them.")
    steps = steps[list(channels or steps.columns)]
    same = np.diff(steps.index.get_level_values("case")) == 0
    _note_uneven(np.diff(steps.index.get_level_values("time"))[same], table.name)
    cases = [own.T for own in np.split(steps.to_numpy(np.float64, na_value=np.nan), np.flatnonzero(~same) + 1)]
    return Signals(cases, _by_case(text, layout["case"], table.name), layout, tuple(steps.columns))


def _steps(places: pd.DataFrame, values: pd.DataFrame, file: str) -> pd.DataFrame:
    """A row for each case and time, in order, and a column for each channel."""
    time = places.time if "time" in places else places.groupby(list(places.columns)).cumcount()
    places = places.assign(time=time)
    if (twice := places.duplicated()).any():
        raise SufficeError(
            f"{file}, row {twice.idxmax()}: this case already has a row for that time. Remove one, "
            "or name the column that tells them apart with --channel."
        )
    steps = values.set_axis(pd.MultiIndex.from_frame(places))
    if "channel" in places:
        channels = places.channel.nunique()
        if channels > MOST_CHANNELS or channels * places.groupby(["case", "time"]).ngroups > MOST_VALUES:
            raise SufficeError(
                f"{file} passes the limit of {MOST_CHANNELS:,} channels or {MOST_VALUES:,} values. Check --channel."
            )
        steps = steps.iloc[:, 0].unstack("channel")
    return steps.sort_index()


def _measured(values: pd.DataFrame, kept: set[str], file: str) -> list[str]:
    unfit = columns_to_leave_out(values, kept)
    if len(unfit) == values.shape[1]:
        raise SufficeError(f"{file} has no columns left for channels. Check --ignore and --keep.")
    return [str(name) for name in values if name not in unfit]


def _steps_back(places: pd.DataFrame) -> pd.Series:
    """The time since the row before, in the file's order and within a case and channel; infinite for the first."""
    each = places.groupby([role for role in places if role != "time"], sort=False).time
    return each.diff().where(each.cumcount() > 0, np.inf)


def _times(places: pd.DataFrame, file: str) -> Any:
    column = places.time
    if column.dtype.kind in "iuf":
        return column.to_numpy()
    # Only one way to write a date leaves no doubt about its order.
    on_clock = column.str.match(r"\d\d?:\d\d")
    dated = column.where(~on_clock, "2000-01-01 " + column)
    moments = pd.to_datetime(dated, format="ISO8601", utc=True, errors="coerce")
    if (bad := moments.isna()).any():
        raise SufficeError(
            f"{file}, row {bad.idxmax()}: the time {column[bad].iloc[0][:40]!r} is neither a number nor written as "
            "2024-12-31 23:59:59. Write the times in one of those ways."
        )
    seconds = (moments - moments.min()).dt.total_seconds()
    if not on_clock.all():
        return seconds
    # A clock that goes back by over half a day has passed midnight. That can be told only of rows that are in order.
    since = _steps_back(places.assign(time=seconds))
    within = [places[role] for role in places if role != "time"]
    passed = since < -_DAY / 2
    doubtful = ((since < 0) & ~passed) | since.between(_DAY / 2, _DAY, "right")
    span = seconds.groupby(within).transform("max") - seconds.groupby(within).transform("min")
    if (doubtful := doubtful & (span > _DAY / 2)).any():
        raise SufficeError(
            f"{file}, row {doubtful.idxmax()}: the clock times of this case may cross midnight, and its rows are not "
            "in order. Write the date with each time."
        )
    return seconds + _DAY * passed.groupby(within).cumsum()


def _note_uneven(spacing: Any, file: str) -> None:
    if spacing.size and np.ptp(spacing) > 0.5 * np.median(spacing):
        note(f"The times in {file} are unevenly spaced. Each counts as one step, however long the wait before it.")


def _by_case(text: pd.DataFrame, case: str, file: str) -> pd.DataFrame:
    """A value that belongs to a whole case may be given in any of its rows. Cases are indexed by their first row."""
    each = text.groupby(text[case].to_numpy(), sort=False)
    for column, counts in each.nunique().items():
        if counts.max() > 1:
            raise SufficeError(f"{file}: case {counts.idxmax()!r} has several values of {column!r}. Give it one.")
    return each.first().set_axis(text.index[~text[case].duplicated()])
