"""suffice fit, on series and speech."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import suffice
from suffice.cli.options import GoalOptions
from suffice.cli.signals import SignalOptions, refuse_options
from suffice.cli.summary import show_curve, show_estimates
from suffice.cli.terminal import say, show
from suffice.data.names import unified_labels
from suffice.errors import listed
from suffice.io.audio import is_audio, sounds_under
from suffice.io.clips import beside, read_sounds
from suffice.io.options import ReadOptions
from suffice.io.outputs import check_output
from suffice.io.sequences import read_series
from suffice.io.tables import open_table, require_filled
from suffice.io.ts_file import is_ts


def kind_of(
    data: str, label: str | None, method: str, options: SignalOptions, ignore: Sequence[str], reading: ReadOptions
) -> str | None:
    """Whether the data is series or speech; None for any other."""
    if is_ts(data) or options.case or options.time or options.channel:
        return "series"
    if options.audio or options.bank or is_audio(data) or _is_folder_of_sound(data, label):
        return "speech"
    if method in ("sequential", "early") and not ignore and _lists_sounds(data, reading):
        return "speech"
    return "series" if method == "early" else None


def _is_folder_of_sound(data: str, label: str | None) -> bool:
    return os.path.isdir(data) and (label is None or bool(sounds_under(Path(data))))


def _lists_sounds(data: str, reading: ReadOptions) -> bool:
    """Whether a table begins by naming a clip that exists."""
    if not os.path.isfile(data):  # a pipe can be read only once
        return False
    with warnings.catch_warnings(action="ignore"), open_table(data, reading) as table:  # it will be read again
        return any(is_audio(cell) and beside(data, cell).is_file() for cell in table.first_row)


def fit_signals(
    kind: str,
    data: str,
    output: Path,
    label: str | None,
    group: str | None,
    ignore: Sequence[str],
    keep: Sequence[str],
    options: SignalOptions,
    goal: GoalOptions,
    reading: ReadOptions,
    settings: dict[str, Any],
    unused: dict[str, object],
) -> None:
    """`settings` go to the estimator. `unused` are the options that only tables take."""
    foreign = {"ignore": ignore, "keep": keep} if kind == "speech" else {"audio": options.audio, "bank": options.bank}
    refuse_options(unused | foreign, kind)
    check_output(output, [data, goal.mistake_costs])

    layout = options.given() | {"label": label or "label"}
    carried = [group] if group else []
    layout.pop("bank", None)
    if kind == "speech":
        found = read_sounds(data, layout, carried, reading)
        check_output(output, found.about[found.layout["audio"]] if output.exists() else [])
    else:
        found = read_series(data, layout, carried, reading, ignore=ignore, keep=keep)
    for name in (found.layout["label"], *carried):
        require_filled(found.about[name], data)
    labels = unified_labels(found.about[found.layout["label"]])
    arguments = goal.arguments(labels.unique().tolist())
    say(f"Read {len(labels):,} {'clips' if kind == 'speech' else 'series'} of {labels.nunique():,} classes.")
    if found.channels:
        say(f"The channels are {listed(found.channels, 20)}.")

    front_end = suffice.SpeechFrontEnd(bank=options.bank or "mel") if kind == "speech" else None
    model = suffice.EarlyClassifier(front_end, **arguments, **settings)
    model.fit(found.cases, labels, groups=found.about[group] if group else None)
    plan = replace(model.plan_, channels=found.channels, layout=found.layout)
    suffice.save(plan, output)
    say(f"Saved {output}.")
    show_estimates(plan, "reading everything")
    show_curve(plan)
    show()
    show(f"Costs are {'frames of 10 ms' if kind == 'speech' else 'time steps'}.")
