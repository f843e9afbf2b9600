"""Decides the rows of a Dask array or data frame, lazily. Dask is imported only by those who bring one."""

import uuid
from typing import Any

import numpy as np
import pandas as pd

from suffice.errors import SufficeError
from suffice.plans.decisions import Decisions

_SINGLE = ("label", "cost", "reason", "covered")


def is_lazy(data: Any) -> bool:
    return type(data).__module__.partition(".")[0] in ("dask", "dask_expr")


def shared(value: Any) -> Any:
    """One node in the graph for all the tasks that need it, which Dask neither hashes nor looks into."""
    from dask import delayed

    return delayed(value, name=f"suffice-{uuid.uuid4().hex}", traverse=False)


def decide_lazily(plan: Any, X: Any) -> Decisions:
    """Decisions whose fields are Dask collections with the chunks, or the partitions and index, of `X`."""
    if getattr(X, "ndim", None) != 2:
        raise SufficeError("X must have a row for each case and a column for each feature. For a cube, use map_cube.")
    plan = plan.with_threads(1)  # the threads are Dask's to share out
    return _of_frame(plan, X) if hasattr(X, "map_partitions") else _of_array(plan, X)


def _of_array(plan: Any, X: Any) -> Decisions:
    plan.decide(np.full((1, X.shape[1]), np.nan))  # the wrong count of columns is refused now, not on computing
    dtype = _row_type(plan)
    rows = X.rechunk({1: -1}).map_blocks(_structured, shared(plan), drop_axis=1, meta=np.empty(0, dtype))
    return Decisions(**{name: rows[name] for name in dtype.names})


def _row_type(plan: Any) -> Any:
    single = zip(_SINGLE, (plan.classes_.dtype, float, object, bool), strict=True)
    return np.dtype([*single, ("proba", float, plan.classes_.shape), ("measured", bool, (len(plan.columns.names),))])


def _structured(block: Any, plan: Any) -> Any:
    rows = np.empty(len(block), _row_type(plan))
    decisions = plan.decide(block)
    for name in rows.dtype.names:
        rows[name] = True if getattr(decisions, name) is None else getattr(decisions, name)
    return rows


def _of_frame(plan: Any, X: Any) -> Decisions:
    columns = plan.columns
    if columns.named and columns.used and set(columns.used) <= set(X.columns):
        X = X[list(columns.used)]  # so that Dask reads no other column from Parquet
    plan.decide(pd.DataFrame(np.nan, [0], X.columns))  # a missing column is refused now, not on computing
    meta = _frame(X._meta, plan)
    wide = X.map_partitions(_frame, shared(plan), meta=meta)

    def part(prefix: str, names: Any) -> Any:
        spelt = {f"{prefix} {place}": name for place, name in enumerate(names)}
        return wide[list(spelt)].rename(columns=spelt)

    single = {name: wide[name] for name in _SINGLE}
    return Decisions(**single, proba=part("proba", plan.classes_.tolist()), measured=part("measured", columns.names))


def _frame(partition: pd.DataFrame, plan: Any) -> pd.DataFrame:
    rows = _structured(partition, plan)
    # Text is typed here, since pandas would type an empty partition otherwise than a full one.
    single = {name: pd.Series(rows[name], dtype=_pandas_type(rows.dtype[name])) for name in _SINGLE}
    wide = [pd.DataFrame(rows[name]).add_prefix(f"{name} ") for name in ("proba", "measured")]
    return pd.concat([pd.DataFrame(single), *wide], axis="columns").set_axis(partition.index)


def _pandas_type(dtype: Any) -> Any:
    return "string" if dtype.kind in "OU" else dtype
