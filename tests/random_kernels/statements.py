"""The kinds of statement that random kernels are made of. Blocks never race, and every result is fully specified."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator

from random_kernels.case import Array, Case, Line
from random_kernels.reference import FLOATS, INTEGERS, Shape
from random_kernels.tiles import Unspecified, is_float
from random_kernels.writer import Value, Writer, spell

MAX_DEPTH = 2
MAX_ELEMENTS = 2**16
PRODUCTS = [("float16", "float32")] * 4 + [("bfloat16", "float32")] * 2
PRODUCTS += [("float16", "float16"), ("float32", "float32"), ("tfloat32", "float32"), ("float64", "float64")]
PRODUCTS += [("int8", "int32"), ("uint8", "int32"), ("float8_e4m3fn", "float32"), ("float8_e5m2", "float32")]
HINTS = {"num_warps": (1, 2, 4, 8), "num_stages": (1, 2, 3, 4), "num_ctas": (2,), "occupancy": (1, 2, 4)}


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
    array = w.array(value.dtype, extents)
    if value.shape and w.chance(0.25):
        places = [f"{w.ramp(sizes, at)} + ({index[at]}) * {sizes[at]}" for at in map(order.index, range(len(sizes)))]
        mask = f", mask={w.mask(sizes)}" if w.chance(0.3) else ""
        w.line(f"scatter({array}, {spell(places)}, {value.text}{mask})")
    else:
        options = f", order={order}" if list(order) != sorted(order) else ""
        w.line(f"store({array}, {spell(index)}, {value.text}{options})")


def load(w: Writer) -> None:
    w.load(w.dtype(), w.shape())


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
    array = w.array(dtype, [w.extent(w.pick(16, 64, 128) * (8 if rank == 1 else 1)) for _ in range(rank)], True)
    indices = [w.name("i") for _ in range(rank)]
    for name, text in zip(indices, gather_indices(w, shape, rank), strict=True):
        w.line(f"{name} = {text}")
    axis = w.random.randrange(rank)
    bound = f"({indices[axis]}.astype(int32) < {w.pick(f'{array}.shape[{axis}]', 'int32(s1)')})"
    options = f", mask={w.pick(w.mask(shape), bound, f'{bound} & ({indices[0]} >= 0)')}" if w.chance(0.6) else ""
    if w.chance(0.4):
        options += f", padding_value={w.operand(dtype, shape, small=True, may_broadcast=True).text}"
    w.define(f"gather({array}, {spell(indices)}{options})", dtype, shape, True)


def arithmetic(w: Writer) -> None:
    x = w.any_value()
    if w.chance(0.2):
        x = w.cast(x, w.pick(*INTEGERS, *FLOATS))
    symbols = ["+", "-", "*"] * 2 + ["minimum", "maximum", "<", "==", ">="]
    symbol = w.pick(*symbols, *([] if is_float(x.dtype) else ["//", "%", "&", "|", "^", "<<", ">>"]))
    x = w.cast(x, x.dtype, small=symbol == "*")
    y = w.operand(x.dtype, x.shape, small=symbol == "*", may_broadcast=True).text
    if w.chance(0.2):
        y = str(w.pick(0, 1, 2, 3, 7, 8))
    left = w.pick(*[x.text] * 6, f"(-{x.text})", f"abs({x.text})") if x.dtype[0] != "u" else x.text
    text = f"{symbol}({left}, {y})" if symbol.isalpha() else f"{left} {symbol} {y}"
    w.define(text, "bool" if symbol in ("<", "==", ">=") else x.dtype, x.shape)


def select(w: Writer) -> None:
    x = w.any_value()
    condition = w.mask(x.shape) if w.chance(0.6) else w.operand("bool", x.shape, may_broadcast=True).text
    y = w.operand(x.dtype, x.shape, may_broadcast=True) if w.chance(0.6) else Value("2", x.dtype, (), True)
    w.define(f"where({condition}, {x.text}, {y.text})", x.dtype, x.shape, x.small and y.small)


def rearrange(w: Writer) -> None:
    x = w.any_value(min_rank=1)
    if w.chance(0.5):
        axes = w.permutation(len(x.shape))
        w.define(f"permute({x.text}, {axes})", x.dtype, tuple(x.shape[axis] for axis in axes), x.small)
        return
    dims = [1] * w.pick(1, 2, 2, 3)
    while math.prod(dims) < math.prod(x.shape):
        dims[w.random.randrange(len(dims))] *= 2
    w.define(f"reshape({x.text}, {tuple(dims)})", x.dtype, tuple(dims), x.small)


def cut_and_join(w: Writer) -> None:
    x = w.any_value(min_rank=1)
    part = tuple(max(1, size // w.pick(1, 1, 2, 4, size)) for size in x.shape)
    index = spell([w.below(size // piece) for size, piece in zip(x.shape, part, strict=True)])
    kind = w.pick("extract", "insert", "cat", "take")
    if kind == "insert":
        w.define(f"insert({x.text}, {index}, {w.operand(x.dtype, part).text})", x.dtype, x.shape)
    elif kind == "take":
        shape, size = w.shape(), math.prod(x.shape)
        positions = f"{w.operand('int32', shape).text} % {size + 2}"
        w.define(f"reshape({x.text}, ({size},))[{positions}]", x.dtype, shape, x.small)
    elif kind == "cat" and math.prod(x.shape) < MAX_ELEMENTS:
        axis = w.random.randrange(len(x.shape))
        shape = tuple(size * (1 + (at == axis)) for at, size in enumerate(x.shape))
        w.define(f"cat(({x.text}, {w.operand(x.dtype, x.shape).text}), {axis})", x.dtype, shape)
    else:
        w.define(f"extract({x.text}, {index}, {part})", x.dtype, part, x.small)


def fold(w: Writer) -> None:
    x = w.any_value(min_rank=1)
    axis = w.random.randrange(len(x.shape))
    function = w.pick("sum", "sum", "max", "min", "argmax", "cumsum", "scan")
    x = w.cast(x, x.dtype, small="sum" in function and x.dtype != "float32")
    if function == "scan" and x.shape[axis] <= 1024:  # the latest value that is not zero: this does not commute
        combiner = "lambda p, q: where(q != 0, q, p)"
        w.define(f"scan({x.text}, {axis}, {combiner}, 0, reverse={w.chance(0.4)})", x.dtype, x.shape, x.small)
    elif function in ("scan", "cumsum"):
        w.define(f"cumsum({x.text}, axis={axis}, reverse={w.chance(0.4)})", x.dtype, x.shape)
    else:
        keep = w.chance(0.6)
        shape = x.shape[:axis] + (1,) * keep + x.shape[axis + 1 :]
        dtype = "int32" if function == "argmax" else x.dtype
        w.define(f"{function}({x.text}, axis={axis}, keepdims={keep})", dtype, shape, x.small and function != "sum")


def product_size(w: Writer) -> int:
    return w.pick(64, 64, 128, 32, 16, w.pick(1, 2, 4, 8, 256)) if w.size_bits > 6 else w.pick(2, 8, 16, 16, 32)


def factor(w: Writer, dtype: str, shape: Shape, walk: tuple[int, str] | None = None) -> str:
    if w.chance(0.2):
        return w.operand(dtype, shape, small=True).text
    if walk and w.chance(0.12):
        rows = w.load("int32", (shape[1 - walk[0]],)).text
        indices = [f"({rows} % 50)[{('None, :', ':, None')[walk[0]]}]"] * 2
        indices[walk[0]] = f"{w.ramp(shape, walk[0])} + {walk[1]} * {shape[walk[0]]}"
        extents = [w.extent(4 * shape[axis] if axis == walk[0] else 48) for axis in range(2)]
        return w.define(f"gather({w.array(dtype, extents)}, {spell(indices)})", dtype, shape, True).text
    stored = "float32" if dtype == "tfloat32" or (is_float(dtype) and w.chance(0.1)) else dtype
    if len(shape) == 2 and w.chance(0.2):
        text = f"permute({w.load(stored, shape[::-1], walk and (1 - walk[0], walk[1])).text}, (1, 0))"
    elif w.chance(0.15):
        text = f"reshape({w.load(stored, (1, *shape), walk and (walk[0] + 1, walk[1])).text}, {shape})"
    else:
        text = w.load(stored, shape, walk).text
    return text if stored == dtype else f"{text}.astype({dtype})"


def product(w: Writer) -> None:
    dtype, summed = w.pick(*PRODUCTS)
    batch = (w.pick(1, 2, 4),) if w.chance(0.15) else ()
    m, n, k = (product_size(w) for _ in range(3))
    shape = (*batch, m, n)
    first = w.operand(summed, shape, small=True).text if w.chance(0.3) else f"full({shape}, 0, {summed})"
    w.define(f"mma({factor(w, dtype, (*batch, m, k))}, {factor(w, dtype, (*batch, k, n))}, {first})", summed, shape)


def trip_count(w: Writer) -> str:
    return w.pick("int32(s0)", "int32(s0)", str(w.random.randrange(8)), f"{w.scalar()} % 4 + 1")


@contextlib.contextmanager
def loop(w: Writer, plain: bool) -> Iterator[str]:
    """Gives the counter."""
    counter, count = w.name("n"), trip_count(w)
    others = [f"1, {count}", f"{count}, -1, -2", f"bid(0), {count} * 2, 3", f"bid(0), {count} * 2, num_blocks(0)"]
    is_while = not plain and w.chance(0.25)
    if is_while:
        w.line(f"{counter} = int32(0)")
    bounds = count if plain else w.pick(count, *others)
    header = f"while {counter} < {count}:" if is_while else f"for {counter} in range({bounds}):"
    with w.block(header, f"{counter} = int32(0)", counter):
        if is_while:
            w.lines.append(Line(w.depth, f"{counter} += 1", required=True))
        if not plain and w.chance(0.3):
            with w.block(f"if {w.mask(())}:"):
                w.line(w.pick("break", "break", "continue", "continue", "return"))
        # The same number, by way of a tile.
        yield f"max(arange(4, dtype=int32) + {counter} - 3, axis=0)" if w.chance(0.15) else counter


def product_loop(w: Writer) -> None:
    dtype, summed = w.pick(*PRODUCTS)
    m, n, k = (product_size(w) for _ in range(3))
    sums = [w.define(f"full({(m, n)}, 0, {summed})", summed, (m, n)) for _ in range(w.pick(1, 1, 1, 2))]
    with loop(w, plain=w.chance(0.7)) as step:
        left = factor(w, dtype, (m, k), (1, step))
        for acc in sums:
            with w.block(f"if {w.mask(())}:") if w.chance(0.15) else contextlib.nullcontext():
                w.line(f"{acc.text} = mma({left}, {factor(w, dtype, (k, n), (0, step))}, {acc.text})")
        if w.chance(0.25):
            statement(w)
    if is_float(summed) and w.chance(0.5):
        observe(w, w.define(f"{sums[0].text}.astype(bfloat16)", "bfloat16", (m, n)))
    w.values += sums


def attention_loop(w: Writer) -> None:
    """Two products in a loop, with a mask, a running maximum and a rescaled accumulator between them."""
    dtype = w.pick("float16", "bfloat16")
    m, n, d = (product_size(w) for _ in range(3))
    query = factor(w, dtype, (m, d))
    peak = w.define(f"full({(m, 1)}, -99, float32)", "float32", (m, 1))
    acc = w.define(f"full({(m, d)}, 0, float32)", "float32", (m, d))
    with loop(w, plain=w.chance(0.8)) as step:
        text = f"mma({query}, {factor(w, dtype, (d, n), (1, step))}, full({(m, n)}, 0, float32))"
        scores = w.define(text, "float32", (m, n)).text
        distance = f"({w.ramp((m, n), 0)} + {w.scalar()} * {m} - ({w.ramp((m, n), 1)} + {step} * {n}))"
        mask = w.pick(f"{distance} >= 0", f"abs({distance}) < {w.pick(40, 200)}", w.mask((m, n)))
        w.line(f"{scores} = " + w.pick(f"where({mask}, {scores}, -99)", f"{scores} + where({mask}, float32(0), -99)"))
        w.line(f"{peak.text} = maximum({peak.text}, max({scores}, axis=1, keepdims=True))")
        weights = w.define(f"maximum({scores} - {peak.text} + 6, -2).astype({dtype})", dtype, (m, n), True)
        w.line(f"{acc.text} = {acc.text} * minimum(maximum({peak.text} - 9, -1), 1)")
        w.line(f"{acc.text} = mma({weights.text}, {factor(w, dtype, (n, d), (0, step))}, {acc.text})")
    observe(w, peak)


def fill_block(w: Writer, variables: list[Value]) -> None:
    for _ in range(w.random.randrange(3)):
        statement(w)
    updates = [w.operand(x.dtype, x.shape).text for x in variables]
    if w.chance(0.3):
        w.line(f"{spell([x.text for x in variables])} = {spell(updates)}")
        return
    for x, update in zip(variables, updates, strict=True):
        w.line(f"{x.text} = " + w.pick(update, f"{x.text} + {update}", f"{x.text} + 2", f"maximum({x.text}, {update})"))


def control(w: Writer) -> None:
    variables = [w.define(x.text, x.dtype, x.shape) for x in [w.any_value() for _ in range(w.pick(1, 1, 2, 3))]]
    if w.chance(0.65):
        with loop(w, plain=w.chance(0.3)):
            fill_block(w, variables)
        return
    for header in [f"if {w.mask(())}:", "else:"][: w.pick(1, 2)]:
        with w.block(header):
            fill_block(w, variables)


def update_atomically(w: Writer) -> None:
    shape, dtype, rank = w.shape(), w.pick("int32", "int64", "uint32", "float32"), w.pick(1, 2)
    array = w.array(dtype, [w.extent(64) for _ in range(rank)])
    function = w.pick("add", "max") if is_float(dtype) else w.pick("add", "max", "xor")
    indices, value = spell(gather_indices(w, shape, rank)), w.operand(dtype, shape, small=True)
    w.line(f"atomic_{function}({array}, {indices}, {value.text}{f', mask={w.mask(shape)}' if w.chance(0.3) else ''})")


def count_atomically(w: Writer) -> None:
    """Each block has places of its own, so the old values are known."""
    size, dtype = w.shape(1)[0], w.pick("int32", "int64", "float32")
    array = w.array(dtype, [w.blocks, w.extent(size)])
    for _ in range(w.pick(1, 2)):
        indices = f"({w.block_id}, {w.ramp((size,), 0)} ^ {w.random.randrange(size)})"
        w.define(f"atomic_add({array}, {indices}, {w.operand(dtype, (size,), small=True).text})", dtype, (size,))


def reuse_memory(w: Writer) -> None:
    """Reads and writes one buffer through overlapping views, which only program order makes right."""
    shape, dtype = w.pick(w.shape(1), w.shape(2), (32, 32), (1024,)), w.dtype()
    names = [w.array(dtype, [w.extent(2 * max(shape) if max(shape) <= 128 else 2 * size) for size in shape])] * 2
    if w.chance(0.5):
        view = tuple(w.pick(slice(None), slice(1, None), slice(None, None, -1)) for _ in shape)
        w.arrays.append(Array(w.name("a"), dtype, view, base=names[0]))
        names[1] = w.arrays[-1].name
    with loop(w, plain=True) if w.depth < MAX_DEPTH and w.chance(0.3) else contextlib.nullcontext():
        for step in w.pick("lsl", "sl", "ls", "lssl", "slsl"):
            touch_memory(w, w.pick(*names), dtype, shape, writes=step == "s")


def touch_memory(w: Writer, array: str, dtype: str, shape: Shape, writes: bool) -> None:
    suffix = w.pick("", "_at")
    index = spell([w.pick("0", w.below(1 + size // 2) if suffix else w.below(2)) for size in shape])
    options = ", order=(1, 0)" if len(shape) == 2 and w.chance(0.4) else ""
    if writes:
        w.line(f"store{suffix}({array}, {index}, {w.operand(dtype, shape, small=True).text}{options})")
    else:
        observe(w, w.define(f"load{suffix}({array}, {index}, {shape}{options})", dtype, shape, True))


SIMPLE: list[Callable[[Writer], None]] = [load, select, cut_and_join, product, update_atomically, count_atomically]
SIMPLE += [gather, rearrange] * 2 + [fold] * 3 + [arithmetic] * 4
NESTING: list[Callable[[Writer], None]] = [control, control, control, product_loop, attention_loop]


def statement(w: Writer) -> None:
    may_nest = w.depth < MAX_DEPTH
    if w.multiplies and w.chance(0.6):
        w.pick(product, *[product_loop, product_loop, attention_loop, control] * may_nest)(w)
    elif w.blocks == 1 and w.chance(0.15):
        reuse_memory(w)
    else:
        w.pick(*SIMPLE, *NESTING * may_nest)(w)
    if w.values and w.chance(0.15):
        observe(w, w.values[-1])


def write_kernel(seed: int, attempt: int) -> Case:
    w = Writer(f"{seed}.{attempt}")
    for _ in range(w.random.randint(1, 3 if w.multiplies else 7)):
        statement(w)
    for value in dict.fromkeys(w.values or [w.any_value()]):
        if value == w.values[-1] or not any(f"{value.text}{after}" in line.text for line in w.lines for after in ",.)"):
            observe(w, value)
    hints = ", ".join(f"{name}={w.pick(*choices)}" for name, choices in HINTS.items() if w.chance(0.2))
    return Case(seed, tuple(w.lines), tuple(w.arrays), w.scalars, w.grid, hints)


def is_specified(case: Case) -> bool:
    try:
        return bool(case.after)
    except Unspecified:
        return False


@functools.lru_cache(1)  # each device asks in turn
def generate(seed: int) -> Case:
    return next(filter(is_specified, (write_kernel(seed, attempt) for attempt in itertools.count())))
