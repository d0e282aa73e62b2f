"""Random statements that move elements about in a tile, or combine them along its axes."""

import math

from random_kernels.reference import INTEGERS, Axes, Shape, totalled
from random_kernels.tiles import is_float
from random_kernels.writer import Writer, spell

MAX_ELEMENTS = 2**16
LATEST = "lambda p, q: where(q != 0, q, p)"  # this does not commute
COMPOSE = "lambda a, b, c, d: (a * c, b * c + d)"  # nor does this
BEST = "lambda a, i, b, j: (maximum(a, b), where((a > b) | ((a == b) & (i > j)), i, j))"


def factors(number: int) -> list[int]:
    prime = next((prime for prime in range(2, math.isqrt(number) + 1) if number % prime == 0), number)
    return [prime, *factors(number // prime)] if number > 1 else []


def rearrange(w: Writer) -> None:
    x = w.any_value(min_rank=1, any_dtype=True)
    if w.chance(0.5):
        axes = w.permutation(len(x.shape))
        w.define(f"permute({x.text}, {axes})", x.dtype, tuple(x.shape[axis] for axis in axes), x.small)
        return
    dims = [1] * w.pick(1, 2, 2, 3)
    for prime in factors(math.prod(x.shape)):
        dims[w.random.randrange(len(dims))] *= prime
    w.define(f"reshape({x.text}, {tuple(dims)})", x.dtype, tuple(dims), x.small)


def slice_tile(w: Writer) -> None:
    x = w.any_value(min_rank=1, any_dtype=True)
    parts = []
    for size in x.shape:
        first, last = sorted(w.pick(0, size // 2, size - 1, w.random.randrange(size)) for _ in range(2))
        forwards = slice(first, last + 1, w.pick(1, 1, 1, 2, 3, 4))
        backwards = slice(last, first - size - 1, w.pick(-1, -2))
        parts.append(w.pick(slice(0, size, 1), forwards, forwards, forwards, backwards))
    shape = tuple(len(range(size)[part]) for size, part in zip(x.shape, parts, strict=True))
    w.define(f"{x.text}[{', '.join(f'{p.start}:{p.stop}:{p.step}' for p in parts)}]", x.dtype, shape, x.small)


def cut_and_join(w: Writer) -> None:
    if w.pads and w.chance(0.5):
        slice_tile(w)
        return
    x = w.any_value(min_rank=1, any_dtype=True)
    part = tuple(size // math.gcd(size, w.pick(1, 1, 2, 12 if w.pads else 4, size)) for size in x.shape)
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
        other = tuple(w.trimmed(size) if at == axis else size for at, size in enumerate(x.shape))
        shape = tuple(size + other[at] * (at == axis) for at, size in enumerate(x.shape))
        w.define(f"cat(({x.text}, {w.operand(x.dtype, other).text}), {axis})", x.dtype, shape)
    else:
        w.define(f"extract({x.text}, {index}, {part})", x.dtype, part, x.small)


def reorder(w: Writer) -> None:
    x = w.any_value(min_rank=1, any_dtype=True)
    axis = w.random.randrange(len(x.shape))
    if w.chance(0.5):
        w.define(
            f"roll({x.text}, {w.pick('1', '-3', w.offset())}, {w.pick(axis, axis, None)})", x.dtype, x.shape, x.small
        )
        return
    shape = tuple(w.pick(1, size, size, 2) if at == axis else size for at, size in enumerate(x.shape))
    given = tuple(size if at == axis else w.pick(1, size, size) for at, size in enumerate(shape))
    indices = f"{w.operand('int32', given).text} % {x.shape[axis] + 2} - 1"
    w.define(f"take_along_axis({x.text}, {indices}, {axis})", x.dtype, shape, x.small)


def reduced(shape: Shape, axes: Axes, keep: bool) -> Shape:
    chosen = range(len(shape)) if axes is None else axes if isinstance(axes, tuple) else [axes]
    gone = {axis % len(shape) for axis in chosen}
    return tuple(1 if at in gone else size for at, size in enumerate(shape) if keep or at not in gone)


def fold(w: Writer) -> None:
    function = w.pick("sum", "sum", "sum", "max", "max", "min", "argmax", "argmin", "prod", "any", "all", "cum")
    function = w.pick("cumsum", "cumsum", "cumprod") if function == "cum" or w.chance(0.15) else function
    x = w.any_value(min_rank=1)
    text, dtype, rank = x.text, x.dtype, len(x.shape)
    if function in ("any", "all"):
        text, dtype = w.pick(text, f"{text} == 1", f"{text} != 1"), "bool"
    elif "prod" in function:
        text = f"where({text} > 0, full((), 1, {dtype}), -1)" if is_float(dtype) else f"{text} | 1"
    elif "sum" in function and w.chance(0.1):
        text, dtype = f"{text} > 0", "int32"
    elif "sum" in function:
        text = w.cast(x, dtype, small=w.rough or dtype != "float32").text
    dtype = totalled(dtype) if "sum" in function or "prod" in function else dtype
    axis = w.random.randrange(-rank, rank)
    if function.startswith("cum"):
        w.define(f"{function}({text}, axis={axis}, reverse={w.chance(0.4)})", dtype, x.shape)
        return
    several = axis if function.startswith("arg") else w.permutation(rank)[: w.pick(1, 2, 2, 3)]
    axes: Axes = [axis, axis, axis, axis, several, None][w.random.randrange(6)]
    keep, selects = w.chance(0.6), function[-3:] in ("max", "min")
    options = f"axis={axes}, keepdims={keep}" + ", propagate_nan=True" * (selects and is_float(dtype) and w.chance(0.3))
    dtype = "int32" if function.startswith("arg") else dtype
    w.define(f"{function}({text}, {options})", dtype, reduced(x.shape, axes, keep), x.small and selects)


def fold_by_function(w: Writer) -> None:
    x = w.any_value(min_rank=1)
    axis, keep, reverse = w.random.randrange(len(x.shape)), w.chance(0.5), f"reverse={w.chance(0.4)}"
    kind = w.pick("latest", "latest", "compose", "xor", "best")
    if kind == "latest":
        w.define(f"scan({x.text}, {axis}, {LATEST}, 0, {reverse})", x.dtype, x.shape, x.small)
        return
    x = w.cast(x, x.dtype if x.dtype in INTEGERS else "int32")
    shape = reduced(x.shape, axis, keep)
    if kind == "compose":
        pair = f"({x.text} | 1, {w.operand(x.dtype, x.shape).text})"
        w.define(f"scan({pair}, {axis}, {COMPOSE}, (1, 0), {reverse})[1]", x.dtype, x.shape)
    elif kind == "xor":
        w.define(f"reduce({x.text}, {axis}, lambda p, q: p ^ q, 0, keepdims={keep})", x.dtype, shape)
    else:
        pair = f"({x.text} & 7, {w.operand('uint16', x.shape).text})"
        w.define(f"reduce({pair}, {axis}, {BEST}, (0, 0), keepdims={keep})[1]", "uint16", shape)
