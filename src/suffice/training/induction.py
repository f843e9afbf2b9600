"""The best shape of a boundary, by backward induction over the paths of some rows.

At the last step every case stops. One step earlier, the boundary goes where it leaves the least loss plus cost, given
what follows; and so on back to the first. Each price of a mistake gives one boundary, and they nest into a family.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import softmax

from suffice.arrays import Floats, Ints
from suffice.engine.calibration import tempered
from suffice.engine.stopping.boundary import KNOTS, SUREST, Boundary
from suffice.training.calibration import fit_calibration

_RATES = np.geomspace(0.3, 3e-5, 32)  # what a typical feature costs, in typical mistakes
_REALISED = 0.25  # the weight of a row's own mistakes; the rest goes to its expected loss, which has far less noise


def induced(paths: Floats, truth: Ints, prior: Floats, loss: Floats, price: Floats, exact: bool) -> Boundary:
    """`paths` are class x row x step, in logs. `price` is each step's, in typical prices.

    Unless the densities are `exact`, the expected losses come from probabilities that are calibrated on these rows.
    """
    classes, rows, steps = paths.shape
    rule = Boundary.of(np.zeros((steps + 1, KNOTS.size)), prior)
    belief = softmax(paths, axis=0).reshape(classes, -1).T
    answer = (belief @ loss).argmin(axis=1)
    true = np.repeat(truth, steps)
    if not exact:
        known = np.tile(np.arange(1, steps + 1), rows)
        belief = tempered(fit_calibration(belief, known, true, prior), belief, known)
    now = (1 - _REALISED) * np.einsum("st,st->s", belief, loss.T[answer]) + _REALISED * loss[true, answer]
    now = now.reshape(rows, steps) / (prior @ loss.max(axis=1))
    top = np.partition(paths + rule.with_loss(loss).offset[:, None, None], -2, axis=0)
    bounds = best_bounds(np.minimum(top[-1] - top[-2], SUREST), now, price, _RATES)
    # Neighbouring rates share their noise out, and a cheaper feature never narrows a boundary.
    bounds = np.sort(uniform_filter1d(bounds, 3, mode="nearest"), axis=1).clip(0) + 1e-9 * np.arange(-_RATES.size, 0)
    for step, own in enumerate(bounds, 1):
        rule.height[step] = np.interp(KNOTS, [-1, *own, own[-1] + 100], [*range(_RATES.size + 1), _RATES.size + 100])
    return rule


def best_bounds(ratio: Floats, now: Floats, price: Floats, rates: Floats) -> Floats:
    """Step x rate, for all steps but the last: the log ratio under which a case goes on.

    `ratio` and `now`, the loss of stopping, are row x step.
    """
    rows, steps = ratio.shape
    bounds = np.zeros((steps - 1, rates.size))
    ahead = np.tile(now[:, -1:], rates.size)
    for step in reversed(range(steps - 1)):
        ranked = np.argsort(ratio[:, step])
        ahead = ahead + price[step + 1] * rates
        saved = np.cumsum(np.vstack([0 * rates, (now[:, step, None] - ahead)[ranked]]), axis=0)
        edges = np.concatenate([[0], (ratio[ranked[1:], step] + ratio[ranked[:-1], step]) / 2, [ratio[:, step].max()]])
        bounds[step] = edges[saved.argmax(axis=0)] * (1 + 1e-12 * (saved.argmax(axis=0) == rows))
        ahead = np.where(ratio[:, step, None] < bounds[step], ahead, now[:, step, None])
    return bounds
