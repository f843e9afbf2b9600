"""Series and speech on the command line: their options, and how they are read for a saved model."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Literal, cast

from cyclopts import Group, Parameter

from suffice.errors import SufficeError
from suffice.io.options import ReadOptions

if TYPE_CHECKING:
    from suffice.io.signals import Signals
    from suffice.plans.plan import Plan
    from suffice.plans.series import EarlyPlan

_GROUP = Group("Series and speech", sort_key=4)


@dataclass(frozen=True, kw_only=True)
class LayoutOptions:
    """How a table holds series or clips. A model remembers those that it was fitted with.

    Parameters
    ----------
    case
        In a long table, with a row for each time step: the column that names the series.
    time
        The column that orders a series' rows. Default: time, timestamp, step or t; else the order of the file.
    channel
        The column that names the channel, if each row holds one value.
    audio
        The column that holds the paths of audio files.
    """

    case: str | None = None
    time: str | None = None
    channel: str | None = None
    audio: str | None = None

    def given(self) -> dict[str, str]:
        return {role: name for role, name in asdict(self).items() if name is not None}

    def refuse(self) -> None:
        """For a model of tables."""
        refuse_options(self.given(), "a model of tables")


@dataclass(frozen=True, kw_only=True)
class SignalOptions(LayoutOptions):
    """
    Parameters
    ----------
    bank
        The filters for speech: mel (the default), or 1970 for those of the paper.
    """

    bank: Literal["mel", "1970"] | None = None


Layout = Annotated[LayoutOptions, Parameter(name="*", group=_GROUP)]
Signal = Annotated[SignalOptions, Parameter(name="*", group=_GROUP)]
AS_TRAINED = LayoutOptions()
NO_SIGNAL = SignalOptions()


def refuse_options(options: Mapping[str, object], what: str) -> None:
    if given := [name for name, value in options.items() if value]:
        raise SufficeError(f"--{given[0].replace('_', '-')} does not apply to {what}. Leave it out.")


def read_for(
    model: Plan,
    path: str,
    options: LayoutOptions,
    reading: ReadOptions,
    carried: Sequence[str | None],
    label: str | None = None,
    labelled: bool = False,
) -> Signals:
    """Read new cases as the model's training cases were read, unless the options say otherwise."""
    from suffice.io.clips import read_sounds
    from suffice.io.sequences import read_series

    plan = cast("EarlyPlan", model)
    label = label or plan.layout.get("label", "label")
    given = options.given() | ({"label": label} if labelled else {})
    names = [name for name in carried if name]
    if plan.reads == "speech":
        refuse_options({role: given.get(role) for role in ("case", "time", "channel")}, "a model of speech")
        return read_sounds(path, given, names, reading)
    refuse_options({"audio": options.audio}, "a model of series")
    layout = {role: name for role, name in plan.layout.items() if role != "label"} | given
    # Where the model has no names for its channels, every other column would be taken for one.
    return read_series(path, layout, names, reading, plan.channels, spare=[] if labelled else [label])
