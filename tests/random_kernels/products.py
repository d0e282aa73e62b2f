"""Random matrix products, alone and in loops."""

import contextlib
from collections.abc import Callable

from random_kernels.accesses import accumulate, observe
from random_kernels.case import Array
from random_kernels.loops import loop
from random_kernels.reference import FLOATS, Shape
from random_kernels.tiles import is_float
from random_kernels.writer import Value, Writer, spell

PRODUCTS = [("float16", "float32")] * 5 + [("bfloat16", "float32")] * 2 + [("float32", "float32")] * 3
PRODUCTS += [("float64", "float64")] * 2 + [("float16", "float16"), ("tfloat32", "float32")]
PRODUCTS += [("int8", "int32"), ("uint8", "int32"), ("float8_e4m3fn", "float32"), ("float8_e5m2", "float32")]
# One factor may have so many digits that a narrower dtype would lose some.
REACHES = {"float16": 2**11, "bfloat16": 2**8, "tfloat32": 2**11, "float32": 2**13, "float64": 2**36}


def product_size(w: Writer) -> int:
    size = w.pick(64, 64, 128, 32, 16, w.pick(1, 2, 4, 8, 256)) if w.size_bits > 6 else w.pick(2, 8, 16, 16, 32)
    return w.trimmed(2 * size if w.pads and w.chance(0.25) and size < 256 else size)


def factor(w: Writer, dtype: str, shape: Shape, walk: tuple[int, str] | None = None, reach: int = 3) -> str:
    if not is_float(dtype) and w.chance(0.2):
        dtype = w.pick("int8", "uint8")
    if "float8" in dtype and w.chance(0.2):
        dtype = w.pick("float8_e4m3fn", "float8_e5m2")
    if w.chance(0.2):
        return w.operand(dtype, shape, small=True).text
    if walk and w.chance(0.12):
        rows = w.load("int32", (shape[1 - walk[0]],)).text
        indices = [f"({rows} % 50)[{('None, :', ':, None')[walk[0]]}]"] * 2
        indices[walk[0]] = f"{w.ramp(shape, walk[0])} + {walk[1]} * {shape[walk[0]]}"
        extents = [w.extent(4 * shape[axis] if axis == walk[0] else 48) for axis in range(2)]
        padding = f", padding_value=full((), 1, {dtype})" * w.chance(0.3)
        return w.define(f"gather({w.array(dtype, extents)}, {spell(indices)}{padding})", dtype, shape, True).text
    stored = "float32" if dtype == "tfloat32" or (is_float(dtype) and w.chance(0.1)) else dtype
    if len(shape) == 2 and w.chance(0.2):
        text = f"permute({w.load(stored, shape[::-1], walk and (1 - walk[0], walk[1]), reach).text}, (1, 0))"
    elif w.chance(0.15):
        text = f"reshape({w.load(stored, (1, *shape), walk and (walk[0] + 1, walk[1]), reach).text}, {shape})"
    else:
        text = w.load(stored, shape, walk, reach).text
    return text if stored == dtype else f"{text}.astype({dtype})"


def left_factor(w: Writer, dtype: str, shape: Shape, walk: tuple[int, str] | None = None, reach: int = 3) -> str:
    """One that is computed may reach the tensor cores in registers, where it must last until its final use."""
    text = factor(w, dtype, shape, walk, reach)
    return w.define(f"-({text})", dtype, shape, reach == 3).text if dtype in FLOATS and w.chance(0.4) else text


def reaches(w: Writer, dtype: str, summed: str) -> tuple[int, int]:
    reach = REACHES.get(dtype, 3) if summed != "float16" else 3
    return w.pick((3, 3), (reach, 3), (3, reach))


def use_result(w: Writer, result: Value) -> None:
    if w.chance(0.2):
        accumulate(w, result)
    elif is_float(result.dtype) and w.chance(0.4):
        dtype = w.pick("bfloat16", "float16", "float16", "float8_e4m3fn")
        observe(w, w.define(f"{result.text}.astype({dtype})", dtype, result.shape))


def product(w: Writer) -> None:
    dtype, summed = w.pick(*PRODUCTS)
    summed = "float16" if "float8" in dtype and w.chance(0.2) else summed
    batch = (w.trimmed(w.pick(1, 2, 4)),) if w.chance(0.15) else ()
    m, n, k = (product_size(w) for _ in range(3))
    shape, (left_reach, right_reach) = (*batch, m, n), reaches(w, dtype, summed)
    left = factor(w, dtype, (*batch, m, k), reach=left_reach)
    right = factor(w, dtype, (*w.pick(batch, batch, (1,) * len(batch)), k, n), reach=right_reach)
    if dtype in ("float16", "bfloat16", "float32", "float64") and w.chance(0.15):
        w.define(f"matmul({left}, {right})", dtype, shape)
        return
    first = w.operand(summed, shape, small=True).text if w.chance(0.3) else f"full({shape}, 0, {summed})"
    first = "" if first.startswith("full") and summed != "float16" and w.chance(0.5) else f", {first}"
    use_result(w, w.define(f"mma({left}, {right}{first})", summed, shape))


def product_loop(w: Writer, statement: Callable[[Writer], None]) -> None:
    dtype, summed = w.pick(*PRODUCTS)
    m, n, k = (product_size(w) for _ in range(3))
    sums = [w.define(f"full({(m, n)}, 0, {summed})", summed, (m, n)) for _ in range(w.pick(1, 1, 1, 2))]
    left_reach, right_reach = reaches(w, dtype, summed)
    stationary = w.chance(0.25) and left_factor(w, dtype, (m, k), reach=left_reach)
    with loop(w, plain=w.chance(0.7)) as step:
        left = stationary or left_factor(w, dtype, (m, k), (1, step), left_reach)
        for acc in sums:
            with w.block(f"if {w.mask(())}:") if w.chance(0.15) else contextlib.nullcontext():
                right = factor(w, dtype, (k, n), (0, step), right_reach)
                w.line(f"{acc.text} = mma({left}, {right}, {acc.text})")
        if w.chance(0.25):
            statement(w)
    use_result(w, sums[0])
    w.values += sums


def feedback_loop(w: Writer) -> None:
    """A loop writes to the array that it multiplies, where this iteration or another reads. Blocks own their rows."""
    dtype, summed = w.pick(*PRODUCTS)
    m, n, k = (product_size(w) for _ in range(3))
    source = target = w.array(dtype, [w.extent(m * w.blocks), w.extent(4 * k)])
    if w.chance(0.5):
        columns = w.pick(slice(None), slice(w.grain, None), slice(None, None, -1))
        w.arrays.append(Array(target := w.name("a"), dtype, (slice(None), columns), base=source))
    acc = w.define(f"full({(m, n)}, 0, {summed})", summed, (m, n))
    with loop(w, plain=w.chance(0.7)) as step:
        left = w.define(f"load({source}, ({w.block_id}, {step}), {(m, k)})", dtype, (m, k), True)
        w.line(f"{acc.text} = mma({left.text}, {factor(w, dtype, (k, n), (0, step))}, {acc.text})")
        index, new = f"({w.block_id}, {step} + {w.pick(-1, 0, 1, 1, 2)})", w.operand(dtype, (m, k), small=True).text
        update = f"{target}.tiled_view({(m, k)}, traversal_steps={(m, k)}).atomic_store_max({index}, {new})"
        w.line(update if dtype in FLOATS and w.chance(0.3) else f"store({target}, {index}, {new})")
    observe(w, acc)


def recurrent_loop(w: Writer) -> None:
    """Each product gives the next one's left operand, in some iterations or in all."""
    dtype = w.pick(*["float16", "bfloat16"] * 3, "float32")
    m, n, k = (product_size(w) for _ in range(3))
    state = w.define(left_factor(w, dtype, (m, k)), dtype, (m, k), True)
    acc = w.define(f"full({(m, n)}, 0, float32)", "float32", (m, n))
    stationary = w.chance(0.5) and factor(w, dtype, (k, k))
    with loop(w, plain=w.chance(0.7)) as step:
        if w.chance(0.7):
            w.line(f"{acc.text} = mma({state.text}, {factor(w, dtype, (k, n), (0, step))}, {acc.text})")
        with w.block(f"if {w.mask(())}:") if w.chance(0.3) else contextlib.nullcontext():
            right = stationary or factor(w, dtype, (k, k), (0, step))
            mixed = f"mma({state.text}, {right}, full({(m, k)}, 1, float32))"
            w.line(f"{state.text} = ({mixed}.astype(int32) % 7 - 3).astype({dtype})")
    observe(w, state)
    observe(w, acc)


def attention_loop(w: Writer) -> None:
    """Two products in a loop, with a mask, a running maximum and a rescaled accumulator between them."""
    dtype = w.pick(*["float16", "bfloat16"] * 3, "float32")
    m, n, d = (product_size(w) for _ in range(3))
    query = left_factor(w, dtype, (m, d))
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
