"""Operations that numba lacks, written as portable LLVM: it compiles them for whatever vector unit the CPU has.

They check no bounds, and take every integer as 64 bits.
"""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic

# A block of ROWS x PANEL sums fills most of the vector registers, and no more.
ROWS = 6
CPU_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES, PANEL = (16, 64) if "+avx512bw" in CPU_FEATURES else (8, 16)
# A pool is stored in tiles of this many rows on every CPU, so that any other can read it. A tile holds whole panels.
TILE = 64
RANKED_TOGETHER, SUMMED_TOGETHER, WORD = 2 * LANES, 8, 64
AHEAD = 8  # A kernel that reads rows at random asks for each this many turns early.
INT32, INT64, FLOAT = ir.IntType(32), ir.IntType(64), ir.FloatType()


def _operation(result: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a function of (builder, *values) callable in kernels. An array arrives as a pointer to its first entry."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = [
                context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
                for kind, value in zip(signature.args[0], cgutils.unpack_tuple(builder, arguments[0]), strict=True)
            ]
            return emit(builder, *values) or context.get_dummy_value()

        return intrinsic(lambda typing, *kinds: (result(types.StarArgTuple.from_types(kinds)), generate))

    return define


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _broadcast(builder: Any, value: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, lanes)(ir.Undefined), value, INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT32, lanes)(None))


def _vector_at(builder: Any, array: Any, at: Any, element: Any, lanes: int) -> Any:
    return builder.bitcast(builder.gep(array, [at]), ir.VectorType(element, lanes).as_pointer())


@_operation(types.void)
def prefetch(builder: Any, array: Any, at: Any) -> None:
    address = builder.bitcast(builder.gep(array, [at]), cgutils.voidptr_t)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, INT32(0), INT32(3), INT32(1))


@_operation(types.int64)
def lowest_bit(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, cgutils.true_bit)


@_operation(types.int64)
def count_bits(builder: Any, bits: Any) -> Any:
    return builder.ctpop(bits)


@_operation(types.int64)
def greater(builder: Any, keys: Any, first: Any, end: Any, floor: Any) -> Any:
    """A bit for each of the next WORD keys that is before `end` and over the floor. All WORD of them are read."""
    own = builder.load(_vector_at(builder, keys, first, INT64, WORD), align=8)
    bits = builder.bitcast(builder.icmp_signed(">", own, _broadcast(builder, floor, WORD)), INT64)
    spare = _call(builder, "llvm.smax.i64", INT64, builder.sub(builder.add(first, INT64(WORD)), end), INT64(0))
    return builder.and_(bits, builder.lshr(INT64(-1), spare))


@_operation(types.void)
def rank_keys(builder: Any, keys: Any, size: Any, first: Any, ranks: Any) -> None:
    """For RANKED_TOGETHER keys from `first` on: how many of keys[:size] are greater."""
    own = builder.load(_vector_at(builder, keys, first, INT64, RANKED_TOGETHER), align=8)
    counts = cgutils.alloca_once_value(builder, own.type(None))
    with cgutils.for_range(builder, size) as loop:
        other = _broadcast(builder, builder.load(builder.gep(keys, [loop.index])), RANKED_TOGETHER)
        ahead = builder.zext(builder.icmp_signed(">", other, own), own.type)
        builder.store(builder.add(builder.load(counts), ahead), counts)
    builder.store(builder.load(counts), _vector_at(builder, ranks, INT64(0), INT64, RANKED_TOGETHER), align=8)


@_operation(types.int64)
def prefilter(builder: Any, left: Any, group: Any, right: Any, panel: Any, steps: Any, floors: Any, above: Any) -> Any:
    """Multiply a group of ROWS rows by a panel of PANEL rows, without leaving the registers.

    An entry of `left` or `right` holds two 16-bit factors. above[row] gets a bit for each sum over that row's floor.
    Returns a bit for each row that has any.
    """
    vector = ir.VectorType(INT32, LANES)
    halves, widened = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 32))

    def offset(block: Any, step: Any, width: int, position: int) -> Any:
        return builder.add(builder.mul(builder.add(builder.mul(block, steps), step), INT64(width)), INT64(position))

    def entry(array: Any, at: Any) -> Any:
        return _broadcast(builder, builder.load(builder.gep(array, [at])), LANES)

    def products_of(*two: Any) -> Any:
        # LLVM knows this pattern as one instruction, which does twice the work of a float multiply-add.
        products = builder.mul(*(builder.sext(builder.bitcast(pairs, halves), widened) for pairs in two))
        positions = (vector(list(range(first, 2 * LANES, 2))) for first in (0, 1))
        return builder.add(*(builder.shuffle_vector(products, products, chosen) for chosen in positions))

    def over(sums: Any, floor: Any) -> Any:
        return builder.zext(builder.bitcast(builder.icmp_signed(">", sums, floor), ir.IntType(LANES)), INT64)

    positions, panels = range(0, PANEL, LANES), INT64(TILE // PANEL)
    tile, right = (
        builder.udiv(panel, panels),
        builder.gep(right, [builder.mul(builder.urem(panel, panels), INT64(PANEL))]),
    )
    totals = [[cgutils.alloca_once_value(builder, vector(None)) for _ in positions] for _ in range(ROWS)]
    with cgutils.for_range(builder, steps) as loop:
        starts = [offset(tile, loop.index, TILE, position) for position in positions]
        columns = [builder.load(_vector_at(builder, right, start, INT32, LANES), align=4) for start in starts]
        for row, line in enumerate(totals):
            own = entry(left, offset(group, loop.index, ROWS, row))
            for total, other in zip(line, columns, strict=True):
                builder.store(builder.add(builder.load(total), products_of(own, other)), total)
    found, first_row = cgutils.alloca_once_value(builder, INT64(0)), builder.mul(group, INT64(ROWS))
    for row, line in enumerate(totals):
        floor, sums = entry(floors, builder.add(first_row, INT64(row))), [builder.load(total) for total in line]
        highest = reduce(partial(_call, builder, f"llvm.smax.v{LANES}i32", vector), sums)
        with builder.if_then(builder.icmp_unsigned("!=", over(highest, floor), INT64(0)), likely=False):
            bits = (
                builder.shl(over(own, floor), INT64(position)) for position, own in zip(positions, sums, strict=True)
            )
            builder.store(reduce(builder.or_, bits), builder.gep(above, [INT64(row)]))
            builder.store(builder.or_(builder.load(found), INT64(1 << row)), found)
    return builder.load(found)


def _along(builder: Any, factors: Any, *rows: tuple[Any, Any]) -> Iterator[tuple[int, list[Any]]]:
    """Loops over rows of equal length, by vectors and then singly. Gives the lanes, and a pointer into each row."""
    whole = builder.and_(factors, INT64(-SUMMED_TOGETHER))
    for first, end, lanes in ((INT64(0), whole, SUMMED_TOGETHER), (whole, factors, 1)):
        with cgutils.for_range_slice(builder, first, end, INT64(lanes)) as (at, _):
            starts = [(array, builder.add(builder.mul(row, factors), at)) for array, row in rows]
            yield lanes, [_vector_at(builder, *start, FLOAT, lanes) for start in starts]


@_operation(types.float32)
def dot(builder: Any, left: Any, row: Any, right: Any, other: Any, factors: Any) -> Any:
    """The dot product of two rows. Its terms are summed in one order, whichever kernel asks."""
    sums = {size: cgutils.alloca_once_value(builder, ir.VectorType(FLOAT, size)(None)) for size in (SUMMED_TOGETHER, 1)}
    for size, pointers in _along(builder, factors, (left, row), (right, other)):
        product = builder.fmul(*(builder.load(pointer, align=4) for pointer in pointers))
        builder.store(builder.fadd(builder.load(sums[size]), product), sums[size])
    *lanes, rest = (builder.extract_element(builder.load(sums[size]), INT32(at)) for size in sums for at in range(size))
    while len(lanes) > 1:
        lanes = list(map(builder.fadd, lanes[: len(lanes) // 2], lanes[len(lanes) // 2 :]))
    return builder.fadd(lanes[0], rest)


@_operation(types.void)
def blend(builder: Any, left: Any, row: Any, kept: Any, right: Any, other: Any, added: Any, factors: Any) -> None:
    """left[row] = kept x left[row] + added x right[other], without the checks that make short loops slow in numba."""
    for lanes, (own, source) in _along(builder, factors, (left, row), (right, other)):
        terms = [
            (builder.load(at, align=4), _broadcast(builder, by, lanes)) for at, by in ((own, kept), (source, added))
        ]
        builder.store(builder.fadd(*(builder.fmul(*term) for term in terms)), own, align=4)
