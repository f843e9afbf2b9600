"""Which cases are audited. That depends on a case's key alone, so every interface and process agrees."""

import hashlib
import secrets
from typing import Any

import numpy as np
import pandas as pd

from suffice.arrays import Flags, Labels
from suffice.data.names import as_text
from suffice.errors import SufficeError


def key_text(key: Any) -> str:
    text = as_text(key).strip() if isinstance(key, tuple) or (np.ndim(key) == 0 and not pd.isna(key)) else ""
    if not text:
        raise SufficeError(f"A case's key is {key!r:.60}. Give each case some text or a number of its own.")
    return text


def keys_for(given: Any, rows: int) -> Labels:
    """As text. Rows without keys get random ones: their places would pick the same rows of every batch."""
    if given is None:
        batch = secrets.token_hex(8)
        return np.array([f"k{batch}-{row}" for row in range(rows)], object)
    if not pd.api.types.is_list_like(given) or len(given := list(given)) != rows:
        raise SufficeError(f"keys must be a list with one key for each of the {rows:,} rows, such as a column of IDs.")
    return np.array([str(key) if type(key) is int else key_text(key) for key in given], object)


def are_audited(keys: Labels, share: float | None) -> Flags:
    if not share:
        return np.zeros(len(keys), bool)
    digests = b"".join([hashlib.blake2b(key.encode(errors="replace"), digest_size=8).digest() for key in keys])
    return np.frombuffer(digests, ">u8") / 2.0**64 <= share
