"""Fits the chains of states."""

from collections.abc import Sequence

import numpy as np
from numpy import float32

from suffice.arrays import Floats, Ints
from suffice.models.series.series import Series
from suffice.models.series.states import Framing, States, align

_FRAMES = 60  # in a typical case
_DIMENSIONS = 32
_LINKS = 10
_ROUNDS = 2
_POOLED = 1.5  # frames for each dimension that a state borrows from the covariance of all states
_RIDGE = 1e-3
_SAMPLE_CELLS = 2**21


def fit_states(
    series: Series, noisy_series: Series, truth: Ints, splits: Sequence[tuple[Ints, Ints]], looks: Ints
) -> tuple[States, Floats]:
    """Fit on `noisy_series`. Also return the held-out scores of `series`, as look x case x class."""
    framing = fit_framing(noisy_series)
    frames = framing.frames(noisy_series)
    held_out = np.zeros((looks.size, truth.size, truth.max() + 1))
    for fitted, held in splits:
        score_held(fit_chains(framing, frames.take(fitted), truth[fitted]), series, held, looks, held_out)
    return fit_chains(framing, frames, truth), held_out


def score_held(states: States, series: Series, held: Ints, looks: Ints, scores: Floats) -> None:
    """Fill in these cases' scores, in an array of look x case x class."""
    work = states.begin(scores.shape[1])
    for look, (begin, end) in enumerate(zip([0, *looks[:-1]], looks, strict=True)):
        rows = held[series.length[held] >= end]
        scores[look, rows] = states.advance(work, series, rows, look, begin, end)


def fit_framing(series: Series) -> Framing:
    """The main components of the last few steps. The labels have no say."""
    channels = series.values.shape[1]
    stride = max(1, round(np.median(series.length) / _FRAMES))
    if channels < 4:  # one step says little, so the frame takes in the shape around it
        lag = np.union1d([0, 1, 2], stride * np.array([1, 2, 4, 8]))
    else:
        lag = stride * np.array([0, 2, 4] if channels < 100 else [0])
    size = lag.size * channels
    whole = Framing(stride, lag, np.eye(size, dtype=float32).reshape(lag.size, channels, size), np.zeros(size, float32))
    stacked = whole.frames(
        series.take(slice(None, None, 1 + series.length.sum() * size // stride // _SAMPLE_CELLS))
    ).values
    variance, axes = np.linalg.eigh(np.atleast_2d(np.cov(stacked, rowvar=False, bias=True)))
    variance = variance[::-1][:_DIMENSIONS]
    axes = axes[:, ::-1][:, :_DIMENSIONS]
    projection = np.ascontiguousarray(axes / np.sqrt(variance.clip(0) + _RIDGE * variance.mean() + 1e-12), float32)
    return Framing(stride, lag, projection.reshape(lag.size, channels, -1), stacked.mean(axis=0) @ projection)


def fit_chains(
    framing: Framing, frames: Series, truth: Ints, most_links: int = _LINKS, rounds: int = _ROUNDS
) -> States:
    """Cut each case into equal parts, one for each state. Then fit the states and move the cuts, in turn."""
    typical = float(np.median(frames.length))
    links = int(np.clip(typical // 3, 1, most_links))
    each = [frames.values[start : start + length] for start, length in zip(frames.start, frames.length, strict=True)]
    own = [Series.of([each[row] for row in np.flatnonzero(truth == label)]) for label in range(truth.max() + 1)]
    link = [np.concatenate([np.arange(length) * links // length for length in cases.length]) for cases in own]
    mean, whiten, log_height = _gaussians(own, link, links)
    for _ in range(rounds):
        for label, cases in enumerate(own):
            apart = cases.values @ whiten[label].transpose(0, 2, 1) - mean[label][:, None]
            fit = log_height[label] - 0.5 * np.einsum("sfd,sfd->fs", apart, apart)
            align(np.ascontiguousarray(fit, np.float64), cases, link[label])
        mean, whiten, log_height = _gaussians(own, link, links)
    size = mean.shape[2]
    packed = whiten.reshape(-1, size, size)[:, *np.tril_indices(size)]
    start = 0.1 ** np.arange(links)
    mean, whiten, log_height = (
        np.ascontiguousarray(array) for array in (mean.reshape(-1, size).T, packed.T, log_height.ravel())
    )
    return States(framing, mean, whiten, log_height, start / start.sum(), min(0.5, links / typical))


def _gaussians(own: list[Series], link: list[Ints], links: int) -> tuple[Floats, Floats, Floats]:
    """For each class and state: the whitened mean, the whitening matrix and the log of the peak density."""
    size = own[0].values.shape[1]
    count, mean, scatter = (np.zeros((len(own), links, *shape)) for shape in ((1, 1), (size, 1), (size, size)))
    for label, cases in enumerate(own):
        for state in range(links):
            members = cases.values[link[label] == state]
            count[label, state] = len(members)
            mean[label, state, :, 0] = members.sum(axis=0) / (len(members) + 1)
            apart = members - mean[label, state, :, 0]
            scatter[label, state] = apart.T @ apart
    pooled = scatter.sum(axis=(0, 1)) / count.sum() + 1e-3 * np.eye(size)
    root = np.linalg.cholesky((scatter + _POOLED * size * pooled) / (count + _POOLED * size))
    whiten = np.linalg.inv(root)
    log_height = -np.log(np.diagonal(root, axis1=2, axis2=3)).sum(axis=2)
    return (whiten @ mean)[..., 0].astype(float32), whiten.astype(float32), log_height.astype(float32)
