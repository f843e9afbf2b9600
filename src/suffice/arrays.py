"""Short names for arrays. They tell the reader what is inside; NumPy's own types cannot follow mixed arithmetic."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[Any]
type Ints = NDArray[Any]
type Flags = NDArray[Any]
type Labels = NDArray[Any]


def unmasked(given: Any) -> Any:
    """With NaN, or None among text, for each masked entry. np.asarray would bring back what lies under it."""
    if isinstance(given, list | tuple) and given and isinstance(given[0], np.ma.MaskedArray):
        return [unmasked(own) for own in given]
    if not np.ma.is_masked(given):
        return given
    return np.where(given.mask, np.nan if given.dtype.kind in "biuf" else np.array(None), given.data)
