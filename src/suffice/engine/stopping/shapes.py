"""The boundaries that a user can state, and their families."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
import scipy

from suffice.arrays import Floats
from suffice.engine.stopping.boundary import KNOTS, Boundary
from suffice.errors import SufficeError

_ON_THE_LINE = 1 - 1e-12  # a log ratio that equals the bound stops, however it was rounded
_HIGHEST = 600


@dataclass(frozen=True)
class Wald:
    """Wald's constant boundaries on ln(p1 / p0), where p0 is the density of the first of `classes_`.

    With more classes, the leader must beat every other: the first class by `-lower`, any other by `upper`.

    Parameters
    ----------
    alpha : float, default 0.05
        The chance of crossing for the second class when the first is true.
    beta : float, default 0.05
        The chance of the reverse.

    Attributes
    ----------
    upper, lower : float
        The two boundaries.

    Examples
    --------
    >>> wald = suffice.Wald(alpha=0.01, beta=0.10)
    >>> round(wald.upper, 3), round(wald.lower, 3)
    (4.5, -2.293)
    """

    alpha: float = 0.05
    beta: float = 0.05

    def __post_init__(self) -> None:
        _check("alpha", self.alpha, 1e-200, 1)
        _check("beta", self.beta, 1e-200, 1)
        if self.alpha + self.beta >= 1:
            raise SufficeError("alpha and beta sum to 1 or more, which guessing achieves. Give rates such as 0.05.")

    @property
    def upper(self) -> float:
        return float(np.log((1 - self.beta) / self.alpha))

    @property
    def lower(self) -> float:
        return float(np.log(self.beta / (1 - self.alpha)))

    @property
    def threshold(self) -> float:
        return -self.upper * _ON_THE_LINE

    def family(self, steps: int, prior: Floats) -> Boundary:
        """The stopping rule that holds this shape at every height. `threshold` picks the stated one.

        Parameters
        ----------
        steps : int
            The count of features at which a decision is forced.
        prior : array of shape (classes,)
            Each class's share of the cases.

        Returns
        -------
        Boundary
            With a row of heights for each count of features, from 0.

        Examples
        --------
        >>> len(suffice.Wald().family(4, np.array([0.5, 0.5])).height)
        5
        """
        stretch = np.append(self.upper / -self.lower, np.ones(prior.size - 1))
        return Boundary.of(np.tile(KNOTS, (steps + 1, 1)), prior, of_likelihood=True)._replace(stretch=stretch)


@dataclass(frozen=True)
class Closing:
    """Boundaries of plus and minus height * (1 - n / N)^r on the log ratio, after n of N features.

    Parameters
    ----------
    height : float, optional
        Where they start. If not given, the estimator's goal sets it.
    r : float, default 1.0
        How they close: 1 is a straight line, and 0 keeps them level until the end.

    Examples
    --------
    >>> test = suffice.SPRTClassifier(boundary=suffice.Closing(height=4)).fit(X, y)
    >>> test.boundary_["setosa"].round(1).tolist()
    [3.0, 2.0, 1.0, 0.0]
    """

    height: float | None = None
    r: float = 1.0

    def __post_init__(self) -> None:
        if self.height is not None:
            _check("height", self.height, 0, _HIGHEST)
        if self.r != 0:
            _check("r", self.r, 0, 20)

    @classmethod
    def expecting(
        cls, expected: float, total: int, r: float = 1.0, *, error: float | None = None, drift: float | None = None
    ) -> Closing:
        """The height for a test that is expected to use `expected` of `total` features, after Chien and Fu (1966).

        Give one of `error` and `drift`. Both take the boundary to be straight, so they suit tests that end well before
        `total`.

        Parameters
        ----------
        expected : float
            The mean count of features that a case is to use.
        total : int
            The count at which a decision is forced.
        r : float, default 1.0
            How the boundaries close.
        error : float, optional
            The chance of a wrong decision, for equation 8 of the 1970 paper:
            error = exp(-height) * (1 + r * height * expected / total).
        drift : float, optional
            The mean rise of the log ratio in a step: drift * expected = height * (1 - r * expected / total).

        Returns
        -------
        Closing
            With that height.

        Examples
        --------
        >>> suffice.Closing.expecting(5, 10, drift=0.5)
        Closing(height=5.0, r=1.0)
        """
        _check("total", total, 0, np.inf)
        _check("expected", expected, 0, total * (1 + 1e-9))
        closed = cls(r=r).r * expected / total
        if error is not None and drift is None:
            _check("error", error, 1e-200, 0.5)
            return cls(
                scipy.optimize.brentq(lambda height: np.log1p(closed * height) - height - np.log(error), 0, _HIGHEST), r
            )
        if drift is None or error is not None:
            raise SufficeError("An expected count alone sets no height. Give one of error= and drift=.")
        _check("drift", drift, 0, np.inf)
        if closed >= 1:
            raise SufficeError("r * expected reaches total, where the approximation fails. Expect fewer features.")
        return cls(drift * expected / (1 - closed), r)

    @property
    def threshold(self) -> float | None:
        return None if self.height is None else -self.height * _ON_THE_LINE

    def family(self, steps: int, prior: Floats) -> Boundary:
        """The stopping rule that holds this shape at every height. `threshold` picks the stated one.

        Parameters
        ----------
        steps : int
            The count of features at which a decision is forced.
        prior : array of shape (classes,)
            Each class's share of the cases.

        Returns
        -------
        Boundary
            With a row of heights for each count of features, from 0.

        Examples
        --------
        >>> len(suffice.Closing().family(4, np.array([0.5, 0.5])).height)
        5
        """
        width = (1 - np.arange(steps) / steps) ** self.r
        # At the last step the two boundaries have met. The decision there is forced, and is no crossing.
        return Boundary.of(np.outer(np.append(1 / width, 0), KNOTS), prior, of_likelihood=self.height is not None)


def by_count(steps: int, prior: Floats) -> Boundary:
    """The fixed-sample rules: the height is the count of features, whatever they said."""
    return Boundary.of(np.outer(np.arange(steps + 1.0), np.ones(KNOTS.size)), prior)


def _check(name: str, value: object, low: float, high: float) -> None:
    if not isinstance(value, Real) or not low < float(value) < high:
        limit = f" and below {high:g}" if np.isfinite(high) else ""
        raise SufficeError(f"{name} is {value!r}. Give a number above {low:g}{limit}.")
