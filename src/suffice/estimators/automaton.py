"""The cellular automaton as a scikit-learn classifier."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from suffice.arrays import Flags, Floats, Ints
from suffice.data.columns import Columns
from suffice.data.names import find_features
from suffice.errors import SufficeError, check_count, listed
from suffice.estimators.full_base import FullEstimator
from suffice.models.automaton.mapping import Averages, Projections, fit_averages, fit_projections
from suffice.models.automaton.marks import DESTINATIONS, Marks
from suffice.models.automaton.rules import UNTIL_STILL
from suffice.models.automaton.tuning import Tuner, candidates
from suffice.plans.full import Classifier
from suffice.training.dataset import Rows
from suffice.training.splits import Splits

_LAYOUTS = {None: (False, True), "one": (False,), "several": (True,)}
_MOST_SIZE = 512


@dataclass(eq=False, repr=False, kw_only=True)
class AutomatonClassifier(FullEstimator):
    """Marks rows on a grid, sweeps each class towards a destination, and grows regions by majority rule.

    Parameters
    ----------
    (as in FullEstimator)
    mapping : pair of lists of features, optional
        A row's x is the mean of the first list and its y that of the second. If not given, a projection is learned.
    scale : float
        With `mapping`, the cells in one unit.
    size : int
        The cells along each side of a learned grid.
    grids : "one" or "several", optional
        Whether learned grids vote. If not given, it is chosen on held-out rows, as are the next two.
    destination : "centroid", "median" or "apart", optional
        Where each class is swept to.
    sweeps : int, optional
        The most sweeps.
    collisions : {"pile", "block"}, default "pile"
        Whether marks that meet pile up, or a mark waits while the cell ahead holds another of its class.
    growth : int, optional
        The most steps of majority rule. If not given, it runs until nothing changes.

    Attributes
    ----------
    (as in FullEstimator)
    destination_, sweeps_, n_grids_
        What was chosen. `sweeps_` counts the sweeps that moved a mark.
    setting_, marks_
        The chosen rule's settings and each grid's marks, from which the pictures are drawn. The marks are the
        training rows' cells, so `pickle` and `copy` omit them.

    Examples
    --------
    >>> suffice.AutomatonClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    mapping: Any = None
    scale: float = 100
    size: int = 64
    grids: str | None = None
    destination: str | None = None
    sweeps: int | None = None
    collisions: str = "pile"
    growth: int | None = None

    @classmethod
    def slides(cls, random_state: Any = 0) -> Self:
        """The slides' settings for iris: the mean of the sepal's length and width against that of the petal's.

        Parameters
        ----------
        random_state : int, RandomState or None, default 0
            Seeds the splits and the ties.

        Returns
        -------
        AutomatonClassifier
            Not yet fitted.

        Examples
        --------
        >>> suffice.AutomatonClassifier.slides().mapping
        ((0, 1), (2, 3))
        """
        rules: dict[str, Any] = {"destination": "centroid", "sweeps": 45, "collisions": "block", "growth": 200}
        return cls(mapping=((0, 1), (2, 3)), random_state=random_state, **rules)

    @property
    def marks_(self) -> list[Marks]:
        """Each grid's marks. Only the object on which `fit` was called has them."""
        if "_marks" not in self.__dict__:
            raise AttributeError(
                "marks_ holds the training rows' cells, so a pickled, copied or unfitted AutomatonClassifier has none. "
                "Call fit first."
            )
        return self._marks

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_marks"}

    def _named(self, columns: Columns) -> list[Ints] | None:
        check_count("size", self.size, 8, _MOST_SIZE)
        check_count("sweeps", self.sweeps, 0, UNTIL_STILL, optional=True)
        check_count("growth", self.growth, 0, UNTIL_STILL, optional=True)
        for name, options in (("destination", DESTINATIONS), ("grids", ("one", "several"))):
            if getattr(self, name) not in (None, *options):
                raise SufficeError(f"{name} is {getattr(self, name)!r}. Give one of {listed(options)}, or None.")
        if self.collisions not in ("pile", "block"):
            raise SufficeError(f"collisions is {self.collisions!r}. Give 'pile' or 'block'.")
        if self.mapping is None:
            return None
        if not isinstance(self.mapping, list | tuple) or len(self.mapping) != 2:
            raise SufficeError(f"mapping is {self.mapping!r}. Give two lists of features: one for x and one for y.")
        if not isinstance(self.scale, Real) or not 0 < float(self.scale) < np.inf:
            raise SufficeError(f"scale is {self.scale!r}. Give the number of cells in one unit, above 0.")
        if self.grids == "several":
            raise SufficeError("A mapping makes one grid. Leave out either mapping or grids.")
        named = [find_features("mapping", own, columns.names) for own in self.mapping]
        if codes := [columns.names[feature] for feature in np.concatenate(named) if columns.levels[feature]]:
            raise SufficeError(f"mapping names {listed(codes)}, whose categories cannot be averaged. Name numbers.")
        return named

    def _learn(
        self, rows: Rows, levels: Ints, named: list[Ints] | None, splits: Splits, seed: int
    ) -> tuple[Classifier, Floats]:
        def mapper(values: Floats, truth: Ints, several: bool) -> tuple[Averages | Projections, Flags]:
            if named is None:
                return fit_projections(values, truth, levels, self.size, several)
            weights = np.array([np.isin(np.arange(levels.size), own) * self.scale / own.size for own in named]).T
            return fit_averages(values, weights), np.ones((1, truth.max() + 1), bool)

        side = self.size if named is None else max(mapper(rows.values, rows.truth, False)[0].shape)
        settings = candidates(self.destination, self.sweeps, self.growth, side)
        tuner = Tuner(
            mapper, settings, _LAYOUTS[self.grids if named is None else "one"], seed, self.collisions == "block"
        )
        automaton, beliefs, (_, self.setting_), self._marks = tuner.fit(rows.values, rows.truth, splits)
        self.destination_ = self.setting_.destination
        self.n_grids_ = len(self.marks_)
        self.sweeps_ = max(
            marks.swept(marks.destinations(self.destination_), self.setting_.sweeps)[1] for marks in self.marks_
        )
        return automaton, beliefs
