"""Single-precision exp and log, for numbers and for vectors, in plain arithmetic: the C library's are far slower."""

from typing import Any

from numpy import float32

from suffice.runtime.compiled import inlined
from suffice.runtime.simd import at_least, floor, nearest_exponent, power_of_two


@inlined
def quick_exp(value: Any) -> Any:
    """exp to one part in 100,000, for values up to 80. Below -60 it stays there, clear of subnormals."""
    exponent = at_least(value, -60) * float32(1.442695)
    whole = floor(exponent)
    rest = exponent - whole
    series = float32(0.2414428) + rest * (float32(0.0520115) + rest * float32(0.0135342))
    return power_of_two(whole) * (float32(1.0000026) + rest * (float32(0.6930038) + rest * series))


@inlined
def quick_log(value: Any) -> Any:
    """log to within 0.00001, for values from 1e-37 to 1e37."""
    value = at_least(value, 1e-37)
    exponent = nearest_exponent(value)
    near = power_of_two(exponent)
    ratio = (value - near) / (value + near)
    square = ratio * ratio
    return exponent * float32(0.6931472) + ratio * (
        float32(2) + square * (float32(0.6666667) + square * float32(0.408))
    )
