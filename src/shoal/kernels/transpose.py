"""Turning a square of values on its side in registers, so that rows end up in the lanes."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

SIDE = 8


@intrinsic
def transpose(_: Any, square: Any, target: Any, at: Any, stride: Any) -> Any:
    """Store column c of `square` (SIDE, SIDE) in `target` from the element `at + c * stride` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = ir.VectorType(context.get_value_type(target.dtype), SIDE)

        def address(argument: int, offset: Any) -> Any:
            data = context.make_array(signature.args[argument])(context, builder, values[argument]).data
            return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())

        at, stride = values[2:]
        rows = [builder.load(address(0, at.type(r * SIDE)), align=1) for r in range(SIDE)]
        for bit in (1, 2, 4):  # Each step trades one bit of the row's number for that bit of the lane's.
            masks = [
                [lane & ~bit | side | (SIDE if lane & bit else 0) for lane in range(SIDE)]
                for side in (0, bit)
            ]
            low, high = (ir.VectorType(ir.IntType(32), SIDE)(mask) for mask in masks)
            rows = [
                builder.shuffle_vector(rows[r & ~bit], rows[r | bit], high if r & bit else low)
                for r in range(SIDE)
            ]
        for c, column in enumerate(rows):
            builder.store(column, address(1, builder.add(at, builder.mul(stride, at.type(c)))), align=1)

    return types.none(square, target, types.intp, types.intp), emit
