"""A model file's arrays, as .npy members. A member costs more to open than a small array does, so arrays share them."""

import io
import math
import zlib
from collections import defaultdict
from typing import Any

import numpy as np

from suffice.runtime.validation import demand

Reference = dict[str, Any]  # what stands for an array in the plan's JSON

_NARROWER = {"i": ("i1", "i2", "i4"), "f": ("f2", "f4")}
_SAMPLE = 8192  # bytes


class ArrayWriter:
    def __init__(self) -> None:
        self._arrays: dict[tuple[Any, ...], tuple[np.ndarray, Reference]] = {}

    def add(self, array: np.ndarray) -> Reference:
        """The reference stays empty until `pooled` is called. Equal arrays share one."""
        array = np.ascontiguousarray(array)
        return self._arrays.setdefault((array.dtype, array.shape, array.tobytes()), (array, {}))[1]

    def pooled(self) -> dict[str, bytes]:
        pools = defaultdict(list)
        for (*_, content), (array, reference) in self._arrays.items():
            cells = _narrowed(array.ravel())
            reference.update(shape=array.shape, type=array.dtype.str)
            pools[cells.dtype, shrinks(content if cells.dtype == array.dtype else cells.tobytes())].append(
                (cells, reference)
            )
        members = {}
        for number, pool in enumerate(pools.values()):
            name, start = f"arrays/{number}.npy", 0
            for cells, reference in pool:
                reference.update(array=name, start=start)
                start += cells.size
            members[name] = _npy(np.concatenate([cells for cells, _ in pool]))
        return members


class ArrayReader:
    def __init__(self, members: dict[str, bytes], most_bytes: int) -> None:
        self._arrays = {name: _view_npy(content) for name, content in members.items() if name.endswith(".npy")}
        self._left = most_bytes  # a part may copy its arrays, so each use of one counts

    def read(self, reference: Reference) -> np.ndarray:
        array = self._arrays[reference["array"]]
        kind = np.dtype(reference.get("type", array.dtype))
        if "start" in reference:
            start, shape = reference["start"], reference["shape"]
            demand(start >= 0 and min(shape) >= 0 and kind.kind == array.dtype.kind, "array")
            array = array[start : start + math.prod(shape)].reshape(shape)
        self._left -= array.size * kind.itemsize
        demand(array.flags.c_contiguous and self._left >= 0, "array")
        return array.astype(kind, casting="safe")  # a writable copy, since kernels are compiled for those


def _view_npy(content: bytes) -> np.ndarray:
    """Return a read-only view. `np.load` would copy all that `read` copies again."""
    stream = io.BytesIO(content)
    demand(np.lib.format.read_magic(stream) == (1, 0), "version of an array")
    shape, is_fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
    return np.frombuffer(content, dtype, offset=stream.tell()).reshape(shape, order="F" if is_fortran_order else "C")


def shrinks(content: bytes) -> bool:
    """Fitted weights hardly do, and to compress them would take most of the time to save and to load."""
    sample = content[len(content) // 2 :][:_SAMPLE]
    return len(sample) > 0 and len(zlib.compress(sample, 1)) < 0.6 * len(sample)


def _narrowed(cells: np.ndarray) -> np.ndarray:
    """In the narrowest type that holds every value exactly."""
    for kind in map(np.dtype, _NARROWER.get(cells.dtype.kind, ())):
        if kind.itemsize < cells.itemsize and _holds(kind, cells[:: 1 + cells.size // 100]) and _holds(kind, cells):
            return cells.astype(kind)
    return cells


def _holds(kind: np.dtype, cells: np.ndarray) -> bool:
    with np.errstate(over="ignore", under="ignore"):
        return cells.astype(kind).astype(cells.dtype).tobytes() == cells.tobytes()


def _npy(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()
