"""A 32-byte vector of floats as a Numba type: 8 lanes of float32 or 4 of float64.

Only portable LLVM operations are used, so a processor with narrower vectors splits them and gets the
same numbers. Two vectors side by side are a pair, which a processor with 64-byte vectors takes in one
instruction. Memory is addressed through raw pointers, counted in vectors, without bounds checks.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from hqnn.engine.jit import routine

VECTOR_BYTES = 32
CACHE_LINE = 64

Pointer = Any
Vector = Any
Pair = Any


class Lanes(types.Type):
    def __init__(self, dtype: types.Float, vectors: int = 1) -> None:
        self.dtype = dtype
        self.count = vectors * VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(name=f"Lanes({dtype} x {self.count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager[lanes.dtype].get_value_type(), lanes.count))


def _instruction(typer: Callable[..., Any], emit: Callable[..., Any]) -> Any:
    """An intrinsic from `typer(*types) -> result type` and `emit(context, builder, signature, *values)`."""

    def define(typing_context: Any, *arguments: Any) -> Any:
        packed = types.StarArgTuple.from_types([types.unliteral(argument) for argument in arguments])
        result = typer(*packed)

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return emit(context, builder, result(*packed), *cgutils.unpack_tuple(builder, values[0]))

        return result(packed), generate

    return intrinsic(define)


def _llvm(builder: Any, name: str, *values: Any) -> Any:
    vector = values[-1].type
    suffix = f"v{vector.count}{vector.element.intrinsic_name}"
    function_type = ir.FunctionType(values[0].type, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}.{suffix}")
    return builder.call(function, values, fastmath=("reassoc",) if "reduce" in name else ())


def _address(context: Any, builder: Any, signature: Any, pointer: Any, index: Any) -> Any:
    vector = context.get_value_type(Lanes(signature.args[0].dtype))
    index = context.cast(builder, index, signature.args[1], types.intp)
    return builder.gep(builder.bitcast(pointer, vector.as_pointer()), [index], inbounds=True)


def _data(context: Any, builder: Any, signature: Any, array: Any) -> Any:
    return context.make_array(signature.args[0])(context, builder, array).data


def _aligned(context: Any, builder: Any, signature: Any, array: Any) -> Any:
    data = _data(context, builder, signature, array)
    address = builder.ptrtoint(data, cgutils.intp_t)
    return cgutils.pointer_add(
        builder, data, builder.and_(builder.neg(address), address.type(CACHE_LINE - 1))
    )


def _store(context: Any, builder: Any, signature: Any, pointer: Any, index: Any, value: Any) -> Any:
    place = _address(context, builder, signature, pointer, index)
    builder.store(value, builder.bitcast(place, value.type.as_pointer()), align=4)
    return context.get_dummy_value()


def _load(context: Any, builder: Any, signature: Any, pointer: Any, index: Any) -> Any:
    place = _address(context, builder, signature, pointer, index)
    kind = context.get_value_type(signature.return_type)
    return builder.load(builder.bitcast(place, kind.as_pointer()), align=4)


def _picking(lanes: Callable[[int], Iterable[int]]) -> Callable[..., Any]:
    """Emits a choice among the lanes of its arguments. `lanes` is told how many one vector has."""

    def emit(context: Any, builder: Any, signature: Any, *values: Any) -> Any:
        picked = list(lanes(Lanes(signature.args[0].dtype).count))
        return builder.shuffle_vector(
            values[0], values[-1], ir.VectorType(cgutils.int32_t, len(picked))(picked)
        )

    return emit


def _splat(context: Any, builder: Any, signature: Any, _: Any, value: Any) -> Any:
    lanes = signature.return_type
    empty = context.get_value_type(lanes)(None)
    value = context.cast(builder, value, signature.args[1], lanes.dtype)
    first = builder.insert_element(empty, value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(cgutils.int32_t, lanes.count)(None))


def _gather(context: Any, builder: Any, signature: Any, pointer: Any, places: Any) -> Any:
    vector = context.get_value_type(signature.return_type)(None)
    for lane in map(cgutils.int32_t, range(signature.return_type.count)):
        value = builder.load(builder.gep(pointer, [builder.load(builder.gep(places, [lane]))]))
        vector = builder.insert_element(vector, value, lane)
    return vector


def _crossed(context: Any, builder: Any, signature: Any, vector: Any, move: Any) -> Any:
    count = signature.return_type.count
    for bit in (1, 2, 4)[: count.bit_length() - 1]:
        order = ir.VectorType(cgutils.int32_t, count)([lane ^ bit for lane in range(count)])
        wanted = cgutils.is_true(builder, builder.and_(move, move.type(bit)))
        vector = builder.select(wanted, builder.shuffle_vector(vector, vector, order), vector)
    return vector


def _transpose(context: Any, builder: Any, signature: Any, source: Any, target: Any, stride: Any) -> Any:
    lanes = Lanes(signature.args[0].dtype)
    count, kind = lanes.count, context.get_value_type(lanes).as_pointer()
    first = builder.bitcast(source, kind)
    rows = [builder.load(builder.gep(first, [cgutils.intp_t(row)]), align=4) for row in range(count)]
    zipped = [lane // 2 + lane % 2 * count for lane in range(2 * count)]
    halves = [ir.VectorType(cgutils.int32_t, count)(half) for half in (zipped[:count], zipped[count:])]
    for _ in range(count.bit_length() - 1):
        pairs = zip(rows, rows[count // 2 :], strict=False)
        rows = [builder.shuffle_vector(*pair, half) for pair in pairs for half in halves]
    for lane, row in enumerate(rows):
        place = builder.gep(target, [builder.mul(stride, stride.type(lane))])
        builder.store(row, builder.bitcast(place, kind), align=4)
    return context.get_dummy_value()


def _call_at(context: Any, builder: Any, signature: Any, address: Any, *values: Any) -> Any:
    function = ir.FunctionType(ir.VoidType(), [value.type for value in values])
    builder.call(builder.inttoptr(address, function.as_pointer()), values)
    return context.get_dummy_value()


def _first(kind: Any, *_: Any) -> Any:
    return kind


def _lanes_of(kind: Any, *_: Any) -> Lanes:
    return Lanes(kind.dtype)


def _pair_of(kind: Any, *_: Any) -> Lanes:
    return Lanes(kind.dtype, 2)


def _pointer_to(array: Any) -> Any:
    return types.CPointer(array.dtype)


# data(array), aligned(array): a pointer to the first element, or to the first one that starts a cache line.
# Use them on a kernel's arguments only: Numba frees a local array after its last use, pointers or not.
data = _instruction(_pointer_to, _data)
aligned = _instruction(_pointer_to, _aligned)
# pointer_at(address, dtype): a pointer from a number, such as `array.ctypes.data`.
pointer_at = _instruction(
    lambda _, kind: _pointer_to(kind), lambda c, b, s, at, _: b.inttoptr(at, c.get_value_type(s.return_type))
)
# call_at(address, *numbers): call a C function that returns nothing.
call_at = _instruction(lambda *_: types.none, _call_at)
# load(pointer, i), store(pointer, i, vector), advance(pointer, i): the i-th vector.
load = _instruction(_lanes_of, _load)
store = _instruction(lambda *_: types.none, _store)
advance = _instruction(_first, lambda c, b, s, p, i: b.bitcast(_address(c, b, s, p, i), p.type))
# load_pair(pointer, i): vectors i and i + 1; `store` takes a pair too. splat_pair is as `splat`.
load_pair = _instruction(_pair_of, _load)
splat_pair = _instruction(_pair_of, _splat)
# paired(a, b); lower(pair) is a, upper(pair) is b, and swapped(pair) is paired(b, a).
paired = _instruction(_pair_of, _picking(lambda count: range(2 * count)))
lower = _instruction(_lanes_of, _picking(range))
upper = _instruction(_lanes_of, _picking(lambda count: range(count, 2 * count)))
swapped = _instruction(_first, _picking(lambda count: (lane ^ count for lane in range(2 * count))))
# transpose(source, target, stride): of as many vectors as lanes, lane l goes to target[l·stride] onwards.
transpose = _instruction(lambda *_: types.none, _transpose)
# gather(pointer, places): pointer[places[lane]] in each lane.
gather = _instruction(_lanes_of, _gather)
# crossed(vector, move): lane ^ move of the vector in each lane.
crossed = _instruction(_first, _crossed)
# skip(pointer, i): a pointer to the i-th element.
skip = _instruction(_first, lambda c, b, s, p, i: b.gep(p, [c.cast(b, i, s.args[1], types.intp)]))
# splat(like, number), width(like): `like` is a pointer, array or vector of the wanted precision.
splat = _instruction(_lanes_of, _splat)
width = _instruction(lambda _: types.intp, lambda c, b, s, _: cgutils.intp_t(Lanes(s.args[0].dtype).count))
# fma(a, b, c) is a·b + c; nearest(v) rounds to whole numbers; total(v) adds the lanes.
fma = _instruction(_first, lambda c, b, s, *values: _llvm(b, "fmuladd", *values))
nearest = _instruction(_first, lambda c, b, s, value: _llvm(b, "rint", value))
total = _instruction(
    lambda lanes: lanes.dtype, lambda c, b, s, v: _llvm(b, "vector.reduce.fadd", v.type.element(-0.0), v)
)
# parity(integer): 1 if it has an odd number of set bits, else 0.
parity = _instruction(_first, lambda c, b, s, value: b.and_(b.ctpop(value), value.type(1)))


def _define_operator(function: Callable[..., Any], opcode: str, operands: int) -> None:
    def typer(*kinds: Any) -> Any:
        return kinds[0] if isinstance(kinds[0], Lanes) and len(set(kinds)) == 1 else None

    type_callable(function)(lambda _: (lambda a: typer(a)) if operands == 1 else (lambda a, b: typer(a, b)))
    lower_builtin(function, *[Lanes] * operands)(
        lambda c, builder, s, values: getattr(builder, opcode)(*values)
    )


_define_operator(operator.add, "fadd", 2)
_define_operator(operator.sub, "fsub", 2)
_define_operator(operator.mul, "fmul", 2)
_define_operator(operator.truediv, "fdiv", 2)
_define_operator(operator.neg, "fneg", 1)


@routine
def clear(vectors: Pointer, count: int) -> None:
    for index in range(count):
        store(vectors, index, splat(vectors, 0.0))
