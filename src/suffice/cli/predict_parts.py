"""The results of suffice predict. Partitioned Parquet goes a part at a time, here or on a Dask cluster."""

import io
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from suffice.cli.cases import note_mishaps
from suffice.errors import SufficeError, note
from suffice.io.options import ReadOptions
from suffice.io.partitions import Part, parts_of
from suffice.io.tables import Kinds
from suffice.plans.imitation.plan import ImitationPlan
from suffice.plans.log import LogFile
from suffice.plans.plan import Plan
from suffice.report.wording import printable
from suffice.runtime.atomic import replacing
from suffice.runtime.extras import require
from suffice.runtime.spreadsheets import write_csv
from suffice.runtime.workers import in_order


@dataclass(frozen=True, eq=False)
class Job:
    """All that a worker needs besides its part."""

    results: Callable[[pd.DataFrame, pd.DataFrame], pd.DataFrame]
    kinds: tuple[Kinds, Kinds]  # the columns that the plan needs, and those to copy
    reading: ReadOptions

    def write(self, table: str, scheduler: str | None, output: Path | None) -> None:
        if _is_parquet(output) or (output is None and sys.stdout.isatty()):
            write(in_order(_frame, self, parts_of(table), 1, scheduler), output)
            return
        with _destination(output) as stream:
            for count, (header, rows) in enumerate(in_order(_text, self, parts_of(table), 1, scheduler)):
                stream.write(rows if count else header + rows)


def refuse_within(output: Path | None, table: str) -> None:
    if output is not None and Path(table).is_dir() and output.resolve().is_relative_to(Path(table).resolve()):
        raise SufficeError(f"The output {output} is in the input folder, where it could pass for a part. Move it out.")


def _is_parquet(output: Path | None) -> bool:
    return output is not None and output.suffix.lower() == ".parquet"


def write(results: Iterable[pd.DataFrame], output: Path | None) -> None:
    if output is not None and _is_parquet(output):
        write_parquet(results, output)
        return
    with _destination(output) as stream:
        write_csv(map(_for_terminal, results) if stream.isatty() else results, stream)


def results_of(
    plan: Plan, cases: Any, ids: pd.DataFrame, proba: bool, features: bool, log: Path | None = None
) -> pd.DataFrame:
    keys = ids.iloc[:, 0] if ids.shape[1] and (log or plan.goal.audit) else None
    decisions = plan.decide(cases, keys=keys, log=log)
    if plan.reads == "tables":
        note_mishaps(plan.columns, decisions)
    chosen = pd.Index(plan.classes_).get_indexer(pd.Index(decisions.label))
    columns: dict[str, Any] = {
        "label": np.where(decisions.reason == "undecided", "", decisions.label.astype(str)),
        "probability": np.where(
            chosen < 0, np.where(pd.isna(decisions.label), np.nan, 1.0), decisions.proba[np.arange(len(cases)), chosen]
        ).round(6),
        "cost": decisions.cost.round(10),
        "measured": decisions.measured.sum(axis=1),
        "reason": decisions.reason,
    }
    if isinstance(plan, ImitationPlan) and (is_undecided := decisions.reason == "undecided").any():
        columns["probability"][is_undecided] = np.nan  # it is that of a label that is not written
        hint = "Give --scorer to have your model score them." if plan.model is None else "They lack a value."
        note(f"{is_undecided.sum():,} of {len(cases):,} rows are undecided and have no label. {hint}")
    if decisions.score is not None and decisions.score_interval is not None:
        low, high = decisions.score_interval.T.round(6)
        columns |= {"score": decisions.score.round(6), "score_low": low, "score_high": high}
    if plan.goal.audit and decisions.audited is not None:
        columns["audited"] = decisions.audited.astype(np.int64)
    if proba:
        columns |= {f"p({label})": decisions.proba[:, place].round(6) for place, label in enumerate(plan.classes_)}
    if features:
        names = np.array(plan.columns.names, dtype=object)
        columns["features"] = ["|".join(names[bought]) for bought in decisions.measured]
    carried = {f"input {name}" if name in columns else name: ids[name].to_numpy() for name in ids.columns}
    return pd.DataFrame(carried | columns)


@contextmanager
def staged_log(log: Path | None, plan: Plan) -> Iterator[Path | None]:
    """A log whose rows go to the real one only if the run succeeds. Else a second try would log them twice."""
    if log is None:
        yield None
        return
    target = LogFile(log, plan.columns)
    with tempfile.TemporaryDirectory() as folder:
        yield (draft := Path(folder) / "log.csv")
        target.extend(draft)


def _for_terminal(results: pd.DataFrame) -> pd.DataFrame:
    return results.fillna("").map(printable).rename(columns=printable)


@contextmanager
def _destination(output: Path | None) -> Iterator[TextIO]:
    if output is not None:
        with replacing(output) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
            yield stream
        return
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")
    yield sys.stdout


def write_parquet(frames: Iterable[pd.DataFrame], output: Path) -> None:
    arrow, parquet = (require(name, "parquet", "Writing Parquet") for name in ("pyarrow", "pyarrow.parquet"))
    writer: Any = None
    with replacing(output) as draft:
        try:
            for frame in frames:
                text = frame.select_dtypes(exclude="number").columns  # or a column of gaps would have no type
                batch = arrow.Table.from_pandas(frame.astype(dict.fromkeys(text, "string")), preserve_index=False)
                writer = writer or parquet.ParquetWriter(draft, batch.schema)
                writer.write_table(batch)
        finally:
            if writer is not None:
                writer.close()


def _frame(job: Job, part: Part) -> pd.DataFrame:
    with part.open(job.reading) as table:
        return pd.concat([job.results(cases, ids) for cases, ids in table.chunks(*job.kinds)], ignore_index=True)


def _text(job: Job, part: Part) -> tuple[str, str]:
    """Writing CSV can take longer than deciding, so the workers do that too."""
    frame = _frame(job, part)
    header = io.StringIO()
    whole = io.StringIO()
    write_csv([frame.iloc[:0].copy()], header)
    write_csv([frame], whole)
    return header.getvalue(), whole.getvalue().removeprefix(header.getvalue())
