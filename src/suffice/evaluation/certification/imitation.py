"""What certification does for an imitation, whose labels are a model's decisions."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from suffice.arrays import Floats
from suffice.data.columns import Table
from suffice.data.names import Finder
from suffice.errors import SufficeError
from suffice.goals.trial import Trial
from suffice.plans.imitation.plan import ImitationPlan
from suffice.plans.imitation.score_bands import fit_score_bands
from suffice.plans.imitation.scorer import is_model


def compute_decisions(plan: ImitationPlan, table: Table, y: Any) -> tuple[Any, Any, Floats | None]:
    """Return the model that `y` stands for, its decisions and its scores. Of logged decisions, only those."""
    model = plan.model if y is None else y if is_model(y) else None
    if model is None:
        if y is None:
            raise SufficeError("This imitation holds no model. Give y: the model, or its decision for each row.")
        return None, y, None
    original, columns = plan.original, plan.fitted.columns
    is_given = original.needed.copy()
    if columns.named and isinstance(table, pd.DataFrame):
        finder = Finder(table.columns)
        is_given |= [finder.find(name) is not None for name in columns.names]
    else:
        is_given[:] = True
    cells = columns.using(np.flatnonzero(is_given)).cells(table)
    try:
        scores, full_scores = (
            replace(original, needed=needed).scores(model, cells, columns) for needed in (original.needed, is_given)
        )
    except SufficeError:
        raise
    except Exception as error:  # the model's own
        raise SufficeError(
            f"The model could not score the plan's columns ({type(error).__name__}: {error!s:.300}). "
            "Give one that takes the same columns as the imitated model."
        ) from error
    if not np.allclose(scores, full_scores, rtol=1e-4, atol=1e-6):
        raise SufficeError("The model reads a column that the plan never acquires. Call imitate with this model.")
    return model, original.cutoff.labels(scores), scores


def bind_model(plan: ImitationPlan, model: Any) -> ImitationPlan:
    """With no `model`, nothing shows which one decided, so the plan accepts any."""
    return replace(plan, original=plan.original.with_fingerprint(model, plan.fitted.columns), model=model)


def refit_score_bands(plan: ImitationPlan, trial: Trial, scores: Floats) -> ImitationPlan:
    bands = fit_score_bands(trial, plan.point, scores[trial.held_out.place], plan.classes_, plan.original.cutoff)
    return replace(plan, score_bands=bands)
