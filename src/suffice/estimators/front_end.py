"""The speech front end, as a scikit-learn transformer."""

from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from suffice.arrays import Floats, Labels
from suffice.errors import SufficeError, check_count
from suffice.models.series.speech import Front, as_clips, edges_1970, mel_edges

_MOST_BANDS = 64
_HIGHEST = 7600.0  # Hz; speech holds little above it


@dataclass(eq=False, repr=False)
class SpeechFrontEnd(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turns each clip into features x frames, 100 frames a second. No frame depends on later sound, or on the gain.

    The features are each band's log energy less their mean, the change in log energy since the last frame, and the
    log energy below that of the loudest frame so far. A clip is an array of samples, or of samples x channels, or a
    (samples, rate) pair such as `soundfile.read` returns.

    Parameters
    ----------
    rate : int, optional
        In Hz, of the clips that come without one.
    bank : {"mel", "1970"}
        Mel bands, or the 23 filters of Newman and Reisine's Table 4.
    bands : int
        The count of mel bands.
    highest : float, optional
        The top of the mel bands in Hz. By default, 95% of what the training clips' lowest rate holds, up to 7,600.

    Attributes
    ----------
    front_ : Front
        The filters and the rate.

    Examples
    --------
    >>> noise = np.random.default_rng(0).normal(size=4000)
    >>> suffice.SpeechFrontEnd(8000, bank="1970").fit_transform([noise])[0].shape
    (25, 50)
    """

    rate: int | None = None
    _: KW_ONLY
    bank: str = "mel"
    bands: int = 24
    highest: float | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Set the filters. Nothing is learnt from the clips but their rates.

        Parameters
        ----------
        X : list of clips
            Each is samples, samples x channels, or a (samples, rate) pair.
        y : ignored
            For pipelines.

        Returns
        -------
        self
            Fitted.

        Examples
        --------
        >>> suffice.SpeechFrontEnd().fit([(np.zeros(800), 8000)]).front_.rate
        8000
        """
        rates = {rate for _, rate in as_clips(X, self.rate)}
        if self.bank not in ("mel", "1970"):
            raise SufficeError(f"There is no bank {self.bank!r}. Choose 'mel' or '1970'.")
        check_count("bands", self.bands, 2, _MOST_BANDS)
        highest = min(0.475 * min(rates), _HIGHEST) if self.highest is None else self.highest
        if not isinstance(highest, Real) or not 1500 <= highest <= min(rates) / 2:
            raise SufficeError(f"highest is {highest!r}. Give from 1,500 Hz to half the rate, {min(rates) // 2:,} Hz.")
        edges = mel_edges(self.bands, highest) if self.bank == "mel" else edges_1970()
        self.front_: Front = Front(edges, self.rate or (min(rates) if len(rates) == 1 else None))
        return self

    def transform(self, X: Any) -> list[Floats]:
        """Turn clips into frames. Frame k ends (k + 1) / 100 seconds into its clip.

        Parameters
        ----------
        X : list of clips
            Each is samples, samples x channels, or a (samples, rate) pair.

        Returns
        -------
        list of arrays of shape (features, frames)
            One for each clip.

        Examples
        --------
        >>> clips = [np.sin(np.arange(800))]
        >>> suffice.SpeechFrontEnd(8000).fit(clips).transform(clips)[0].shape
        (26, 10)
        """
        check_is_fitted(self, "front_")
        return [frames.T for frames in self.front_.frames(X)]

    def get_feature_names_out(self, input_features: Any = None) -> Labels:
        """Name the features of a frame.

        Parameters
        ----------
        input_features : ignored
            For pipelines.

        Returns
        -------
        array of str
            The bands, and then the two of energy.

        Examples
        --------
        >>> suffice.SpeechFrontEnd(8000, bands=8).fit([np.zeros(800)]).get_feature_names_out().size
        10
        """
        check_is_fitted(self, "front_")
        return np.array(self.front_.names, dtype=object)
