"""What the readers of series and of clips return."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Signals:
    cases: list[Any]  # channels x time arrays, or (samples, rate) pairs
    about: pd.DataFrame  # a row for each case: its name, and the other columns that were asked for
    layout: dict[str, str] = field(default_factory=dict)  # the column of `about` or of the table for each role
    channels: tuple[str, ...] | None = None
