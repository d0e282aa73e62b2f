"""Integer and bool operators against Python's unbounded integers, at run time and in the constant folder."""

import itertools

import numpy as np
import pytest

INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]


def wrap(values, dtype):
    return np.array([value % 2**64 for value in values], np.uint64).astype(dtype)


def power(x, y):
    if y >= 0:
        return pow(x, y, 2**64)
    return x ** (y % 2) if abs(x) == 1 else 0


def arithmetic(bits):
    return {
        "x + y": lambda x, y: x + y,
        "x - y": lambda x, y: x - y,
        "x * y": lambda x, y: x * y,
        "x // y": lambda x, y: x // y if y else 0,
        "x % y": lambda x, y: x % y if y else 0,
        "cdiv(x, y)": lambda x, y: -(-x // y) if y else 0,
        "x ** y": power,
        "x << y": lambda x, y: x << y if 0 <= y < bits else 0,
        "x >> y": lambda x, y: x >> (y if 0 <= y < bits else bits),
        "x & y": lambda x, y: x & y,
        "x | y": lambda x, y: x | y,
        "x ^ ~y": lambda x, y: x ^ ~y,
        "-x": lambda x, y: -x,
        "abs(x)": lambda x, y: abs(x),
        "min(x, y)": min,
        "max(x, y)": max,
        "x // 4": lambda x, y: x // 4,
        "x % 8 + x % 3": lambda x, y: x % 8 + x % 3,
    }


@pytest.mark.parametrize("dtype", INTEGERS)
def test_operators_at_the_edges(check, dtype):
    limits = np.iinfo(dtype)
    edges = wrap([0, 1, -1, 3, -7, limits.bits, limits.min or 48, limits.max // 2 * 2 - 1], dtype).tolist()
    pairs = list(itertools.product(edges, repeat=2))
    x, y = (np.array(column, dtype) for column in zip(*pairs, strict=True))
    cases = {text: wrap([f(*pair) for pair in pairs], dtype) for text, f in arithmetic(limits.bits).items()}
    cases["x << 4 >> 4"] = wrap([value << 4 for value in x.tolist()], dtype) >> dtype(4)
    cases |= {"x < y": x < y, "x <= y": x <= y, "x > y": x > y, "x >= y": x >= y, "x == y": x == y, "x != y": x != y}
    cases["x / 4"] = x.astype(np.float32) / np.float32(4)
    check(cases, x=x, y=y, folded=True)


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32])
def test_negation_wraps_before_it_is_used(check, dtype):
    limits = np.iinfo(dtype)
    x = np.array([limits.min, limits.min + 1, limits.max, -1], dtype)
    cases = {}
    for text, value in {
        "(-x)": -x,
        "abs(x)": np.abs(x),
        "(x * -1)": -x,
        "(min(y, 0) - x)": -x,
        "(x // -1)": -x,
    }.items():
        cases[f"{text}.astype(int64)"], cases[f"{text}.astype(float64)"] = value.astype(np.int64), value.astype(float)
        cases |= {f"{text} // 7": value // dtype(7), f"{text} >> 2": value >> dtype(2), f"{text} < y": value < 1}
    check(cases, x=x, y=np.ones(4, dtype))


def test_functions_that_spell_operators(check):
    x, y = np.int32([-7, 7, -36, 5]), np.int32([2, 2, 5, 5])
    check(
        {
            "add(x, y)": x + y,
            "sub(x, y)": x - y,
            "mul(x, y)": x * y,
            "truediv(x, y)": np.float32(x) / np.float32(y),
            "floordiv(x, y)": x // y,
            "mod(x, y)": x % y,
            "ct.pow(x, y)": x**y,
            "pow(x, 2)": x * x,
            "negative(x)": -x,
            "+x": x,
            "cdiv(x, y)": np.int32([-3, 4, -7, 1]),
            "ct.divmod(x, y)[0]": x // y,
            "divmod(x, -y)[1]": x % -y,
            "minimum(x, y)": np.minimum(x, y),
            "maximum(x, y)": np.maximum(x, y),
            "max(x, y, 6)": np.int32([6, 7, 6, 6]),
            "min(0, x, y)": np.int32([-7, 0, -36, 0]),
            "ct.abs(x)": abs(x),
            "bitwise_and(x, y)": x & y,
            "bitwise_or(x, y)": x | y,
            "bitwise_xor(x, y)": x ^ y,
            "bitwise_lshift(x, y)": x << y,
            "bitwise_rshift(x, y)": x >> y,
            "bitwise_not(x)": ~x,
            "equal(x, y)": x == y,
            "not_equal(x, y)": x != y,
            "less(x, y)": x < y,
            "less_equal(x, y)": x <= y,
            "greater(x, y)": x > y,
            "greater_equal(x, y)": x >= y,
            "next_power_of_2(abs(x) + 1)": np.int32([8, 8, 64, 8]),
            "int32(1) << (y + 26)": np.int32([2**28, 2**28, -(2**31), -(2**31)]),
        },
        x=x,
        y=y,
        folded=True,
    )


def test_bools(check):
    p, q = np.array([False, False, True, True]), np.array([False, True, False, True])
    check(
        {
            "p & q": p & q,
            "p | q": p | q,
            "p ^ q": p ^ q,
            "~p": ~p,
            "not p": ~p,
            "p == q": p == q,
            "p < q": p < q,
            "p & True": p,
            "-p": -np.int32(p),
            "p + 1": np.int32(p) + 1,
            "p * 0.5": np.float32(p) / 2,
            "p + uint8(255)": np.uint8([255, 255, 0, 0]),
            "maximum(p, q)": p | q,
            "where(p, 1.0, 2.0)": np.float32([2, 2, 1, 1]),
            "where(p * 2, q, int8(5))": np.int8([5, 5, 0, 1]),
            "where(p[:, None], q[None, :], True)": np.where(p[:, None], q, True),
            "not (p * 2)": ~p,
        },
        p=p,
        q=q,
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.uint32, np.uint64])
def test_a_range_up_to_an_unsigned_length(run, dtype):
    body = """
        n, total, own, last = load(lengths, bid(0), ()), 0, lengths.dtype(0), -1
        for i in range(n):
            total += i * load(x, i, ())
            if n.dtype != uint8 and i + 1 < n:
                own += n - i
                last = i
        for i in range(bid(0), n, 2):
            total += 100
        for i in range(n, -2, -1):
            total += 1000
        store(out, (bid(0), 0), astile((total, own, last, 0), dtype=int32)[None])
    """
    lengths, out = np.array([5, 0, 4], dtype), np.zeros((3, 4), np.int32)
    run(body, grid=3, lengths=lengths, x=np.full(8, 2, np.int32), out=out)
    for block, n in enumerate(lengths.tolist()):
        inner = range(0 if dtype == np.uint8 else n - 1)
        total = 2 * sum(range(n)) + 100 * len(range(block, n, 2)) + 1000 * (n + 2)
        assert out[block, :3].tolist() == [total, sum(n - i for i in inner), max(inner, default=-1)]


@pytest.mark.parametrize(("dtype", "start"), [(np.uint32, 2**32 - 9), (np.uint32, 2**31 - 3), (np.uint64, 2**64 - 9)])
def test_an_unsigned_range_past_the_signed_limit(run, dtype, start):
    body = """
        at = 0
        for first, stop, step in ((a, b, 3), (b, a, -3), (b, a, 1), (a, 5, 1)):
            for i in range(first, stop, step):
                store(out, at, i)
                at += 1
    """
    out = np.zeros(7, dtype)
    run(body, out=out, a=dtype(start), b=dtype(start + 8))
    assert out.tolist() == [*range(start, start + 8, 3), *range(start + 8, start, -3), 0]


def test_and_and_or_give_an_operand_of_the_common_dtype(check):
    cases = {"zero or 16": np.int8(16), "wide or zero": np.int64(2**40), "zero or wide": np.int64(2**40)}
    cases |= {"wide and 7": np.int64(7), "zero or 0.5": np.float32(0.5), "int32(static_eval(0 or 16))": np.int32(16)}
    cases |= {"wide > 0 and wide": True, "wide and zero > 0": False, "(complex(zero) or 2j).imag": np.float32(2)}
    check(cases, zero=np.array(0, np.int8), wide=np.array(2**40))


def test_any_runs_no_item_past_the_one_that_decides(run):
    locks = np.int32([1, 0, 0])
    run("assert any(atomic_cas(locks, i, 0, 7) == 0 for i in (0, 1, 2))", locks=locks)
    assert locks.tolist() == [1, 7, 0]


@pytest.mark.parametrize("dtype", [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)])
def test_counting_bits_and_high_products(check, rng, dtype):
    info = np.iinfo(dtype)
    x, y = rng.integers(info.min, info.max, (2, 16), dtype=dtype, endpoint=True)
    x[:6], y[:3] = (info.min, info.max, 0, 1, 6, info.max // 8), (info.min, info.max, info.max)
    words = [value % 2**info.bits for value in x.tolist()]
    cases = {
        "popcount(x)": [word.bit_count() for word in words],
        "count_leading_zeros(x)": [info.bits - word.bit_length() for word in words],
        "mul_high(x, y)": [a * b >> info.bits for a, b in zip(x.tolist(), y.tolist(), strict=True)],
        "mul_high(x, 100) + popcount(7)": [(a * 100 >> info.bits) + 3 for a in x.tolist()],
    }
    check({text: np.array(values, dtype) for text, values in cases.items()}, folded=True, x=x, y=y)
