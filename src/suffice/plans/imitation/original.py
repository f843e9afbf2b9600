"""What a plan knows of the model that it imitates: all that can be saved as data."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from suffice.arrays import Flags, Floats, Ints, Labels
from suffice.data.categories import get_missing_tokens
from suffice.data.cells import cell_text
from suffice.data.columns import Columns, parse_numbers
from suffice.data.names import Finder
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.errors import SufficeError, listed, note
from suffice.plans.imitation.scorer import importances_of, in_its_order, scores_of
from suffice.plans.imitation.synthetic_rows import generate_rows
from suffice.plans.imitation.withheld import get_stored_levels, has_withheld, restore_type
from suffice.runtime.stored import stored

_RELATIVE_TOLERANCE = 1e-4  # allows for float32 arithmetic on another machine
_ABSOLUTE_TOLERANCE = 1e-6


@stored("Cutoff", "classes flagged threshold", since=2)
@dataclass(frozen=True, eq=False)
class Cutoff:
    """How the model's scores become its decisions."""

    classes: Labels  # all the model's, of which the plan has those that it was seen to give
    flagged: int = -1  # of two classes, the one that the score is about; else the highest score wins
    threshold: float = 0.0

    def narrowed(self, scores: Floats) -> Floats:
        """Of two classes, only the flagged one's column."""
        return scores[:, [self.flagged]] if self.flagged >= 0 and scores.shape[1] > 1 else scores

    def labels(self, scores: Floats) -> Labels:
        if self.flagged < 0:
            return self.classes[scores.argmax(axis=1)]
        return self.classes[np.where(scores[:, 0] >= self.threshold, self.flagged, 1 - self.flagged)]


@stored("Original", "cutoff needed is_frame dtypes levels", since=2, added="fingerprint")
@dataclass(frozen=True, eq=False)
class Original:
    cutoff: Cutoff
    needed: Flags  # the columns that it reads
    # The form of the table that it takes:
    is_frame: bool
    dtypes: tuple[str, ...]
    levels: dict[str, Labels]  # of each column of categories, the user's own values in order; see `withhold_levels`
    # The model's scores for `generate_rows`, NaN where it raised. Empty if the model is unknown.
    fingerprint: Floats = field(default_factory=lambda: np.empty((0, 1)))

    def with_fingerprint(self, model: Any, columns: Columns) -> Original:
        """Return a copy that `check_model` binds to `model`, or to no model if that is None.

        `columns` must have the metadata that the plan stores, since the synthetic rows are generated from it.
        """
        unbound = replace(self, fingerprint=np.empty((0, 1)))
        if model is None:
            return unbound
        self._check_interface(model, columns)
        scores, error = self._score_synthetic_rows(model, columns)
        if np.isnan(scores).all():
            note(f"The model could not score synthetic rows ({error!s:.100}), so with_model will accept any model.")
            return unbound
        return replace(self, fingerprint=scores)

    def check_model(self, model: Any, columns: Columns) -> None:
        """Raise unless `model` reproduces the fingerprint. Without a fingerprint, any model passes."""
        if not self.fingerprint.size:
            return
        expected = self.fingerprint
        scores, error = self._score_synthetic_rows(model, columns)
        if scores.shape != expected.shape:
            cause = f"it gives {scores.shape[1]} scores for each row, not {expected.shape[1]}"
        else:
            tolerance = _ABSOLUTE_TOLERANCE * min(1.0, np.nanmax(np.abs(expected)))
            is_equal = np.isclose(scores, expected, _RELATIVE_TOLERANCE, tolerance) | np.isnan(expected)
            if is_equal.all():
                return
            cause = f"its scores differ on {np.sum(~is_equal.all(axis=1))} of {len(expected)} synthetic rows"
        if error is not None and np.isnan(scores).all():
            cause = f"it could not score the plan's columns ({type(error).__name__}: {error!s:.400})"
        raise SufficeError(
            f"This is not the model that the plan imitates: {cause}. The plan's estimates and promise do not hold "
            "for it. Give the original model, or certify the plan for this one on new rows with "
            "suffice.certify_plan (suffice certify)."
        )

    def _check_interface(self, model: Any, columns: Columns) -> None:
        """Raise if `model` has other classes than `cutoff`, or reads a column that is not `needed`."""
        classes = np.asarray(getattr(model, "classes_", self.cutoff.classes))
        # Logged scores have the classes 0 and 1, whatever the model calls them.
        if classes.tolist() != self.cutoff.classes.tolist() and self.fingerprint.size:
            raise SufficeError(
                f"The model has the classes {listed(classes)}, and the plan {listed(self.cutoff.classes)}. "
                "Give a model with the plan's classes, or imitate this one."
            )
        names = np.array(columns.names, object)
        if columns.named:
            names = np.array(pd.DataFrame(in_its_order(pd.DataFrame(columns=names), model)).columns, object)
        if np.shape(importances := importances_of(model)) == names.shape:
            available = {name for name, is_needed in zip(columns.names, self.needed, strict=True) if is_needed}
            if unavailable := [name for name in names[np.flatnonzero(importances)] if name not in available]:
                raise SufficeError(
                    f"The model reads {listed(unavailable)}, which the plan never acquires. Imitate this model anew."
                )

    def _score_synthetic_rows(self, model: Any, columns: Columns) -> tuple[Floats, Exception | None]:
        """Return the scores, with NaN for each row that the model rejects, and the model's exception if any."""
        cells = generate_rows(columns, self.needed, self.dtypes)
        try:
            return self.scores(model, cells, columns), None
        except Exception as error:  # the model's own: it may validate combinations of values
            row_scores = {}
            for row in range(len(cells)):
                with suppress(Exception):
                    row_scores[row] = self.scores(model, cells.iloc[[row]], columns)[0]
            scores = np.full((len(cells), max(map(len, row_scores.values()), default=1)), np.nan)
            for row, score in row_scores.items():
                scores[row] = score
            return scores, error

    def find_failed_rows(self, cells: pd.DataFrame, columns: Columns) -> Flags:
        """Return which rows lack a needed value in a column that had no missing values in training."""
        features = np.flatnonzero(self.needed & (columns.gaps == 0))
        is_numeric = columns.levels[features] == 0
        has_failed = np.zeros(len(cells), bool)
        if is_numeric.any():
            has_failed |= np.isnan(columns.values_of(cells, features[is_numeric])).any(axis=1)
        for name in np.take(columns.names, features[~is_numeric]):
            # An unseen category is a value, although the plan encodes it as missing.
            codes, values = pd.factorize(cells[name])
            tokens = get_missing_tokens(columns.categories[name])
            is_missing = [cell_text(value) in tokens and columns.find_code(name, value) is None for value in values]
            has_failed |= np.array([*is_missing, True])[codes]
        return has_failed

    def scores(self, model: Any, cells: pd.DataFrame, columns: Columns) -> Floats:
        """`cells` is as `Columns.cells` gives it."""
        # Derived columns, and numbers given as text, reach the model as the plan computes them.
        is_text = np.array([dtype.kind not in "biuf" for dtype in cells[list(columns.names)].dtypes])
        is_derived = np.isin(np.arange(is_text.size), list(columns.derived))
        if (computed := np.flatnonzero(self.needed & (is_derived | (is_text & (columns.levels == 0))))).size:
            cells = cells.copy(deep=False)
            cells[np.take(columns.names, computed).tolist()] = columns.values_of(cells, computed)
        table = {}
        for name, dtype, needed in zip(columns.names, self.dtypes, self.needed, strict=True):
            stored_levels = get_stored_levels(self.levels.get(name, np.empty(0)))
            filler = stored_levels[0] if len(stored_levels) else np.nan if dtype == "category" else 0
            table[name] = self._typed(cells[name] if needed else pd.Series(filler, cells.index), name, dtype)
        frame = pd.DataFrame(table).reset_index(drop=True)
        # The categorical columns whose categories are completed from the cells.
        open_names = [
            name
            for name, dtype, needed in zip(columns.names, self.dtypes, self.needed, strict=True)
            if needed and dtype == "category" and has_withheld(self.levels[name])
        ]
        try:
            scores = self._call_model(model, frame, columns)
        except Exception:  # the model's own, perhaps for a category that it was not fitted on
            if not self._mask_rejected(model, frame, columns, open_names):
                raise
            scores = self._call_model(model, frame, columns)
        if open_names:
            self._check_order_invariance(model, frame, columns, open_names, scores)
        return scores

    def encode_unknown(self, cells: pd.DataFrame, columns: Columns) -> Ints:
        """Return row x needed column: 0 for a known value, -1 for a missing one, else an ID of the unnamed category."""
        features = np.flatnonzero(self.needed)
        values = columns.values_of(cells, features)
        unknown = -np.isnan(values).astype(np.int64)
        for index, name in enumerate(np.take(columns.names, features)):
            if name in columns.rare_codes:
                is_rare = values[:, index] == columns.rare_codes[name]
                unknown[is_rare, index] = 1 + pd.factorize(cells[name][is_rare])[0]
        return unknown

    def _call_model(self, model: Any, frame: pd.DataFrame, columns: Columns) -> Floats:
        table = in_its_order(frame, model) if columns.named else frame.set_axis(range(frame.shape[1]), axis="columns")
        return self.cutoff.narrowed(
            scores_of(model, table if self.is_frame else np.asarray(table), self.cutoff.classes)[1]
        )

    def _mask_rejected(self, model: Any, frame: pd.DataFrame, columns: Columns, open_names: list[str]) -> bool:
        """Set each unnamed category that the model rejects to missing, in place. Return whether there was one.

        Only the model can tell a rare category from an unseen one, and a wrapped XGBoost raises for the latter.
        """
        unnamed = {name: frame[name].cat.categories[len(self.levels[name]) - 1 :] for name in open_names}
        masked = frame.assign(**{name: frame[name].cat.remove_categories(unnamed[name]) for name in open_names})
        has_rejected = False
        for name in open_names:
            for value in unnamed[name]:
                probe = masked.iloc[[int((frame[name] == value).argmax())]]
                probe[name] = probe[name].cat.add_categories([value]).fillna(value)
                try:
                    self._call_model(model, probe, columns)
                except Exception:
                    frame[name] = frame[name].cat.remove_categories([value])
                    has_rejected = True
        return has_rejected

    def _check_order_invariance(
        self, model: Any, frame: pd.DataFrame, columns: Columns, open_names: list[str], scores: Floats
    ) -> None:
        """Checked on every call, since `with_model` attaches any model to a plan without a fingerprint."""
        rotated = {
            name: frame[name].cat.reorder_categories(np.roll(frame[name].cat.categories, 1)) for name in open_names
        }
        if not np.allclose(self._call_model(model, frame.assign(**rotated), columns), scores, rtol=1e-4, atol=1e-6):
            raise SufficeError(
                f"The model's scores depend on the order of the categories of {listed(open_names)}, but a plan does "
                f"not store categories with fewer than {MIN_CELL_ROWS} rows. Wrap the model in a function that sets "
                "the categories itself, with cat.set_categories, or merge the rare ones."
            )

    def _typed(self, cells: pd.Series, name: str, dtype: Any) -> pd.Series:
        """A value is the same to the model whether it came from a table, a callback or a request."""
        if name in self.levels:
            levels, is_open = get_stored_levels(self.levels[name]), has_withheld(self.levels[name])
            codes, given = pd.factorize(cells)
            values = [
                levels[index] if index is not None else restore_type(value, self.levels[name]) if is_open else value
                for value, index in zip(given, map(Finder(levels).find, given), strict=True)
            ]
            if dtype == "category":
                categories = pd.Index(list(dict.fromkeys([*levels, *(values if is_open else ())])))
                new_codes = np.append(categories.astype(object).get_indexer(pd.Index(values, dtype=object)), -1)
                return pd.Series(pd.Categorical.from_codes(new_codes[codes], categories), cells.index)
            typed = pd.Series(np.array([*values, np.nan], object)[codes], cells.index, object)
            return typed if dtype == "object" else typed.infer_objects()
        numbers = pd.Series(parse_numbers(cells)[0], cells.index)
        is_whole = dtype.lower().startswith(("int", "uint", "bool"))
        return numbers.astype(dtype) if dtype == "float32" or (is_whole and _fits(numbers, dtype)) else numbers


def _fits(numbers: pd.Series, dtype: Any) -> bool:
    try:
        return bool((numbers.astype(dtype).astype(float) == numbers).all())
    except TypeError, ValueError:
        return False
