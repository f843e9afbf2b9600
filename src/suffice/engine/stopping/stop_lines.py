"""How sure a case must be to stop, found by asking the stopping rule itself, so that it holds for any rule."""

import numpy as np
import scipy

from suffice.arrays import Floats, Ints
from suffice.engine.stopping.protocol import Stopping, continuations_of

_LOG_ODDS = np.linspace(-25, 25, 1001)


def stop_line(stopping: Stopping, threshold: float, belief: Floats, worth: Floats, label: int, nearest: bool) -> Floats:
    """For each state of one case, the probability of `label` above which it would stop; NaN if there is none.

    The other classes keep their proportions, and the next feature its worth. It is 0 where any belief would stop.
    A rule may also stop between two ranges in which it goes on. With `nearest`, a case in that gap gets the gap's edge.
    """
    others = np.where(np.arange(belief.shape[1]) == label, 0.0, belief.astype(np.float64) + 1e-30)
    tried = (others / others.sum(axis=1, keepdims=True))[:, None] * scipy.special.expit(-_LOG_ODDS)[:, None]
    tried[:, :, label] = scipy.special.expit(_LOG_ODDS)
    continuations = np.array([continuations_of(stopping, own, worth[steps], steps) for steps, own in enumerate(tried)])
    goes_on = (continuations > threshold) | np.isnan(worth)[:, None]
    if nearest:
        last = slice(len(belief) - 1, None)
        stops = continuations_of(stopping, belief[last].astype(np.float64), worth[-1], len(belief) - 1)[0] <= threshold
        goes_on[-1] &= ~(stops & (scipy.special.expit(_LOG_ODDS) > belief[-1, label]))
    stopped: Ints = goes_on[:, ::-1].argmax(axis=1)  # the count of the surest beliefs that all stop
    return np.select([~goes_on.any(axis=1), stopped == 0], [0.0, np.nan], scipy.special.expit(_LOG_ODDS[-stopped]))
