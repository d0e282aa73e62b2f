"""What overlaps in a loop follows from what depends on what, and not from the order of the statements."""

import re
from collections import defaultdict

import numpy as np
import pytest

from harness.ir import dumps

pytestmark = pytest.mark.devices("sm_90a")

# In each loop, a statement must follow those that it names after `#`. Every other order computes the same.
ATTENTION = """
kernel k(a, b, c, out, counts):
    q = load(a, (0, 0), (128, 64))
    top, total, acc = full((128, 1), -1000.0, float32), zeros((128, 1), float32), zeros((128, 64), float32)
    for j in range(num_tiles(b, 0, (64, 64))):
{body}
    store(out, (0, 0), acc / total)
"""
ATTENTION_STEP = {
    "v": "v = load(c, (j, 0), (64, 64))",
    "s": "s = mma(q, load(b, (j, 0), (64, 64)), zeros((128, 64), float32))",
    "new": "new = maximum(top, max(s, axis=1, keepdims=True))  # s",
    "p": "p = exp2(s - new)  # new",
    "scale": "scale, top = exp2(top - new), new  # new",
    "total": "total = total * scale + sum(p, 1, keepdims=True)  # p scale",
    "acc": "acc = mma(p.astype(float16), v, acc * scale)  # p scale v",
}
SUMS = """
kernel k(a, b, c, out, counts):
    q = load(a, (0, 0), (128, 64))
    first, second = zeros((128, 64), float32), zeros((128, 64), float32)
    for j in range(num_tiles(b, 0, (64, 64))):
{body}
    store(out, (0, 0), first + 2 * second)
"""
TWO_SUMS_STEP = {
    "x": "x = load(b, (j, 0), (64, 64))",
    "y": "y = load(c, (j, 0), (64, 64))",
    "first": "first = mma(q, x, first)  # x",
    "second": "second = mma(q, y, second)  # y",
}
TWO_FOLDS_STEP = {
    "s": "s = mma(q, load(b, (j, 0), (64, 64)), zeros((128, 64), float32))",
    "t": "t = mma(q, load(c, (j, 0), (64, 64)), zeros((128, 64), float32))",
    "first": "first = first + abs(s) * maximum(s, 1.0)  # s",
    "second": "second = maximum(second, t * t - 1)  # t",
}
ATOMIC_STEP = {
    "s": "s = mma(q, load(b, (j, 0), (64, 64)), zeros((128, 64), float32))",
    "count": "atomic_add(counts, arange(256, dtype=int32), 1, memory_order=MemoryOrder.RELAXED)",
    "first": "first = first + abs(s)  # s",
    "second": "second = mma(q, load(c, (j, 0), (64, 64)), second)",
}


def attention(s, t, v):
    weights = np.exp2(s - s.max((0, 2), keepdims=True))
    return (weights @ v).sum(0) / weights.sum((0, 2))[:, None]


SOFTMAX = r"[\w ]*exp2 exp2[\w ]*"
PAIRED = f"mma, mma, mma, wait 2, {SOFTMAX}, wait 0, mul, mma, {SOFTMAX}, wait 0, mul"
# Each with its result, from every step's a @ b, a @ c and c, and with what should overlap.
LOOPS = {
    # Two steps become one, and each softmax runs beside the second MMA of the step before.
    "attention": (ATTENTION, ATTENTION_STEP, attention, PAIRED),
    # Both run on under the next step's.
    "two_sums": (SUMS, TWO_SUMS_STEP, lambda s, t, _: s.sum(0) + 2 * t.sum(0), "mma, mma, wait 2"),
    # The chains are equally long, so it is the one with more work that runs beside an MMA.
    "two_folds": (
        SUMS,
        TWO_FOLDS_STEP,
        lambda s, t, _: (abs(s) * s.clip(1)).sum(0) + 2 * (t * t - 1).max(0).clip(0),
        "mma, mma, wait 1, abs add max mul, wait 0, max mul sub",
    ),
    "atomic": (
        SUMS,
        ATOMIC_STEP,
        lambda s, t, _: abs(s).sum(0) + 2 * t.sum(0),
        "mma, mma, atomic, wait 1, abs add, wait 0",
    ),
}
STEPS = 5


def orders(statements, done=()):
    if len(done) == len(statements):
        yield done
    for name, text in statements.items():
        if name not in done and set(text.partition("#")[2].split()) <= set(done):
            yield from orders(statements, (*done, name))


def overlap(ir):
    """The MMAs and waits of the consumers' loop, in order, and the work between them, in any order."""
    body = re.findall(r"^( +).*\bfor .*\n((?:\1 .*\n)+)", ir, re.MULTILINE)[-1][1]
    events, work = [], []
    for results, code, rest in re.findall(r"^ *(?:(.*) = )?(\w+)(.*)", body, re.MULTILINE):
        if code in ("mma_async", "mma_wait"):
            events += [" ".join(sorted(work)), "mma" if code == "mma_async" else "wait " + rest.split("count=")[1]]
            work = []
        elif " in [" in results and code not in ("reshape", "permute", "broadcast"):
            work.append(code)
    return tuple(filter(None, [*events, " ".join(sorted(work))]))


@pytest.mark.parametrize("loop", LOOPS)
def test_every_order_of_the_statements_overlaps_alike(device, loop):
    source, statements, reference, wanted = LOOPS[loop]
    random = np.random.default_rng(0)
    a, b, c = (random.integers(-2, 3, (rows, 64)).astype(np.float16) / 2 for rows in (128, 64 * STEPS, 64 * STEPS))
    keys, values = (x.astype(np.float64).reshape(STEPS, 64, 64) for x in (b, c))
    found = defaultdict(list)
    for order in orders(statements):
        kernel = device.load(source.format(body="\n".join(" " * 8 + statements[name] for name in order))).k
        out, counts = np.zeros((128, 64), np.float32), np.zeros(256, np.int32)
        kernel(a, b, c, out, counts, grid=1)
        np.testing.assert_allclose(out, reference(a @ keys, a @ values, values), atol=2e-3, err_msg=str(order))
        assert (counts == STEPS * ("count" in order)).all()
        found[overlap(dumps(kernel.emit("passes", a, b, c, out, counts))[-1][1])].append(order)
    assert len(found) == 1, "\n".join(f"{events}\n    for {each}" for events, each in found.items())
    ((events, tried),) = found.items()
    assert len(tried) >= 6 and re.fullmatch(wanted, ", ".join(events)), events
