"""The network's training kernels beside plain twins."""

import numpy as np
import pytest
from scipy.special import log_softmax

from suffice.engine.evidence.network import Network
from suffice.engine.evidence.scaling import fit_scaling
from suffice.engine.order.loss_weights import LossWeights
from suffice.training.evidence.adam import adam_step
from suffice.training.evidence.network import _batch, _scratch, _slopes
from suffice.training.evidence.network_kernels import walk_batch

FEATURES, BINS, CLASSES, UNITS, ROWS, STEPS = 6, 3, 3, 32, 8, 4


@pytest.fixture(scope="module")
def walked():
    rng = np.random.default_rng(0)
    shapes = (FEATURES, BINS, 2 * UNITS), 2 * UNITS, (CLASSES, UNITS), CLASSES, (UNITS, 16), 16
    scaling = fit_scaling(np.eye(FEATURES), np.arange(FEATURES), np.zeros(FEATURES, int))
    weights = (rng.normal(0, 0.3, shape).astype(np.float32) for shape in shapes)
    network = Network(scaling, np.zeros((FEATURES, BINS - 1), np.float32), *weights)
    places, label = rng.integers(-1, BINS, (ROWS, FEATURES)).astype(np.int8), rng.integers(CLASSES, size=ROWS)
    batch = _batch(places, label, np.ones(ROWS, np.float32), STEPS, network, False, rng)
    loss_weights = LossWeights.of(1 - np.eye(CLASSES), np.full(CLASSES, 1 / CLASSES))
    walk_batch(network, network.workspace(), batch, _scratch(np.ones(FEATURES), loss_weights, CLASSES, UNITS), ROWS)
    return network, batch


def states(batch):
    for row, taken in enumerate(batch.taken):
        for step in range(min(STEPS, np.sum(taken >= 0) + 1)):
            yield row, step, list(taken[:step])


def forward(network, places, known):
    hidden = np.maximum(network.start + network.table[known, places[known]].sum(axis=0, dtype=float), 0)
    heads = hidden[UNITS:] @ network.to_gain + network.gain_bias
    return log_softmax(network.to_class @ hidden[:UNITS] + network.class_bias), heads


def test_each_head_is_taught_its_features_gain_on_the_true_class(walked):
    network, batch = walked
    for row, step, known in states(batch):
        places, truth = batch.places[row], batch.label[row]
        now, heads = forward(network, places, known)
        unit = 0.4 * (1.01 - np.exp(2 * now).sum())
        for feature in range(FEATURES):
            gained = forward(network, places, [*known, feature])[0][truth] - now[truth]
            expected = 0 if feature in known or places[feature] < 0 else unit * heads[feature] - gained
            assert batch.gain_error[row, step, feature] == pytest.approx(expected, abs=0.02)


def test_the_gradient_is_the_slope_of_the_loss(walked):
    network, batch = walked
    found = _slopes(network, batch, np.tile(np.eye(BINS, dtype=np.float32), (FEATURES, 1, 1)), ROWS)

    def loss(model):
        """Log loss, plus a term whose slope in each head is the error that the batch holds."""
        total = 0
        for row, step, known in states(batch):
            log_belief, heads = forward(model, batch.places[row], known)
            total += 10 * batch.gain_error[row, step] @ heads - log_belief[batch.label[row]]
        return total / batch.taken.size

    for name, slope in zip(Network._fields[2:], found, strict=True):
        nudge = np.random.default_rng(1).normal(0, 1e-7, slope.shape)
        change = loss(network._replace(**{name: getattr(network, name) + nudge})) - loss(network)
        assert change == pytest.approx(np.sum(slope * nudge), rel=0.01), name


def test_adam_step():
    rng = np.random.default_rng(0)
    weights, slope, first, second = rng.uniform(0.1, 1, (4, 50)).astype(np.float32)
    expected = 0.999 * weights - 0.01 * (0.9 * first + 0.1 * slope) / np.sqrt(0.99 * second + 0.01 * slope**2)
    adam_step(weights, slope, np.array([first, second]), np.float32(0.01), np.float32(0.001))
    np.testing.assert_allclose(weights, expected, atol=1e-6)
