"""Classes for a scene that has no labels: k-means on a sample of its pixels."""

import warnings
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from suffice.arrays import Floats
from suffice.errors import SufficeError
from suffice.raster.band_matching import Match
from suffice.raster.classifiers import Answers, TileClassifier
from suffice.raster.legend import Legend
from suffice.raster.rasters import Scene
from suffice.raster.scene_notes import SceneNotes

MOST_CLUSTERS = 250
_SAMPLE_PIXELS = 50_000
_SAMPLE_CELLS = 2**22
_SAMPLE_TILES = 200


@dataclass(frozen=True, eq=False)
class Centres:
    mean: Floats  # of each band
    spread: Floats
    centres: Floats  # clusters x bands, in standard units

    def answer(self, values: Floats, names: tuple[str, ...]) -> Answers:
        """The nearest centre, over the bands that a pixel has. Its confidence is how much nearer than the next."""
        known = ~np.isnan(values.T)
        own = np.where(known, (values.T - self.mean) / self.spread, 0)
        squares = (own**2).sum(axis=1, keepdims=True) - 2 * own @ self.centres.T + known @ self.centres.T**2
        nearest, second = np.sqrt(np.partition(squares, 1, axis=1)[:, :2].clip(0)).T
        margin = np.divide(second - nearest, second, np.zeros(len(own)), where=second > 0)
        return Answers(squares.argmin(axis=1), margin, known)


def cluster_classifier(scene: Scene, k: int, seed: int) -> TileClassifier:
    if not isinstance(k, Integral) or not 2 <= k <= MOST_CLUSTERS:
        raise SufficeError(f"The count of clusters is {k!r}. Give a whole number from 2 to {MOST_CLUSTERS}.")
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from threadpoolctl import threadpool_limits

    places = np.flatnonzero([not band.bad for band in scene.bands])
    sample = scene.sample(places.tolist(), min(_SAMPLE_PIXELS, _SAMPLE_CELLS // places.size), _SAMPLE_TILES, seed)
    varies = np.fmax.reduce(sample, axis=1, initial=-np.inf) > np.fmin.reduce(sample, axis=1, initial=np.inf)
    places = places[varies]
    sample = sample[varies].T
    too_few = SufficeError(f"{scene.name} has fewer than {k} different pixels with data. Ask for fewer clusters.")
    if not places.size or len(sample) < k:
        raise too_few
    mean = np.nanmean(sample, axis=0)
    spread = np.nanstd(sample, axis=0)
    with threadpool_limits(1), warnings.catch_warnings():  # with one thread, the same centres on any machine's cores
        warnings.simplefilter("ignore", ConvergenceWarning)
        fitted = KMeans(k, n_init=3, random_state=seed).fit(np.nan_to_num((sample - mean) / spread))
    if not (sizes := np.bincount(fitted.labels_, minlength=k)).all():
        raise too_few
    centres = Centres(mean, spread, fitted.cluster_centers_[np.argsort(-sizes, kind="stable")])
    legend = Legend.of([f"cluster {number}" for number in range(1, k + 1)], places.size, SceneNotes())
    return TileClassifier(centres, Match.plain([scene.bands[place].name for place in places], places.tolist()), legend)
