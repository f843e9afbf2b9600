"""The candidates of the 1970 system: Gaussians in a fixed order, with each shape of boundary."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.data.prices import cost_model_of
from suffice.engine.calibration import UNCALIBRATED
from suffice.engine.evidence.components import Components
from suffice.engine.evidence.gaussian_simd import step_weights
from suffice.engine.evidence.scaling import Scaling
from suffice.engine.fixed_policy import FixedPolicy, running_cost
from suffice.engine.loop import Parts
from suffice.engine.order.fixed import Fixed
from suffice.engine.policy import Policy
from suffice.engine.stopping.boundary import SUREST, Boundary
from suffice.engine.stopping.shapes import Closing, Wald, by_count
from suffice.errors import SufficeError, listed
from suffice.goals.choice import choose
from suffice.goals.curves import all_points
from suffice.goals.goal import Goal
from suffice.models.densities import (
    Densities,
    Moments,
    best_shrinkage,
    brier,
    check_size,
    held_out_paths,
    linear_scaling,
    standardise,
    usual_diagonal,
)
from suffice.training.candidates import Candidate, FitContext
from suffice.training.dataset import Rows
from suffice.training.induction import induced
from suffice.training.rankings import by_dispersion, by_divergence
from suffice.training.search import cross_validate
from suffice.training.splits import inner_folds

INDUCTION = "induction"
EVERYTHING = "fixed sample"
type Shape = Wald | Closing | str  # or one of the two above
_CLOSING = [Closing(r=r) for r in (1.0, 0.5, 0.25, 0.0)]
_MOST_STEPS = 64  # of a fitted boundary, unless the user truncates elsewhere
_INNER_ROWS = 2000
_DRAWN_ROWS = 6000


@dataclass(frozen=True)
class _Fit:
    """Densities in standard units, with their features in the order of measuring."""

    features: Ints
    scaling: Scaling
    densities: Densities
    paths: Floats | None = None  # class x row x step, of rows that the densities were not fitted on
    truth: Ints | None = None

    def take(self, kept: Ints) -> _Fit:
        paths = None if self.paths is None else self.paths[:, :, kept]
        return _Fit(self.features[kept], self.scaling.take(kept), self.densities.take(kept), paths, self.truth)


@dataclass(frozen=True, eq=False)
class GaussianLearner:
    context: FitContext
    order: str | tuple[int, ...]
    boundary: Wald | Closing | str | None
    truncate: int | None
    shrinkage: float | None  # None to choose it
    known: Densities | None  # of all columns, in the table's units
    calibrates: bool = False

    @cached_property
    def candidates(self) -> list[Candidate]:
        shapes = [self.boundary] if self.boundary or self.order == "dispersion" else [INDUCTION, *_CLOSING]
        return [Candidate(str(shape), self._fit_densities, self.order, shape) for shape in shapes]

    @property
    def _is_free(self) -> bool:
        """Whether the shape of the boundary is to be fitted."""
        return self.boundary in (None, INDUCTION)

    def fit(self, rows: Rows, candidates: Sequence[Candidate], seed: int, threads: int, quick: bool) -> list[Policy]:
        rng = np.random.default_rng(seed)
        if candidates[0].order == "dispersion":
            return [self._on_components(rows, seed, rng)]
        fit = candidates[0].fit(rows, rng)
        evidence = fit.densities.evidence(fit.scaling)
        weights = step_weights(evidence)
        shapes = (candidate.stopping for candidate in candidates)
        return [self._assemble(shape, fit.features, evidence, weights, *self._rule(shape, fit)) for shape in shapes]

    def _fit_densities(self, rows: Rows, rng: np.random.Generator) -> _Fit:
        return self._estimate(rows, rng) if self.known is None else self._adopt(self.known, rng)

    def _assemble(
        self, shape: Shape, features: Ints, evidence: Any, weights: Floats, rule: Boundary, stated: float | None
    ) -> FixedPolicy:
        costs = self.context.costs.take(features)
        steps = features.size if self.context.usable.size else 0
        return FixedPolicy(
            str(shape),
            features,
            self.context.classes.size,
            Parts(evidence, Fixed(steps), rule, UNCALIBRATED, costs),
            weights=weights[:steps],
            spent=running_cost(costs),
            stated_threshold=stated,
            crosses=isinstance(shape, Wald | Closing),
        )

    def _rule(self, shape: Shape, fit: _Fit) -> tuple[Boundary, float | None]:
        """A candidate's family of boundaries, and the threshold that the user stated."""
        context = self.context
        steps = fit.features.size
        prior = fit.densities.prior
        if shape == EVERYTHING:
            return by_count(steps, prior), -np.inf
        if shape == INDUCTION and fit.paths is not None and fit.truth is not None:
            price = np.diff(running_cost(context.costs.take(fit.features))) / (context.costs.shared().mean() or 1.0)
            rule = induced(fit.paths, fit.truth, prior, context.decision_loss.shifted, price, self.known is not None)
            return self._fitted(rule), None
        shape = shape if isinstance(shape, Wald | Closing) else Closing()
        rule = shape.family(steps, prior)
        return self._fitted(rule) if shape.threshold is None else rule, shape.threshold

    def _fitted(self, rule: Boundary) -> Boundary:
        return rule.with_loss(self.context.decision_loss.shifted)._replace(surest=SUREST, as_fitted=True)

    def _usable(self) -> Ints:
        usable = self.context.usable
        if isinstance(self.order, tuple):
            usable = np.array([feature for feature in self.order if feature in usable], np.int64)
            if not usable.size:
                raise SufficeError("No feature in order varies and can be paid for. Name others.")
            usable = self.context.costs.with_needs(usable)
        elif self.order != "divergence":
            usable = np.sort(usable)
        check_size(usable.size, self.context.classes.size)
        return usable if usable.size else np.zeros(1, np.int64)

    def _ranked(self, features: Ints, densities: Densities) -> Ints:
        """The places in `features` of those to measure, first to last."""
        costs = self.context.costs.take(features)
        ranked = np.arange(features.size)
        if self.order == "divergence":
            weight = densities.prior * (self.context.decision_loss.shifted.max(axis=1) + 1e-9)
            ranked = by_divergence(densities.mean, densities.covariance.mean(axis=0), weight, costs)
        ranked = costs.with_needs(ranked)
        return ranked[: self.truncate or (_MOST_STEPS if self._is_free else None)][: self.context.goal.max_features]

    def _adopt(self, known: Densities, rng: np.random.Generator) -> _Fit:
        features = self._usable()
        mean, covariance, prior = known.take(features)
        centre = mean.mean(axis=0)
        spread = np.sqrt(covariance.mean(axis=0).diagonal())
        densities = Densities((mean - centre) / spread, covariance / np.outer(spread, spread), prior)
        fit = _Fit(features, linear_scaling(centre, spread), densities).take(self._ranked(features, densities))
        if not self._is_free:
            return fit
        values, truth = fit.densities.draw(_DRAWN_ROWS, rng)
        return replace(fit, paths=fit.densities.paths(values), truth=truth)

    def _estimate(self, rows: Rows, rng: np.random.Generator) -> _Fit:
        features = self._usable()
        scaling, values = standardise(rows.values[:, features], rows.truth, self.context.columns.levels[features], rng)
        rough = (1.0, usual_diagonal(features.size, len(rows)))
        shrinkage = rough if self.shrinkage is None else (0.0, self.shrinkage)
        moments = Moments.of(values, rows.truth)
        ranked = self._ranked(features, moments.densities(*shrinkage))
        self._refuse_singular(moments.size, ranked.size)
        values = values[:, ranked]
        folds = []
        if self.shrinkage is None or self._is_free:
            splits = inner_folds(rows.truth, rows.group, _INNER_ROWS, rng)
            folds = [(Moments.of(values[own], rows.truth[own]), values[held], rows.truth[held]) for own, held in splits]
        if self.shrinkage is None:
            shrinkage = best_shrinkage(folds, ranked.size, early=self.boundary != EVERYTHING)
        fit = _Fit(features[ranked], scaling.take(ranked), moments.densities(*shrinkage).take(ranked))
        if not (self._is_free and folds):
            return fit
        paths = held_out_paths(folds, shrinkage)
        truth = np.concatenate([own for *_, own in folds])
        fit = replace(fit, paths=paths, truth=truth)
        loss = brier(paths, truth)
        # Past some point, estimated densities gain only noise. The test is truncated a little beyond it.
        enough = 1 + np.argmax(loss <= loss.min() + 0.001)
        return fit if self.truncate else fit.take(np.arange(min(ranked.size, int(1.25 * enough) + 2)))

    def _refuse_singular(self, size: Ints, features: int) -> None:
        if self.shrinkage == 0 and (few := size <= features).any():
            raise SufficeError(
                f"Class {listed(self.context.classes[few])} has too few rows for a covariance of {features} features, "
                "once some are held out. Use shrinkage='auto', or fewer features."
            )

    def _on_components(self, rows: Rows, seed: int, rng: np.random.Generator) -> Policy:
        context = self.context
        features = self._usable()
        if context.goal.max_cost is not None or context.goal.max_features is not None:
            raise SufficeError(
                "Each component needs every feature, so order='dispersion' cannot keep to max_cost or max_features. "
                "Use truncate to limit the components, or another order."
            )
        raw = replace(self, order="given", boundary=EVERYTHING, truncate=None)._fit_densities(rows, rng)
        spread = np.where(raw.scaling.first_score < 0, raw.scaling.spread, 1.0)
        if self.known is None:
            values = standardise(rows.values[:, features], rows.truth, context.columns.levels[features], rng)[1]
            mean, covariance, prior = Moments.of(values, rows.truth).densities(0.0, 0.0)
        else:
            values = (rows.values[:, features] - raw.scaling.centre) / spread
            mean, covariance, prior = raw.densities
        spread = spread / spread.max()  # the axes are those of the table's own units, as in the paper
        axes = (by_dispersion(mean * spread, covariance * np.outer(spread, spread), prior) * spread)[: self.truncate]
        known = self.known and Densities(mean @ axes.T, axes @ covariance @ axes.T, prior)
        shape, test, threshold = self._test_on(replace(rows, values=values @ axes.T), known, seed)
        rotated = test.parts.evidence
        rule = test.parts.stopping.with_loss(context.decision_loss.shifted)
        evidence: Any = Components(raw.densities.evidence(raw.scaling), axes[test.features], rotated, rule, threshold)
        everything = by_count(features.size, prior)._replace(least_steps=features.size + 1)
        return self._assemble(shape, features, evidence, np.empty((0, 0, 0)), everything, -np.inf)

    def _test_on(self, rows: Rows, known: Densities | None, seed: int) -> tuple[Shape, Any, float]:
        """The shape, policy and threshold of the test on components. They cost alike, so only a tolerance applies."""
        names = tuple(map(str, range(rows.values.shape[1])))
        columns = replace(self.context.columns, names=names, categories={})
        context = replace(self.context, columns=columns, costs=cost_model_of(None, names), usable=np.arange(len(names)))
        learner = replace(self, context=context, order="given", known=known)
        candidate = learner.candidates[0]
        threshold = getattr(candidate.stopping, "threshold", None)
        if threshold is None:
            trials = cross_validate(learner, rows, context, seed, 1)
            count = np.bincount(next(iter(trials.values())).held_out.truth, minlength=context.classes.size)
            points = all_points(trials.values(), context.decision_loss)
            point = choose(points, Goal(tolerance=context.goal.tolerance), count)
            candidate = list(trials)[point.policy]
            threshold = point.threshold
        return candidate.stopping, learner.fit(rows, [candidate], seed, 1, quick=False)[0], threshold
