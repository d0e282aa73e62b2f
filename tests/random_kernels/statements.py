"""Puts random statements together into kernels. Blocks never race, and every result is fully specified."""

import functools
import itertools
from collections.abc import Callable

from random_kernels import accesses, elementwise, products, shapes
from random_kernels.accesses import observe
from random_kernels.case import Case
from random_kernels.loops import MAX_DEPTH, loop
from random_kernels.tiles import Unspecified
from random_kernels.writer import Value, Writer, spell

HINTS = {"num_warps": (1, 2, 4, 8, 16), "num_stages": (1, 2, 3, 4, 5), "num_ctas": (2, 2, 4), "occupancy": (1, 2, 4)}

Statement = Callable[[Writer], None]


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


def check(w: Writer) -> None:
    """Holds, but the compiler cannot know."""
    w.line(f"assert int32(s0) + {w.scalar()} % 3 < 9")


def product_loop(w: Writer) -> None:
    products.product_loop(w, statement)


def use_scratch(w: Writer) -> None:
    accesses.use_scratch(w, w.pick(accesses.load, products.product, *[product_loop] * (not w.depth)))


SIMPLE: list[Statement] = [check, products.product, shapes.cut_and_join, shapes.fold_by_function]
SIMPLE += [use_scratch, use_scratch, shapes.reorder, elementwise.count_bits]
SIMPLE += [accesses.load, accesses.records, accesses.gather_rows]
SIMPLE += [accesses.update_atomically, accesses.update_tiles, accesses.count_atomically]
SIMPLE += [elementwise.select, elementwise.divide, elementwise.unary, elementwise.logic, elementwise.reinterpret]
SIMPLE += [accesses.gather, shapes.rearrange, elementwise.convert] * 2 + [elementwise.from_scalars]
SIMPLE += [shapes.fold, elementwise.arithmetic] * 4
NESTING: list[Statement] = [control, control, control, control, product_loop, products.attention_loop]


def statement(w: Writer) -> None:
    may_nest = w.depth < MAX_DEPTH
    if w.multiplies and w.chance(0.6):
        loops = [product_loop, product_loop, products.attention_loop, control] * 2
        loops += [products.feedback_loop, products.recurrent_loop, use_scratch]
        w.pick(products.product, products.product, *loops * may_nest)(w)
    elif w.blocks == 1 and w.chance(0.15):
        accesses.reuse_memory(w)
    else:
        w.pick(*SIMPLE, *NESTING * may_nest)(w)
    if w.values and w.chance(0.15):
        observe(w, w.values[-1])


def write_kernel(seed: int, attempt: int) -> Case:
    w = Writer(f"{seed}.{attempt}")
    for _ in range(w.random.randint(1, 3 if w.multiplies else 7)):
        statement(w)
    return finish(w, seed)


def finish(w: Writer, seed: int) -> Case:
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


def generate_pipelined(seed: str, blocks: int) -> Case:
    """Only loops of matrix products, on a grid too large for NumPy to follow."""
    w = Writer(seed, blocks)
    w.tidy = w.chance(0.8)
    plain_loop: Statement = functools.partial(products.product_loop, statement=accesses.load)
    loops: list[Statement] = [plain_loop, plain_loop, products.attention_loop, products.recurrent_loop]
    for _ in range(w.pick(1, 1, 2)):
        w.pick(*loops)(w)
    return finish(w, 0)
