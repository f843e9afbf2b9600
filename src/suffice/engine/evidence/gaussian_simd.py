"""Steps of the Gaussians for a block: as many rows as fill 128 bytes, side by side, in either precision.

The sums stay in registers from the first feature to the last, which the compiler's own vectoriser does not manage.
Nothing here checks bounds.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from suffice.arrays import Floats
from suffice.engine.evidence.gaussian import Gaussians
from suffice.runtime.simd import aligned

_BYTES = 128
ROWS = _BYTES // 8  # in double precision


def step_weights(gaussians: Gaussians) -> Floats:
    """Step x class, in whole pairs x (log spread, offset, a weight for each feature so far)."""
    classes, features = gaussians.mean.shape
    weights = np.zeros((features, classes + classes % 2, features + 2))
    for label, (mean, factor) in enumerate(zip(gaussians.mean, gaussians.factor, strict=True)):
        whitening = scipy.linalg.solve_triangular(factor, np.eye(features), lower=True) * np.sqrt(0.5)
        weights[:, label] = np.column_stack([np.log(factor.diagonal()), -whitening @ mean, whitening])
    return weights


def blank_blocks(blocks: int, lines: Sequence[int], dtype: Any) -> list[Floats]:
    """Zeros of block x line x row."""
    return [aligned((blocks, count, _BYTES // np.dtype(dtype).itemsize), dtype) for count in lines]


class _Emitter:
    """Reads and writes an intrinsic's arrays, which it knows by their place among the arguments."""

    def __init__(self, context: Any, builder: Any, signature: Any, given: Any) -> None:
        self.context = context
        self.builder = builder
        self.kinds = signature.args
        self.given = given
        self.index = context.get_value_type(types.intp)
        number = self.kinds[0].dtype
        self.vector = ir.VectorType(context.get_value_type(number), 8 * _BYTES // number.bitwidth)

    def _cell(self, array: int, *place: Any) -> Any:
        view = self.context.make_array(self.kinds[array])(self.context, self.builder, self.given[array])
        place = tuple(self.index(own) if isinstance(own, int) else own for own in place)
        return cgutils.get_item_pointer(self.context, self.builder, self.kinds[array], view, place)

    def spread(self, array: int, *place: Any) -> Any:
        number = self.builder.load(self._cell(array, *place))
        first = self.builder.insert_element(self.vector(ir.Undefined), number, self.index(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), self.vector.count)(None))

    def _line(self, array: int, *place: Any) -> Any:
        return self.builder.bitcast(self._cell(array, *place, 0), self.vector.as_pointer())

    def load(self, array: int, *place: Any) -> Any:
        return self.builder.load(self._line(array, *place), align=4, typ=self.vector)

    def store(self, value: Any, array: int, *place: Any) -> None:
        self.builder.store(value, self._line(array, *place), align=4)

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        return self.builder.fadd(self.builder.fmul(a, b, flags=("contract",)), c, flags=("contract",))

    def pick(self, comparison: str, a: Any, b: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(comparison, a, b), a, b)


@intrinsic
def take_step(typing: Any, weights: Any, values: Any, score: Any, block: Any, step: Any, label: Any) -> Any:
    """For `label` and the next, lower the score by log spread + (offset + weights . values so far)^2."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        emit = _Emitter(context, builder, signature, given)
        block, step, label = given[3:]
        labels = label, builder.add(label, emit.index(1))
        sums = [cgutils.alloca_once_value(builder, emit.spread(0, step, own, 1)) for own in labels]
        with cgutils.for_range(builder, builder.add(step, emit.index(1))) as loop:
            column = builder.add(loop.index, emit.index(2))
            seen = emit.load(1, block, loop.index)
            for own, total in zip(labels, sums, strict=True):
                builder.store(emit.multiply_add(emit.spread(0, step, own, column), seen, builder.load(total)), total)
        for own, total in zip(labels, sums, strict=True):
            fall = emit.multiply_add(builder.load(total), builder.load(total), emit.spread(0, step, own, 0))
            emit.store(builder.fsub(emit.load(2, block, own), fall), 2, block, own)

    return types.none(weights, values, score, types.intp, types.intp, types.intp), generate


@intrinsic
def find_leads(typing: Any, offset: Any, score: Any, lead: Any, block: Any, classes: Any) -> Any:
    """Write to `lead[block, 0]` how far each row's highest score plus offset is above its second."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        emit = _Emitter(context, builder, signature, given)
        block, classes = given[3:]
        first, second = (cgutils.alloca_once_value(builder, emit.vector([-np.inf] * emit.vector.count)) for _ in "12")
        with cgutils.for_range(builder, classes) as loop:
            own = builder.fadd(emit.load(1, block, loop.index), emit.spread(0, loop.index))
            top = builder.load(first)
            builder.store(emit.pick(">", emit.pick("<", own, top), builder.load(second)), second)
            builder.store(emit.pick(">", own, top), first)
        emit.store(builder.fsub(builder.load(first), builder.load(second)), 2, block, 0)

    return types.none(offset, score, lead, types.intp, types.intp), generate
