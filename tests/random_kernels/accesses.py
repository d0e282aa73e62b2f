"""Random statements that read, write and update arrays."""

import contextlib
import math
from collections.abc import Callable

from random_kernels.case import Array
from random_kernels.loops import MAX_DEPTH, loop
from random_kernels.reference import FLOATS, INTEGERS, Shape
from random_kernels.tiles import fields_of, is_float
from random_kernels.writer import Value, Writer, spell

WORDS = ["int32", "uint32", "int64", "uint64"]


def observe(w: Writer, value: Value) -> None:
    """Stores `value` in a new array, each block in a tile of its own."""
    sizes = value.shape or (1,)
    tiles = [1] * len(sizes)
    index = ["0"] * len(sizes)
    by_block = w.random.randrange(len(sizes))
    tiles[by_block], index[by_block] = w.blocks, w.block_id
    if w.counters:
        tiles[by_block], index[by_block] = 2 * w.blocks, f"{w.block_id} * 2 + {w.counters[-1]} % 2"
    order = w.permutation(len(sizes)) if w.chance(0.15) else tuple(range(len(sizes)))
    extents = [w.extent(sizes[order.index(at)] * tiles[order.index(at)]) for at in range(len(sizes))]
    array = w.viewed_array(value.dtype, extents)
    if value.shape and w.chance(0.25):
        places = [f"{w.ramp(sizes, at)} + ({index[at]}) * {sizes[at]}" for at in map(order.index, range(len(sizes)))]
        mask = f", mask={w.mask(sizes)}" if w.chance(0.3) else ""
        w.line(f"scatter({array}, {spell(places)}, {value.text}{mask})")
    else:
        options = f", order={order}" if list(order) != sorted(order) else ""
        options += ", allow_tma=False" * w.chance(0.05)
        options += f", mask={w.tile_mask(value.shape)}" if w.chance(0.08) else ""
        w.line(f"store({array}, {spell(index)}, {value.text}{options})")


def load(w: Writer) -> None:
    w.load(w.dtype(), w.shape(), reach=w.reach())


def records(w: Writer) -> None:
    """Loads structs, changes a field, and stores them."""
    dtypes = [w.pick(*INTEGERS, "bool", "float16", "float32", "float64") for _ in range(w.pick(2, 2, 3, 4))]
    dtype, shape = ",".join(w.pick(dtypes, dtypes[:1] * len(dtypes))), w.shape()
    record = w.load(dtype, shape)
    fields = list(fields_of(dtype).items())
    for name, part in w.random.sample(fields, 2):
        w.define(f"{record.text}.{name}", part, shape, True)
    name, part = w.pick(*fields)
    observe(w, w.define(f"replace({record.text}, {name}={w.operand(part, shape).text})", dtype, shape))


def gather_indices(w: Writer, shape: Shape, rank: int) -> list[str]:
    """Indices that broadcast to exactly `shape`."""
    indices = []
    for first in range(rank):
        terms = [w.index(shape, axis) for axis in range(len(shape))[first::rank]] or [w.offset()]
        if w.chance(0.2):
            terms[0] = f"({w.operand('int32', shape).text} % 37 - 2)"
        text = f" * {w.pick(1, 16, 40, 'int32(s1)')} + ".join(terms)
        indices.append(f"({text}).astype({w.pick('int64', 'int16', 'uint32', 'uint8')})" if w.chance(0.2) else text)
    w.random.shuffle(indices)
    return indices


def gather(w: Writer) -> None:
    shape, dtype, rank = w.shape(), w.dtype(), w.pick(1, 2, 2)
    extents, reach = [w.extent(w.pick(16, 64, 128) * (8 if rank == 1 else 1)) for _ in range(rank)], w.reach()
    array = w.viewed_array(dtype, extents, True, reach)
    indices = [w.name("i") for _ in range(rank)]
    for name, text in zip(indices, gather_indices(w, shape, rank), strict=True):
        w.line(f"{name} = {text}")
    axis = w.random.randrange(rank)
    bound = f"({indices[axis]}.astype(int32) < {w.pick(f'{array}.shape[{axis}]', 'int32(s1)')})"
    options = f", mask={w.pick(w.mask(shape), bound, f'{bound} & ({indices[0]} >= 0)')}" if w.chance(0.6) else ""
    if w.chance(0.4):
        options += f", padding_value={w.operand(dtype, shape, small=True, may_broadcast=True).text}"
    w.define(f"gather({array}, {spell(indices)}{options})", dtype, shape, reach == 3)


def gather_rows(w: Writer) -> None:
    shape, dtype, axis = w.shape(2), w.dtype(), w.pick(0, 0, 1)
    array = w.array(dtype, [w.extent(48 if at == axis else size + 16) for at, size in enumerate(shape)], True)
    indices = [f"Slice({w.offset()}, {size})" for size in shape]
    indices[axis] = f"{w.operand('int32', (shape[axis],)).text} % 52 - 2"
    w.define(f"load_advanced_indexing({array}, {spell(indices)})", dtype, shape, True)


def commuting_atomic(w: Writer, dtype: str) -> str:
    return w.pick("add", "add", "add", "max", "min", *[] if is_float(dtype) else ["and", "or", "xor"])


def atomic_options(w: Writer, shape: Shape) -> str:
    return (f", mask={w.mask(shape)}" if w.chance(0.3) else "") + ", memory_order=MemoryOrder.RELAXED" * w.chance(0.6)


def update_atomically(w: Writer) -> None:
    shape, dtype, rank = w.shape(), w.pick(*WORDS, *FLOATS, "float32"), w.pick(1, 2)
    array, function = w.viewed_array(dtype, [w.extent(64) for _ in range(rank)]), commuting_atomic(w, dtype)
    indices, value = spell(gather_indices(w, shape, rank)), w.operand(dtype, shape, small=function == "add")
    w.line(f"atomic_{function}({array}, {indices}, {value.text}{atomic_options(w, shape)})")


def accumulate(w: Writer, value: Value) -> None:
    """Blocks update whole tiles of one array, as a product that is split along K does."""
    shape, function = value.shape, commuting_atomic(w, value.dtype)
    tiles = [w.pick(1, 1, 2) for _ in shape]
    array = w.viewed_array(value.dtype, [w.extent(size * count) for size, count in zip(shape, tiles, strict=True)])
    index = [w.below(count) for count in tiles]
    if w.chance(0.4):
        view = f"{array}.tiled_view({shape}, traversal_steps={shape})"
        w.line(f"{view}.atomic_store_{function}({spell(index)}, {value.text})")
        return
    shifts = [w.pick(*[""] * 6, " + 1", " + 2", " - 4", " + int32(s0)") for _ in shape]
    places = [f"{w.ramp(shape, at)} + ({index[at]}) * {size}{shifts[at]}" for at, size in enumerate(shape)]
    w.line(f"atomic_{function}({array}, {spell(places)}, {value.text}{atomic_options(w, shape)})")


def update_tiles(w: Writer) -> None:
    accumulate(w, w.operand(w.pick(*WORDS, *FLOATS * 2), w.shape(w.pick(1, 2, 2, 3)), small=True))


def count_atomically(w: Writer) -> None:
    """Each block has places of its own, so the old values are known."""
    shape, dtype = w.shape(1), w.pick(*WORDS, *FLOATS)
    array = w.array(dtype, [w.blocks, w.extent(shape[0])])
    for _ in range(w.pick(1, 2)):
        indices = f"({w.block_id}, {w.ramp(shape, 0)}{w.pick('', f' ^ {w.random.randrange(shape[0])}')})"
        exchanges = ["xchg", "update", "cas"] if dtype in WORDS else ["xchg", "update"] * (dtype[-2:] != "16")
        function, value = (
            w.pick(*[commuting_atomic(w, dtype)] * 3, *exchanges),
            w.operand(dtype, shape, small=True).text,
        )
        operands = {"update": "lambda old: old + 1", "cas": f"full({shape}, 1, {dtype}), {value}"}.get(function, value)
        mask = f", mask={w.mask(shape)}" if w.chance(0.3) else ""
        w.define(f"atomic_{function}({array}, {indices}, {operands}{mask})", dtype, shape)


def reuse_memory(w: Writer) -> None:
    """Reads and writes one buffer through overlapping views, which only program order makes right."""
    shape, dtype = w.pick(w.shape(1), w.shape(2), (32, 32), (1024,)), w.dtype()
    names = [w.array(dtype, [w.extent(2 * max(shape) if max(shape) <= 128 else 2 * size) for size in shape])] * 2
    if aliases := w.pick(0, 0, 0, 1, 1, 2):
        for _ in range(aliases):
            view = tuple(w.pick(slice(None), slice(1, None), slice(None, None, -1)) for _ in shape)
            w.arrays.append(Array(w.name("a"), dtype, view, base=names[0]))
        names[1] = w.arrays[-1].name if aliases == 1 else w.one_of_last(aliases)
    with loop(w, plain=True) if w.depth < MAX_DEPTH and w.chance(0.3) else contextlib.nullcontext():
        for step in w.pick("lsl", "sl", "ls", "lssl", "slsl"):
            touch_memory(w, w.pick(*names), dtype, shape, writes=step == "s")


def use_scratch(w: Writer, statement: Callable[[Writer], None]) -> None:
    """Reads, writes and updates one or two scratch arrays, with other work between."""
    dtype, shape = w.pick(w.dtype(), w.pick(*WORDS, "float32")), w.shape(w.pick(1, 2))
    shape = shape if math.prod(shape) <= 1024 else w.pick((32, 32), (64, 16), (1024,))
    extents = tuple(w.pick(size, size + 1, w.extent(size * 3 // 2) or 1) for size in shape)
    names = [w.name("m") for _ in range(w.pick(1, 1, 2))]
    for name in names:
        w.line(f"{name} = scratch({extents}, {dtype})")
    with loop(w, plain=w.chance(0.7)) if w.depth < MAX_DEPTH and w.chance(0.4) else contextlib.nullcontext():
        for step in w.pick("sl", "sol", "lsl", "aal", "salsl", "oslaol"):
            array = w.pick(*names) + w.pick("", "", "", "[::-1]", "[..., 1:]", ".T", f"[None][{w.scalar()} // 4]")
            if step == "o":
                statement(w)
            elif step == "a" and dtype in (*WORDS, "float32", "float64"):
                function, indices = commuting_atomic(w, dtype), spell(gather_indices(w, shape, len(shape)))
                value = w.operand(dtype, shape, small=True).text
                w.line(f"atomic_{function}({array}, {indices}, {value}{atomic_options(w, shape)})")
            else:
                touch_memory(w, array, dtype, shape, writes=step != "l")
        if w.chance(0.5):
            w.line(f"{spell(names)} = {spell(names[::-1])}")


def touch_memory(w: Writer, array: str, dtype: str, shape: Shape, writes: bool) -> None:
    suffix = w.pick("", "_at")
    index = spell([w.pick("0", w.below(1 + size // 2) if suffix else w.below(2)) for size in shape])
    options = ", order=(1, 0)" if len(shape) == 2 and w.chance(0.4) else ""
    if writes:
        w.line(f"store{suffix}({array}, {index}, {w.operand(dtype, shape, small=True).text}{options})")
    else:
        observe(w, w.define(f"load{suffix}({array}, {index}, {shape}{options})", dtype, shape, True))
