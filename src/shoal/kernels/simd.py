"""Explicit vectors for kernels, as LLVM's portable vector types.

A vector has a constant number of lanes. LLVM fits it to the machine: 16 float32 lanes are one AVX-512
register, two of AVX2 or four of NEON. Vectors support `+ - * / & | << >>`, comparisons and `vector[lane]`;
a scalar operand is converted and fills every lane. Offsets count elements from the start of a C-ordered
array, and nothing checks them.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

#: Rows in a register tile: enough to hide the latency of multiply-add, few enough to stay in registers.
TILE = 8 if binding.get_host_cpu_features().get("avx512f") else 6

_I32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(name=f"vector({dtype} x {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


class _Emitter:
    """Writes the instructions of one operation. `kinds` are the Numba types of its arguments."""

    def __init__(self, context: Any, builder: Any, signature: Any) -> None:
        self.context, self.builder, self.kinds = context, builder, signature.args
        self.result = context.get_value_type(signature.return_type)

    def spread(self, scalar: Any, lanes: int) -> Any:
        blank = ir.VectorType(scalar.type, lanes)(ir.Undefined)
        first = self.builder.insert_element(blank, scalar, _I32(0))
        return self.builder.shuffle_vector(first, blank, ir.VectorType(_I32, lanes)(None))

    def operands(self, values: Any, first: int = 0) -> list[Any]:
        """The arguments from `first` on, with scalars spread to match the vectors."""
        vector = _first_vector(*self.kinds[first:])
        return [
            value
            if isinstance(kind, Vector)
            else self.spread(self.context.cast(self.builder, value, kind, vector.dtype), vector.lanes)
            for value, kind in zip(values[-len(self.kinds[first:]) :], self.kinds[first:], strict=True)
        ]

    def address(self, array: Any, at: Any, pointee: Any) -> Any:
        """Element `at` of the array that is the first argument."""
        data = self.context.make_array(self.kinds[0])(self.context, self.builder, array).data
        return self.builder.bitcast(self.builder.gep(data, [at]), pointee.as_pointer())

    def first_lanes(self, count: Any, lanes: int) -> Any:
        places = ir.VectorType(_I32, lanes)(list(range(lanes)))
        return self.builder.icmp_signed("<", places, self.spread(self.builder.trunc(count, _I32), lanes))

    def call(self, name: str, vector: Any, *values: Any, result: Any = None, suffix: str = "") -> Any:
        element = vector.element.intrinsic_name
        shape = ir.FunctionType(result or self.result, [value.type for value in values])
        full_name = f"llvm.{name}.v{vector.count}{element}{suffix}"
        return self.builder.call(
            cgutils.get_or_insert_function(self.builder.module, shape, full_name), values
        )

    def compare(self, relation: str, a: Any, b: Any) -> Any:
        if isinstance(a.type.element, ir.IntType):
            return self.builder.icmp_signed(relation, a, b)
        return (self.builder.fcmp_unordered if relation == "!=" else self.builder.fcmp_ordered)(
            relation, a, b
        )

    def pick(self, relation: str, a: Any, b: Any) -> Any:
        return self.builder.select(self.compare(relation, a, b), a, b)

    def fold(self, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
        """Combine the halves of a vector until one lane is left, in the same order on every machine."""
        while (half := vector.type.count // 2) > 0:
            halves = [ir.VectorType(_I32, half)(list(range(start, start + half))) for start in (0, half)]
            vector = combine(*(self.builder.shuffle_vector(vector, vector, places) for places in halves))
        return self.builder.extract_element(vector, _I32(0))


def _first_vector(*kinds: Any) -> Vector:
    return next(kind for kind in kinds if isinstance(kind, Vector))


def _emits(signature: Any, emit: Callable[..., Any]) -> tuple[Any, Any]:
    return signature, lambda context, builder, typed, values: emit(_Emitter(context, builder, typed), *values)


_operation: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic(prefer_literal=True)


@_operation
def width(_: Any, array: Any) -> Any:
    """How many of an array's or a vector's elements fill 64 bytes: 16 for float32, 8 for float64."""
    lanes = 512 // array.dtype.bitwidth
    return _emits(types.literal(lanes)(array), lambda e, _: e.result(lanes))


@_operation
def splat(_: Any, value: Any, lanes: Any) -> Any:
    """A vector with `value` in every lane."""
    vector = Vector(types.unliteral(value), lanes.literal_value)
    return _emits(vector(vector.dtype, lanes), lambda e, value, _: e.spread(value, vector.lanes))


@_operation
def load(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    signature = Vector(array.dtype, lanes.literal_value)(array, types.intp, lanes)
    return _emits(signature, lambda e, array, at, _: e.builder.load(e.address(array, at, e.result), align=1))


@_operation
def load_first(_: Any, array: Any, at: Any, count: Any, lanes: Any) -> Any:
    """Like `load`, but touches at most `count` elements and leaves zeros in the other lanes."""

    def emit(e: _Emitter, array: Any, at: Any, count: Any, _: Any) -> Any:
        place, mask = e.address(array, at, e.result), e.first_lanes(count, e.result.count)
        return e.call("masked.load", e.result, place, _I32(1), mask, e.result(None), suffix=".p0")

    return _emits(Vector(array.dtype, lanes.literal_value)(array, types.intp, types.intp, lanes), emit)


@_operation
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    def emit(e: _Emitter, array: Any, at: Any, vector: Any) -> None:
        e.builder.store(vector, e.address(array, at, vector.type), align=1)

    return _emits(types.none(array, types.intp, Vector(array.dtype, vector.lanes)), emit)


@_operation
def store_first(_: Any, array: Any, at: Any, count: Any, vector: Any) -> Any:
    """Like `store`, but writes at most `count` elements."""

    def emit(e: _Emitter, array: Any, at: Any, count: Any, vector: Any) -> None:
        place, mask = e.address(array, at, vector.type), e.first_lanes(count, vector.type.count)
        e.call("masked.store", vector.type, vector, place, _I32(1), mask, result=ir.VoidType(), suffix=".p0")

    return _emits(types.none(array, types.intp, types.intp, Vector(array.dtype, vector.lanes)), emit)


@_operation
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start fetching the cache line of an element, which may lie outside the array."""

    def emit(e: _Emitter, array: Any, at: Any) -> None:
        place = e.address(array, at, ir.IntType(8))
        shape = ir.FunctionType(ir.VoidType(), [place.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(e.builder.module, shape, "llvm.prefetch.p0")
        e.builder.call(function, [place, _I32(0), _I32(3), _I32(1)])

    return _emits(types.none(array, types.intp), emit)


@_operation
def convert(_: Any, vector: Any, to: Any) -> Any:
    """The lanes' values as a type such as `np.float32`, or as the element type of an array or a vector."""
    source, target = vector.dtype, to.dtype

    def emit(e: _Emitter, vector: Any, _: Any) -> Any:
        if source == target:
            return vector
        whole = isinstance(source, types.Integer), isinstance(target, types.Integer)
        wider = target.bitwidth > source.bitwidth
        name = {
            (False, False): "fpext" if wider else "fptrunc",
            (False, True): "fptosi",
            (True, False): "sitofp",
            (True, True): ("sext" if whole[0] and source.signed else "zext") if wider else "trunc",
        }[whole]
        return getattr(e.builder, name)(vector, e.result)

    return _emits(Vector(target, vector.lanes)(vector, to), emit)


@_operation
def reinterpret(_: Any, vector: Any) -> Any:
    """The same bits as integers if the lanes are floats, and as floats if they are integers."""
    family = "int" if isinstance(vector.dtype, types.Float) else "float"
    twin = Vector(getattr(types, f"{family}{vector.dtype.bitwidth}"), vector.lanes)
    return _emits(twin(vector), lambda e, vector: e.builder.bitcast(vector, e.result))


@_operation
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in one instruction where the machine has it."""
    return _emits(
        _first_vector(a, b, c)(a, b, c), lambda e, *abc: e.call("fmuladd", e.result, *e.operands(abc))
    )


@_operation
def sqrt(_: Any, vector: Any) -> Any:
    return _emits(vector(vector), lambda e, vector: e.call("sqrt", e.result, vector))


@_operation
def minimum(_: Any, a: Any, b: Any) -> Any:
    """The smaller of each pair of lanes; `b` where either is NaN."""
    return _emits(_first_vector(a, b)(a, b), lambda e, *ab: e.pick("<", *e.operands(ab)))


@_operation
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The larger of each pair of lanes; `b` where either is NaN."""
    return _emits(_first_vector(a, b)(a, b), lambda e, *ab: e.pick(">", *e.operands(ab)))


@_operation
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    signature = _first_vector(a, b)(mask, a, b)
    return _emits(signature, lambda e, mask, *ab: e.builder.select(mask, *e.operands(ab, first=1)))


@_operation
def total(_: Any, vector: Any) -> Any:
    """The sum of a float vector's lanes."""
    return _emits(vector.dtype(vector), lambda e, vector: e.fold(vector, e.builder.fadd))


@_operation
def smallest(_: Any, vector: Any) -> Any:
    return _emits(vector.dtype(vector), lambda e, vector: e.fold(vector, lambda a, b: e.pick("<", a, b)))


@_operation
def bits(_: Any, mask: Any) -> Any:
    """A comparison's result as an integer, with lane 0 in the lowest bit."""
    packed = ir.IntType(mask.lanes)
    return _emits(
        types.int64(mask), lambda e, mask: e.builder.zext(e.builder.bitcast(mask, packed), e.result)
    )


@_operation
def lowest_bit(_: Any, number: Any) -> Any:
    """The place of the lowest set bit; 64 for zero."""
    return _emits(types.int64(types.int64), lambda e, number: e.builder.cttz(number, cgutils.false_bit))


@_operation
def new_tile(_: Any, vector: Any) -> Any:
    """A register tile: a tuple of `TILE` copies of a vector, one for each row."""
    signature = types.UniTuple(vector, TILE)(vector)
    return _emits(signature, lambda e, vector: cgutils.pack_array(e.builder, [vector] * TILE))


@_operation
def tile_starts(_: Any, rows: Any, at: Any, stride: Any) -> Any:
    """The offsets `rows[at + r] * stride` of a tile's rows, for an int64 array `rows`."""

    def emit(e: _Emitter, rows: Any, at: Any, stride: Any) -> Any:
        places = [e.address(rows, e.builder.add(at, at.type(r)), at.type) for r in range(TILE)]
        return cgutils.pack_array(e.builder, [e.builder.mul(e.builder.load(p), stride) for p in places])

    return _emits(types.UniTuple(types.int64, TILE)(rows, types.int64, types.int64), emit)


@_operation
def store_tile(_: Any, array: Any, at: Any, tile: Any) -> Any:
    """Store a tile's vectors one after another. Indexing a tile by a loop's counter is slow."""

    def emit(e: _Emitter, array: Any, at: Any, tile: Any) -> None:
        for r, vector in enumerate(cgutils.unpack_tuple(e.builder, tile)):
            place = e.builder.add(at, at.type(r * vector.type.count))
            e.builder.store(vector, e.address(array, place, vector.type), align=1)

    return _emits(
        types.none(array, types.intp, types.UniTuple(Vector(array.dtype, tile[0].lanes), TILE)), emit
    )


@_operation
def tile_minima(_: Any, tile: Any) -> Any:
    """Eight lanes that begin with each row's smallest value, in far fewer steps than `smallest` on each."""

    def emit(e: _Emitter, tile: Any) -> Any:
        vectors = (cgutils.unpack_tuple(e.builder, tile) * 2)[:8]
        run = vectors[0].type.count  # How many lanes each row still has.
        while (run := run // 2) > 0:
            pairs = list(zip(vectors[::2], vectors[1::2], strict=False)) or [vectors * 2]
            lanes = range(vectors[0].type.count * min(len(vectors), 2))
            halves = [[lane for lane in lanes if lane // run % 2 == side] for side in (0, 1)]
            masks = [ir.VectorType(_I32, len(half))(half) for half in halves]
            vectors = [
                e.pick("<", *(e.builder.shuffle_vector(*pair, mask) for mask in masks)) for pair in pairs
            ]
        return vectors[0]

    return _emits(Vector(tile[0].dtype, 8)(tile), emit)


def _tile_update(update: Callable[..., Any]) -> Callable[..., Any]:
    @_operation
    def operation(_: Any, array: Any, starts: Any, column: Any, vector: Any, tile: Any) -> Any:
        def emit(e: _Emitter, array: Any, starts: Any, column: Any, vector: Any, tile: Any) -> Any:
            for r, start in enumerate(cgutils.unpack_tuple(e.builder, starts)):
                value = e.builder.load(e.address(array, e.builder.add(start, column), vector.type.element))
                factors = update(e.builder, e.spread(value, vector.type.count), vector)
                summed = e.call(
                    "fmuladd", vector.type, *factors, e.builder.extract_value(tile, r), result=vector.type
                )
                tile = e.builder.insert_value(tile, summed, r)
            return tile

        return _emits(tile(array, starts, types.intp, Vector(array.dtype, vector.lanes), tile), emit)

    return operation


#: `add_products(array, starts, column, vector, tile)`: each `tile[r] + array[starts[r] + column] * vector`.
add_products = _tile_update(lambda builder, value, vector: (value, vector))
#: With the same arguments, each `tile[r] + (array[starts[r] + column] - vector) ** 2`.
add_squared_gaps = _tile_update(lambda builder, value, vector: [builder.fsub(vector, value)] * 2)


def _define_operator(symbol: Any, result: Callable[[Vector], Any], emit: Callable[..., Any]) -> None:
    class Typing(AbstractTemplate):
        def generic(self, kinds: Any, _: Any) -> Any:
            return (
                result(_first_vector(*kinds))(*kinds) if any(isinstance(k, Vector) for k in kinds) else None
            )

    infer_global(symbol)(Typing)
    for kinds in [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)]:
        lower_builtin(symbol, *kinds)(_emits(None, emit)[1])


def _define_arithmetic(name: str, for_floats: str, for_integers: str) -> None:
    def emit(e: _Emitter, *values: Any) -> Any:
        instruction = for_integers if isinstance(e.result.element, ir.IntType) else for_floats
        return getattr(e.builder, instruction)(*e.operands(values))

    for symbol in (f"__{name}__", f"__i{name}__"):
        _define_operator(getattr(operator, symbol), lambda vector: vector, emit)


def _define_comparison(name: str, relation: str) -> None:
    def emit(e: _Emitter, *values: Any) -> Any:
        return e.compare(relation, *e.operands(values))

    _define_operator(getattr(operator, name), lambda vector: Vector(types.boolean, vector.lanes), emit)


for _instructions in [
    ("add", "fadd", "add"),
    ("sub", "fsub", "sub"),
    ("mul", "fmul", "mul"),
    ("truediv", "fdiv", ""),
    ("and", "", "and_"),
    ("or", "", "or_"),
    ("lshift", "", "shl"),
    ("rshift", "", "ashr"),
]:
    _define_arithmetic(*_instructions)
for _relation in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define_comparison(*_relation)
_define_operator(operator.getitem, lambda vector: vector.dtype, lambda e, *at: e.builder.extract_element(*at))
