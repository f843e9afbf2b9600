"""The optimiser of every network."""

import numpy as np
from numpy import float32

from suffice.arrays import Floats
from suffice.runtime.compiled import kernel


@kernel
def adam_step(weights: Floats, slope: Floats, moments: Floats, rate: float32, decay: float32) -> None:
    """AdamW (Loshchilov and Hutter, 2019) on flat arrays."""
    first, second = moments[0], moments[1]
    for index in range(weights.size):
        # The small terms keep the moments of an untouched weight from decaying into slow subnormals.
        first[index] = float32(0.9) * first[index] + float32(0.1) * slope[index] + float32(1e-30)
        second[index] = float32(0.99) * second[index] + float32(0.01) * slope[index] * slope[index] + float32(1e-20)
        weights[index] -= rate * first[index] / (np.sqrt(second[index]) + float32(1e-6)) + decay * weights[index]
