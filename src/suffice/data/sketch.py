"""Detects that a table overlaps the training rows, without revealing whether any one row does."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import pandas as pd

from suffice.arrays import Floats, Ints
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes, demand, demand_within

MIN_OVERLAP = 0.05
_MAX_FEATURES = 16
_MAX_COLLISION_RATE = 0.3
_BUCKET_COUNT = 4096
# One row shifts one bucket by 1, so the best membership test has an AUC of Phi(1 / (_NOISE_STD * sqrt(2))) = 0.533.
_NOISE_STD = 8.5
_MIN_Z_SCORE = 3.72  # one-sided p = 1e-4
_DIGEST_BYTES = 3


class Sketch(ABC):
    """A summary of the training rows over the columns `features`."""

    features: Ints

    @abstractmethod
    def estimate_overlap(self, values: Floats) -> float:
        """Return the approximate fraction of these rows that were trained on; 0 unless it is significant."""

    @abstractmethod
    def validate(self, column_count: int) -> None: ...


@stored("TableSketch", "features digest sums collision_rate", since=3)
@dataclass(frozen=True, eq=False)
class TableSketch(Sketch):
    """A digest that matches the whole table in any row order, and a noisy count sketch for large partial overlaps."""

    features: Ints
    digest: int
    sums: Ints  # per bucket: the sum of its distinct rows' signs, plus noise
    collision_rate: float  # the fraction of independent rows that equal another row

    @classmethod
    def from_values(cls, values: Floats, features: Ints, group: Ints | None) -> TableSketch | None:
        """Return None if rows repeat so often that an overlap would mean nothing. `group` marks known copies."""
        features = features[:_MAX_FEATURES].astype(np.int64)
        hashes = hash_rows(values[:, features])
        independent = hashes if group is None else hashes[np.unique(group, return_index=True)[1]]
        collision_rate = float(pd.Series(independent).duplicated(keep=False).mean())
        if collision_rate > _MAX_COLLISION_RATE or features.size == 0:
            return None
        buckets, signs = assign_buckets(np.unique(hashes))
        # Seeded by the whole table: neither the file nor random_state reproduces the noise, and refits cannot
        # average it out.
        rng = np.random.default_rng(_hash_table(hashes, b"noise", 32))
        sums = np.bincount(buckets, signs, _BUCKET_COUNT) + rng.normal(0, _NOISE_STD, _BUCKET_COUNT)
        digest = _hash_table(hashes, b"digest", _DIGEST_BYTES)
        return cls(features, digest, sums.round().clip(-127, 127).astype(np.int8), collision_rate)

    def estimate_overlap(self, values: Floats) -> float:
        hashes = hash_rows(values)
        if _hash_table(hashes, b"digest", _DIGEST_BYTES) == self.digest:
            return 1.0
        buckets, signs = assign_buckets(np.unique(hashes))
        scores = signs * self.sums[buckets]  # mean 1 for a training row, 0 for any other
        if scores.sum() - self.collision_rate * scores.size <= _MIN_Z_SCORE * np.linalg.norm(scores):
            return 0.0
        overlap = min(float(scores.mean()), 1.0)
        return overlap if overlap > self.collision_rate + MIN_OVERLAP else 0.0

    def validate(self, column_count: int) -> None:
        Sizes().of(self, features="i8 features", sums=f"i1 {_BUCKET_COUNT}")
        demand_within(self.features, 0, column_count, "sketch")
        demand(self.features.size and 0 <= self.collision_rate <= 1, "sketch")


def hash_rows(values: Floats) -> Ints:
    """Hash each row in single precision, which a round trip through a text file preserves."""
    with np.errstate(over="ignore"):
        cells = np.where(np.isnan(values), np.inf, values + 0.0).astype(np.float32)
    hashes = np.zeros(len(cells), np.uint64)
    for column in cells.T:
        # Written out, since a library's hash may change between the fit and its use.
        hashes = _mix_bits(hashes ^ column.copy().view(np.uint32))
    return hashes


def assign_buckets(hashes: Ints) -> tuple[Ints, Floats]:
    """Return each row hash's bucket index and its sign, -1 or 1."""
    bits = (_mix_bits(_mix_bits(hashes)) >> np.uint64(32)).astype(np.int64)
    return bits // 2 % _BUCKET_COUNT, 2.0 * (bits % 2) - 1


def _mix_bits(hashes: Ints) -> Ints:
    hashes = hashes * np.uint64(0x9E3779B97F4A7C15)
    return hashes ^ (hashes >> np.uint64(29))


def _hash_table(hashes: Ints, domain: bytes, byte_count: int) -> int:
    content = np.sort(hashes).astype("<u8").tobytes()
    return int.from_bytes(hashlib.blake2b(content, digest_size=byte_count, person=domain).digest())
