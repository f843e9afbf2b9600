"""Whether a plan for series or speech hangs together, and gives its kernels what they take for granted."""

from typing import Any

import numpy as np

from suffice.models.series.convolutions import Convolutions
from suffice.models.series.readout import Readout
from suffice.models.series.series import MOST_CHANNELS, MOST_VALUES
from suffice.models.series.states import States
from suffice.runtime.validation import Sizes, demand, demand_within
from suffice.storage.frontier_validation import check_choice, check_classes, check_frontier

_FARTHEST = 2**40  # steps; it keeps the kernels' index arithmetic from wrapping


def check_early_plan(plan: Any) -> None:
    fitted = plan.fitted
    sizes = check_classes(fitted.frontier.classes, fitted.reader.prior)
    check_reader(fitted.reader, sizes)
    demand(plan.channels is None or len(plan.channels) == sizes["channels"], "names of channels")
    for frontier in filter(None, (fitted.frontier, fitted.hasty_frontier)):
        demand(frontier.classes.size == sizes["classes"] and frontier.features.size == sizes["looks"] + 1, "frontier")
        check_frontier(frontier, len(fitted.frontier.rules), sizes["looks"] + 1)
    check_choice(plan, len(fitted.frontier.rules))
    if (front := plan.front) is not None:
        sizes.of(front, edges="f8 channels")
        demand(front.edges.size > 2 and (np.diff(front.edges, prepend=0) > 0).all(), "bands")
        demand(0 <= front.pause <= _FARTHEST, "pause")


def check_reader(reader: Any, sizes: Sizes) -> None:
    """Set the counts of "channels" and "looks" in `sizes`."""
    sizes.of(reader.scale, centre="f8 channels", gain="f8 channels", order="i8 channels")
    demand_within(reader.scale.order, 0, sizes["channels"], "channel")
    sizes.of(reader, looks="i8 looks", taught="b1 looks classes", weight=f"f8 looks {len(reader.experts) + 1}")
    sizes.of(reader, worth=f"f8 {sizes['looks'] + 1}")
    demand(0 < sizes["channels"] <= MOST_CHANNELS and reader.experts, "count of channels or experts")
    demand_within(reader.looks, 1, MOST_VALUES // sizes["channels"] + 1, "looks")
    demand(sizes["looks"] and (np.diff(reader.looks) > 0).all(), "looks")
    for expert in reader.experts:
        {Readout: _check_readout, States: _check_states}[type(expert)](expert, sizes.copy(), reader.looks)
    sizes.of(reader, reliance="f8 channels?")
    if (vocabulary := reader.vocabulary) is not None:
        sizes.of(vocabulary, weight="f8 2", hurdle="f8 looks classes")
        _check_states(vocabulary.states, Sizes(sizes, classes=sizes["classes"] + 1), reader.looks)


def _check_readout(readout: Any, sizes: Sizes, looks: Any) -> None:
    source = readout.source
    if isinstance(source, Convolutions):
        sizes.of(source, channel="i8 groups taps", lag="i8 groups taps", slope="f4 groups")
        sizes.of(source, weight="f4 groups taps filters", bias="f4 groups filters")
        demand_within(source.channel, 0, sizes["channels"], "channel")
        demand_within(source.lag, 0, _FARTHEST, "lag")
    else:
        sizes.of(source, looks="i8 looks", mix="f8 channels mixes", direction="f4 looks mixes n", frequency="f8 looks")
        demand(np.array_equal(source.looks, looks), "looks")
    demand(source.size, "count of features")
    sizes.of(readout, weight=f"f4 looks {source.size} classes", offset="f8 looks classes")


def _check_states(states: Any, sizes: Sizes, looks: Any) -> None:
    sizes.of(states.framing, lag="i8 taps", projection="f4 taps channels dimensions", centre="f4 dimensions")
    count = sizes["classes"] * states.start.size
    cells = sizes["dimensions"] * (sizes["dimensions"] + 1) // 2
    sizes.of(states, start="f8 links", mean=f"f4 dimensions {count}", whiten=f"f4 {cells} {count}")
    sizes.of(states, log_height=f"f4 {count}")
    demand_within(states.framing.lag, 0, _FARTHEST, "lag")
    demand(0 < states.framing.stride < _FARTHEST and 0 <= states.move <= 1 and count, "chains")
    demand((states.start >= 0).all(), "chains")
