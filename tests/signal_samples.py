"""Invented series and sounds."""

import numpy as np

WORDS = {"rise": (400, 1400), "fall": (1400, 400), "dip": (400, 250)}


def drifts(cases, seed=0, steps=40, channels=2):
    """Noise that echoes from step to step. From step 10, the first channel drifts up, down or nowhere."""
    rng = np.random.default_rng(seed)
    truth, noise = np.arange(cases) % 3, rng.normal(size=(cases, channels, steps + 2))
    X = (noise[..., 2:] + noise[..., 1:-1] + noise[..., :-2]) / 2
    X[:, 0] += 0.25 * (truth[:, None] - 1) * np.maximum(np.arange(steps) - 10, 0)
    return X, np.array(["down", "level", "up"])[truth]


def word(name, seed, rate=16_000, seconds=0.6):
    """A glide with overtones, over a hum of many tones. It is a function of time, and so the same at any rate."""
    rng, time = np.random.default_rng(seed), np.arange(round(seconds * rate)) / rate
    start, end = np.array(WORDS[name]) * rng.uniform(0.85, 1.15)
    phase = 2 * np.pi * (start * time + (end - start) * np.maximum(time - 0.1, 0) ** 2 / 1.2)
    hum = np.sin(2 * np.pi * np.outer(time, rng.uniform(100, 3500, 12)) + rng.uniform(0, 7, 12)).sum(axis=1)
    return rng.uniform(0.02, 0.05) * (np.sin(phase) + 0.4 * np.sin(2 * phase) + 0.1 * hum)


def words(count, seed=0, rate=16_000):
    names = [list(WORDS)[number % 3] for number in range(count)]
    return [word(name, 1000 * seed + number, rate) for number, name in enumerate(names)], np.array(names)


def assert_alike(first, second, atol=1e-6):
    assert first.label.tolist() == second.label.tolist()
    assert first.cost.tolist() == second.cost.tolist()
    assert first.reason.tolist() == second.reason.tolist()
    np.testing.assert_allclose(first.proba, second.proba, atol=atol)
