"""Which dtype an operation gives, and which implicit casts a store makes."""

import itertools

import numpy as np
import pytest

from harness import TileError

UNSIGNED = ["uint8", "uint16", "uint32", "uint64"]
SIGNED = ["int8", "int16", "int32", "int64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
ARITHMETIC = ["bool_", *UNSIGNED, *SIGNED, *FLOATS]
PAIRS = list(itertools.product(ARITHMETIC, repeat=2))


def promoted(a, b):
    pair = {a, b}
    if pair == {"float16", "bfloat16"} or (pair & set(SIGNED) and pair & set(UNSIGNED)):
        return None
    return max(pair, key=ARITHMETIC.index)


def test_every_pair_that_promotes(check):
    rows = [f"({a}, {b}, {promoted(a, b)})" for a, b in PAIRS if promoted(a, b) and {a, b} != {"bool_"}]
    setup = f"right = sum((ones(2, a) + x.astype(b)).dtype == c for a, b, c in ({', '.join(rows)}))"
    check({"int32(right)": np.int32(len(rows))}, setup=setup, x=np.array(1, np.int32))


@pytest.mark.devices("cpu")
def test_every_pair_that_does_not(run):
    restricted = [(a, "float32") for a in ("tfloat32", "float8_e4m3fn", "float8_e5m2")]
    for a, b in [pair for pair in PAIRS if not promoted(*pair)] + restricted:
        with pytest.raises(TileError, match=f"error: .*{a}"):
            run(f"ones(2, {a}) + ones(2, {b})")


@pytest.mark.devices("cpu")
def test_implicit_casts(run):
    for source, target in PAIRS:
        if target != "bfloat16" and promoted(source, target) != target:
            with pytest.raises(TileError, match=f"error: .*{source}"):
                run(f"store(x, 0, ones(2, {source}))", x=np.zeros(2, target))
    for target in ("int16", "uint64", "float16", "float64"):
        sources = [source for source in ARITHMETIC if promoted(source, target) == target]
        x = np.zeros(len(sources), target)
        run("\n".join(f"store(x, {i}, {source}(1))" for i, source in enumerate(sources)), x=x)
        assert (x == 1).all()


def test_loose_constants_adapt(check):
    i, h = np.int8([100, -3]), np.float16([1, 2048])
    check(
        {
            "i + 100": np.int8([-56, 97]),
            "i * 0.5": np.float32([50, -1.5]),
            "h + 1": np.float16([2, 2048]),
            "h * (0.1 + 0.2)": h * np.float16(0.1 + 0.2),
            "h + float32(1)": np.float32([2, 2049]),
            "h + int64(1)": np.float16([2, 2048]),
            "i + h.shape[0] + h.ndim": i + np.int8(3),
            "i + LOOSE": i + np.int8(7),
            "(i > 0) + 2**31": np.int64([2**31 + 1, 2**31]),
            "(i > 0) + 2**63": np.uint64([2**63 + 1, 2**63]),
            "int64(i) / int64(8)": np.float32([12.5, -0.375]),
            "i / h": np.float16([100, -3 / 2048]),
            "h ** int32(1)": h,
            "h * where(i > 0, 1.0, 2.0)": np.float32([1, 4096]),
            "int8(127) + 1 + 1": np.int8(-127),
            "float16(2048) + 1 + 1": np.float16(2048),
            "uint8(48) << 4 >> 4": np.uint8(0),
            "h + float(2**11)": np.float16([2048, 4096]),
            "bool(i)": np.array([True, True]),
        },
        top="LOOSE = 7",
        i=i,
        h=h,
    )
