"""A numba type for several vector registers of float32, which `+`, `*` and `/` act on at once.

LLVM vectorises only an innermost loop by itself, so it would keep a product's sums in memory.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

# Four of these are summed at once, which takes half of the processor's registers.
WIDTH = 64 if binding.get_host_cpu_features().get("avx512f") else 16
VECTOR, INDEX = ir.VectorType(ir.FloatType(), WIDTH), ir.IntType(32)

intrinsic: Any = extending.intrinsic  # its stubs count the typing context as an argument


class Lanes(types.Type):
    pass


LANES = Lanes("Lanes")
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, (array, *place) = signature.args[0], values[:3]
    fields = context.make_array(kind)(context, builder, array)
    first = cgutils.get_item_pointer(context, builder, kind, fields, place)
    return builder.bitcast(first, VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, line: Any, first: Any) -> Any:
    """array[line, first : first + WIDTH], which must be contiguous and within bounds."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return LANES(array, types.intp, types.intp), emit


@intrinsic
def store(_: Any, array: Any, line: Any, first: Any, lanes: Any) -> Any:
    """The inverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, signature, values), align=4)

    return types.void(array, types.intp, types.intp, LANES), emit


@intrinsic
def filled(_: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        one = builder.insert_element(VECTOR(None), values[0], INDEX(0))
        return builder.shuffle_vector(one, one, ir.VectorType(INDEX, WIDTH)(None))

    return LANES(types.float32), emit


def _binary(instruction: Callable[[Any, Any, Any], Any]) -> Any:
    def typed(_: Any, a: Any, b: Any) -> Any:
        return LANES(LANES, LANES), lambda _, builder, __, values: instruction(builder, *values)

    return intrinsic(typed)


def _arithmetic(operation: Any, name: str) -> None:
    """`contract` lets a product and a sum become one instruction."""
    run = _binary(lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"]))
    overload(operation)(lambda a, b: (lambda a, b: run(a, b)) if a == b == LANES else None)


_arithmetic(operator.add, "fadd")
_arithmetic(operator.mul, "fmul")
_arithmetic(operator.truediv, "fdiv")
# Both keep a NaN in their first argument.
at_most = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a))
at_least = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
