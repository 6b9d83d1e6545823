"""Numbers that are worked on at once: sixteen of 32 bits, or a sum for each of 64 rows.

LLVM vectorises a plain loop only if it is long, and the loops over a small node's rows are short. In a
kernel, lanes are one LLVM vector, which becomes whatever the processor has. They take the usual operators,
with a number on the right standing for itself in every lane. Outside a kernel they are NumPy arrays.
"""

import operator
from collections.abc import Callable
from itertools import batched
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model
from numpy.typing import NDArray

from varimp.kernels.jit import compiled_by

N_LANES, N_ROWS = 16, 64
type Lanes = NDArray[Any]


class _Type(types.Type):
    def __init__(self, number: Any, element: Any, count: int = N_LANES) -> None:
        super().__init__(f"lanes({number})")
        self.number, self.vector = number, ir.VectorType(element, count)


_INTS, _FLOATS = _Type(types.int32, ir.IntType(32)), _Type(types.float32, ir.FloatType())
_FLAGS, _SUMS = _Type(types.boolean, ir.IntType(1)), _Type(types.float64, ir.DoubleType(), N_ROWS)


@register_model(_Type)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Type) -> None:
        super().__init__(manager, kind, kind.vector)  # type: ignore[no-untyped-call]


def _lanes_of(number: Any) -> _Type:
    return _FLOATS if isinstance(number, types.Float) else _INTS


class _Call:
    """One use of an operation while it is being compiled."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.context, self.builder, self.signature, self.arguments = context, builder, signature, arguments

    def lanes(self, place: int, kind: _Type | None = None) -> Any:
        """An argument, spread over the lanes if it is a number."""
        value, given = self.arguments[place], self.signature.args[place]
        if isinstance(given, _Type):
            return value
        kind = kind or self.signature.return_type
        value = self.context.cast(self.builder, value, given, kind.number)
        return self.shuffled(
            self.builder.insert_element(kind.vector(None), value, ir.IntType(32)(0)), [0] * kind.vector.count
        )

    def shuffled(self, lanes: Any, sources: list[int]) -> Any:
        """A source past the last lane gives 0."""
        return self.builder.shuffle_vector(
            lanes, lanes.type(None), ir.VectorType(ir.IntType(32), len(sources))(sources)
        )

    def address(self, length: int = N_LANES) -> Any:
        """Of the lanes that start at array[index], which are the first two arguments."""
        (kind, index_kind), context, builder = self.signature.args[:2], self.context, self.builder
        array = context.make_array(kind)(context, builder, self.arguments[0])
        parts = cgutils.unpack_tuple(builder, self.arguments[1]) if kind.ndim > 1 else [self.arguments[1]]
        kinds = index_kind if kind.ndim > 1 else [index_kind]
        index = [
            context.cast(builder, part, given, types.intp) for part, given in zip(parts, kinds, strict=True)
        ]
        last = [*index[:-1], builder.add(index[-1], index[-1].type(length - 1))]
        cgutils.get_item_pointer(context, builder, kind, array, last, boundscheck=context.enable_boundscheck)
        pointer = cgutils.get_item_pointer(context, builder, kind, array, index)
        return builder.bitcast(
            pointer, ir.VectorType(context.get_value_type(kind.dtype), length).as_pointer()
        )

    def intrinsic(self, name: str, returned: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(returned, [one.type for one in arguments])
        function = cgutils.get_or_insert_function(
            self.builder.module, signature, f"llvm.{name}.v{N_LANES}i32"
        )
        return self.builder.call(function, arguments)


def _compiled[Function: Callable[..., Any]](
    typer: Callable[..., Any], emit: Callable[[_Call], Any], *kinds: Any
) -> Callable[[Function], Function]:
    return compiled_by(typer, lambda *call: emit(_Call(*call)), *kinds)


def _operator(function: Any, on_ints: Any, on_floats: Any, gives: _Type | None = None) -> None:
    def emit(call: _Call) -> Any:
        kind = call.signature.args[0]
        name, *settings = (on_floats if kind == _FLOATS else on_ints).split()
        return getattr(call.builder, name)(*settings, call.lanes(0), call.lanes(1, kind))

    _compiled(lambda left, right: gives or left if isinstance(left, _Type) else None, emit, _Type, types.Any)(
        function
    )


for _name, _on_ints, _on_floats in [
    ("add", "add", "fadd"),
    ("iadd", "add", "fadd"),
    ("sub", "sub", "fsub"),
    ("mul", "mul", "fmul"),
    ("truediv", "", "fdiv"),
    ("and_", "and_", ""),
    ("or_", "or_", ""),
    ("lshift", "shl", ""),
]:
    _operator(getattr(operator, _name), _on_ints, _on_floats)
for _name, _sign in [("eq", "=="), ("ge", ">="), ("lt", "<")]:
    _operator(getattr(operator, _name), f"icmp_signed {_sign}", f"fcmp_ordered {_sign}", _FLAGS)


def _span(index: Any, length: int = N_LANES) -> tuple[Any, ...]:
    *row, start = index if isinstance(index, tuple) else (index,)
    return *row, slice(start, start + length)


@_compiled(
    lambda array, index: _lanes_of(array.dtype), lambda call: call.builder.load(call.address(), align=4)
)
def load(array: Any, index: Any) -> Lanes:
    """The numbers from array[index] on. The array holds int32 or float32."""
    return np.array(array[_span(index)])


def _emit_load_fields(call: _Call) -> Any:
    records = call.builder.load(call.address(4 * N_LANES), align=4)
    fields = [call.shuffled(records, list(range(field, 4 * N_LANES, 4))) for field in range(3)]
    return call.context.make_tuple(call.builder, call.signature.return_type, fields)


@_compiled(lambda array, index: types.UniTuple(_INTS, 3), _emit_load_fields)
def load_fields(array: Any, index: Any) -> tuple[Lanes, Lanes, Lanes]:
    """The first three fields of the records of four numbers from array[index] on."""
    first, second, third, _ = array[_span(index, 4 * N_LANES)].reshape(-1, 4).T.copy()
    return first, second, third


def _emit_store(call: _Call) -> Any:
    lanes = call.lanes(2)
    call.builder.store(lanes, call.address(lanes.type.count), align=4)
    return call.context.get_dummy_value()


@_compiled(lambda array, index, lanes: types.void, _emit_store)
def store(array: Any, index: Any, lanes: Lanes) -> None:
    array[_span(index, len(lanes))] = lanes


@_compiled(lambda number: _lanes_of(number), lambda call: call.lanes(0))
def filled(number: Any) -> Lanes:
    return np.full(N_LANES, number, np.float32 if isinstance(number, float | np.floating) else np.int32)


@_compiled(lambda: _INTS, lambda call: _INTS.vector(list(range(N_LANES))))
def lane_numbers() -> Lanes:
    return np.arange(N_LANES, dtype=np.int32)


@_compiled(
    lambda flags, yes, no: yes if isinstance(yes, _Type) else _lanes_of(yes),
    lambda call: call.builder.select(call.lanes(0), call.lanes(1), call.lanes(2)),
)
def choose(flags: Lanes, yes: Any, no: Any) -> Lanes:
    return np.asarray(np.where(flags, yes, no))


@_compiled(lambda ints: _FLOATS, lambda call: call.builder.sitofp(call.lanes(0), _FLOATS.vector))
def as_floats(ints: Lanes) -> Lanes:
    return ints.astype(np.float32)


@_compiled(lambda floats: _INTS, lambda call: call.builder.fptosi(call.lanes(0), _INTS.vector))
def as_ints(floats: Lanes) -> Lanes:
    """Towards 0. They must be within range."""
    return floats.astype(np.int32)


@_compiled(lambda floats: _INTS, lambda call: call.builder.bitcast(call.lanes(0), _INTS.vector))
def bits_of(floats: Lanes) -> Lanes:
    """For floats that aren't negative, these rise with them."""
    return floats.view(np.int32)


@_compiled(
    lambda ints: types.int32, lambda call: call.intrinsic("vector.reduce.smax", ir.IntType(32), call.lanes(0))
)
def largest(ints: Lanes) -> int:
    return int(ints.max())


@_compiled(
    lambda ints: types.int32, lambda call: call.intrinsic("vector.reduce.add", ir.IntType(32), call.lanes(0))
)
def total(ints: Lanes) -> int:
    return int(ints.sum())


def _emit_running_total(call: _Call) -> Any:
    sums = call.lanes(0)
    for step in (1, 2, 4, 8):
        sums = call.builder.add(sums, call.shuffled(sums, [*[N_LANES] * step, *range(N_LANES - step)]))
    return sums


@_compiled(lambda ints: _INTS, _emit_running_total)
def running_total(ints: Lanes) -> Lanes:
    return np.asarray(ints.cumsum(dtype=np.int32))


@_compiled(lambda: _SUMS, lambda call: _SUMS.vector(None))
def no_sums() -> Lanes:
    return np.zeros(N_ROWS)


def _emit_add_to_rows(call: _Call) -> Any:
    """Each byte looks up its bits as 0s and 1s. Only AVX-512 could use the bits themselves as quickly."""
    builder, eight = call.builder, ir.VectorType(ir.DoubleType(), 8)
    bits = [eight([float(byte >> bit & 1) for bit in range(8)]) for byte in range(256)]
    table = cgutils.global_constant(builder, "bits_as_numbers", ir.ArrayType(eight, 256)(bits))
    table.align = 64
    word, parts = ir.IntType(64), []
    for start in range(0, N_ROWS, 8):
        byte = builder.and_(builder.lshr(call.arguments[1], word(start)), word(255))
        parts.append(builder.load(builder.gep(table, [word(0), byte]), align=64))
    while len(parts) > 1:
        order = ir.VectorType(ir.IntType(32), 2 * parts[0].type.count)(list(range(2 * parts[0].type.count)))
        parts = [builder.shuffle_vector(low, high, order) for low, high in batched(parts, 2, strict=True)]
    return builder.fadd(
        call.lanes(0), builder.fmul(parts[0], call.lanes(2), flags=["contract"]), flags=["contract"]
    )


@_compiled(lambda sums, rows, value: _SUMS, _emit_add_to_rows)
def add_to_rows(sums: Lanes, rows: np.uint64, value: float) -> Lanes:
    """Add to the sums whose bits are set in `rows`."""
    return np.where(rows >> np.arange(N_ROWS, dtype=np.uint64) & 1, sums + value, sums)
