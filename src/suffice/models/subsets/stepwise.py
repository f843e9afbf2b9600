"""Forward selection by Wilks' lambda: stepwise discriminant analysis, with prices."""

from collections.abc import Callable

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.models.gaps import class_means


def stepwise(values: Floats, labels: Ints, most: int, price_weight: Callable[[Ints], Floats]) -> Ints:
    """The best `most` features, best first. `price_weight` scales each one's merit, given those already chosen.

    A pivoted Cholesky factor spares the features x features matrices.
    """
    rows, features = values.shape
    total = (values - values.mean(axis=0)).astype(np.float64) / np.sqrt(rows)
    residuals = total, total - class_means(total, labels)[labels]
    # With few rows to a feature, most of what looks like correlation is chance.
    ridge = 1e-6 + 0.5 * min(features / rows, 2.0) ** 2
    steps = min(features, most)
    grams = [table.T @ table if features <= 4 * steps else None for table in residuals]
    left = np.array([np.einsum("rf,rf->f", table, table) + ridge for table in residuals])
    factors = np.zeros((2, steps, features))
    order = np.empty(steps, np.int64)
    for step in range(steps):
        merit = np.log(left[0] / left[1]) * price_weight(order[:step])
        merit[order[:step]] = -np.inf
        order[step] = best = merit.argmax()
        for side, (table, gram, factor) in enumerate(zip(residuals, grams, factors, strict=True)):
            shared = table[:, best] @ table if gram is None else gram[best]
            factor[step] = (shared - factor[:step, best] @ factor[:step]) / np.sqrt(left[side, best])
            left[side] = np.maximum(left[side] - factor[step] ** 2, ridge)
    return order
