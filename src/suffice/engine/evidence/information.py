"""The information that each feature holds about the class, under a mixture's forecast of it."""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from suffice.arrays import Floats, Ints
from suffice.runtime.compiled import inlined, inner
from suffice.runtime.simd import WIDE, aligned, at_least, at_most, root, store, wide_load, wide_zeros
from suffice.runtime.vector_math import quick_log

POINTS = 10  # of the grid over a feature's likely values
REACH = 2.5  # of that grid, in standard deviations of the whole forecast
_SPACING = 2 * REACH / (POINTS - 1)
BLUR = 0.15 * _SPACING**2  # a narrower component would fall between the points


class Forecast(NamedTuple):
    mean: Floats  # slot x feature, padded to wide vectors
    variance: Floats
    # The components that were drawn, those of a class side by side:
    slot: Ints
    label: Ints
    share: Floats
    widening: Floats  # a Student-t that has been surprised expects more spread
    class_share: Floats
    # Scratch, for one vector of features at a time:
    present: Ints
    bumps: Floats
    joint: Floats  # class present x point x lane; the last plane is their sum


def empty_forecast(components: int, classes: int, features: int) -> Forecast:
    return Forecast(
        aligned((components, features)),
        aligned((components, features)),
        np.empty(components, np.int64),
        np.empty(components, np.int64),
        np.empty(components, float32),
        np.empty(components, float32),
        np.empty(classes, float32),
        np.empty(classes, np.int64),
        aligned((components, 2, WIDE)),
        aligned((classes + 1, POINTS, WIDE)),
    )


@inner
def expected_information(forecast: Forecast, drawn: int, likeness: Floats, gain: Floats) -> None:
    """Write the uncertainty now less its mean over the grid of values that each feature may take."""
    for feature in range(0, gain.size, WIDE):
        _place_bumps(forecast, drawn, feature)
        present = _fill_joint(forecast, drawn)
        store(forecast.bumps, (0, 0, 0), _information(forecast, present, likeness))
        for lane in range(min(WIDE, gain.size - feature)):
            gain[feature + lane] = forecast.bumps[0, 0, lane]


@inlined
def _place_bumps(forecast: Forecast, drawn: int, feature: int) -> None:
    """Each component's place and narrowness, in standard deviations of the whole forecast."""
    centre, square = wide_zeros(), wide_zeros()
    for index in range(drawn):
        mean = wide_load(forecast.mean, (forecast.slot[index], feature))
        variance = wide_load(forecast.variance, (forecast.slot[index], feature)) * forecast.widening[index]
        centre += forecast.share[index] * mean
        square += forecast.share[index] * (mean * mean + variance)
    precision = 1 / at_least(square - centre * centre, 1e-7)
    sharpness = root(precision)
    for index in range(drawn):
        offset = (wide_load(forecast.mean, (forecast.slot[index], feature)) - centre) * sharpness
        variance = wide_load(forecast.variance, (forecast.slot[index], feature)) * forecast.widening[index]
        # A component beyond the grid is drawn at its edge: being far off is the very thing that informs.
        store(forecast.bumps, (index, 0, 0), at_most(at_least(offset, -REACH), REACH))
        store(forecast.bumps, (index, 1, 0), 1 / root(11 * (variance * precision + BLUR)))


@inlined
def _fill_joint(forecast: Forecast, drawn: int) -> int:
    """Sum each class's components on the grid. The bump (1 - u^2)^4, of variance 1/11, stands in for a density."""
    joint = forecast.joint
    present = 0
    for index in range(drawn):
        if index == 0 or forecast.label[index] != forecast.label[index - 1]:
            forecast.present[present] = forecast.label[index]
            for point in range(POINTS):
                store(joint, (present, point, 0), wide_zeros() + 1e-12)
            present += 1
        narrow = wide_load(forecast.bumps, (index, 1, 0))
        away = (-REACH - wide_load(forecast.bumps, (index, 0, 0))) * narrow
        stride = narrow * _SPACING
        height = narrow * forecast.share[index]
        for point in range(POINTS):
            bump = at_least(1 - away * away, 0)
            bump *= bump
            store(joint, (present - 1, point, 0), wide_load(joint, (present - 1, point, 0)) + bump * bump * height)
            away += stride
    for point in range(POINTS):
        store(joint, (present, point, 0), wide_zeros())
    for plane in range(present):
        mass = wide_zeros()
        for point in range(POINTS):
            mass += wide_load(joint, (plane, point, 0))
        scale = forecast.class_share[forecast.present[plane]] / mass
        for point in range(POINTS):
            cell = wide_load(joint, (plane, point, 0)) * scale
            store(joint, (plane, point, 0), cell)
            store(joint, (present, point, 0), wide_load(joint, (present, point, 0)) + cell)
    return present


@inlined
def _information(forecast: Forecast, present: int, likeness: Floats) -> Any:
    joint = forecast.joint
    information = wide_zeros()
    for point in range(POINTS):
        cell = wide_load(joint, (present, point, 0))
        information -= cell * quick_log(cell)
    for plane in range(present):
        label = forecast.present[plane]
        before = float32(0) if likeness.size else forecast.class_share[label]
        for other in range(present if likeness.size else 0):
            before += likeness[label, forecast.present[other]] * forecast.class_share[forecast.present[other]]
        per_before = float32(1) / before
        for point in range(POINTS):
            cell = wide_load(joint, (plane, point, 0))
            alike = wide_zeros() if likeness.size else cell
            for other in range(present if likeness.size else 0):
                alike += likeness[label, forecast.present[other]] * wide_load(joint, (other, point, 0))
            information += cell * quick_log(alike * per_before)
    return information
