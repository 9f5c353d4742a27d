"""A numba type for vector registers of float32, which `+`, `-`, `*` and `/` act on at once.

LLVM vectorises only an innermost loop by itself, so it would keep a product's sums in memory.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

AVX512 = bool(binding.get_host_cpu_features().get("avx512f"))
# Numbers in one register of AVX-512; and so many that four such sums take half of the registers.
REGISTER, WIDTH = 16, 64 if AVX512 else 16
FLOAT, INDEX = ir.FloatType(), ir.IntType(32)
intrinsic: Any = extending.intrinsic  # its stubs count the typing context as an argument


class Lanes(types.Type):
    def __init__(self, width: int) -> None:
        super().__init__(f"Lanes({width})")
        self.width = width


register_model(Lanes)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.VectorType(FLOAT, kind.width))
)


def _address(context: Any, builder: Any, signature: Any, values: Any, lanes: Lanes) -> Any:
    kind, (array, *place) = signature.args[0], values[:3]
    fields = context.make_array(kind)(context, builder, array)
    first = cgutils.get_item_pointer(context, builder, kind, fields, place)
    return builder.bitcast(first, context.get_value_type(lanes).as_pointer())


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, line: Any, first: Any, width: Any) -> Any:
    """array[line, first : first + width], which must be contiguous and within bounds."""
    lanes = Lanes(width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, lanes), align=4)

    return lanes(array, types.intp, types.intp, width), emit


@intrinsic
def store(_: Any, array: Any, line: Any, first: Any, lanes: Any) -> Any:
    """The inverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, signature, values, lanes), align=4)

    return types.void(array, types.intp, types.intp, lanes), emit


@intrinsic(prefer_literal=True)
def filled(_: Any, number: Any, width: Any) -> Any:
    count = width.literal_value

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        one = builder.insert_element(ir.VectorType(FLOAT, count)(None), values[0], INDEX(0))
        return builder.shuffle_vector(one, one, ir.VectorType(INDEX, count)(None))

    return Lanes(count)(types.float32, width), emit


@intrinsic
def summed(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(FLOAT, [FLOAT, values[0].type])
        name = f"llvm.vector.reduce.fadd.v{lanes.width}f32"
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(function, [FLOAT(0), values[0]], fastmath=["reassoc"])

    return types.float32(lanes), emit


def _binary(instruction: Callable[[Any, Any, Any], Any]) -> Any:
    def typed(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda _, builder, __, values: instruction(builder, *values)

    return intrinsic(typed)


def _arithmetic(operation: Any, name: str) -> None:
    """`contract` lets a product and a sum become one instruction."""
    run = _binary(lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"]))
    overload(operation)(lambda a, b: (lambda a, b: run(a, b)) if isinstance(a, Lanes) else None)


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")
_arithmetic(operator.truediv, "fdiv")
# Both keep a NaN in their first argument.
at_most = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a))
at_least = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
