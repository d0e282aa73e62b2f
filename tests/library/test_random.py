"""The module random, against Python versions of the generators, which are checked against Random123's own."""

import os

import numpy as np
import pytest
import scipy.stats

from harness import Expr, TileError, decode, encode
from harness.tools import run_program

PHILOX_MULTIPLIERS = {
    (2, 32): [0xD256D193],
    (4, 32): [0xD2511F53, 0xCD9E8D57],
    (2, 64): [0xD2B74407B1CE6E93],
    (4, 64): [0xD2E7470EE14C6C93, 0xCA5A826395121157],
}
THREEFRY_ROTATIONS = {
    (2, 32): [13, 15, 26, 6, 17, 29, 16, 24],
    (4, 32): [10, 26, 11, 21, 13, 27, 23, 5, 6, 20, 17, 11, 25, 10, 18, 20],
    (2, 64): [16, 42, 12, 31, 16, 32, 24, 21],
    (4, 64): [14, 16, 52, 57, 23, 40, 5, 37, 25, 33, 46, 12, 58, 22, 32, 32],
}


def philox(x, key, bits):
    for turn in range(10):
        steps = (0x9E3779B97F4A7C15 >> 64 - bits, 0xBB67AE8584CAA73B >> 64 - bits)
        k = [(part + turn * step) % 2**bits for part, step in zip(key, steps, strict=False)]
        products = [divmod(m * word, 2**bits) for m, word in zip(PHILOX_MULTIPLIERS[len(x), bits], x[::2], strict=True)]
        (high0, low0), (high1, low1) = products[0], products[-1]
        x = [high1 ^ x[1] ^ k[0], low1] + ([high0 ^ x[3] ^ k[1], low0] if len(x) == 4 else [])
    return x


def threefry(x, key, bits):
    n, mask = len(x), 2**bits - 1
    schedule = [*key, 0x1BD11BDAA9FC1A22 >> 64 - bits]
    for part in key:
        schedule[n] ^= part
    x, rotations = list(x), iter(THREEFRY_ROTATIONS[n, bits] * 3)
    for turn in range(21):
        if turn % 4 == 0:
            x = [x[i] + schedule[(turn // 4 + i) % (n + 1)] + turn // 4 * (i == n - 1) & mask for i in range(n)]
        if turn == 20:
            return x
        for a, b in [(0, 1)] if n == 2 else [(0, 3), (2, 1)] if turn % 2 else [(0, 1), (2, 3)]:
            count = next(rotations)
            x[a] = x[a] + x[b] & mask
            x[b] = (x[b] << count | x[b] >> bits - count) & mask ^ x[a]


GENERATORS = [(function, n, bits) for function in (philox, threefry) for n in (2, 4) for bits in (32, 64)]


def inputs(function, n, bits):
    """Counters and keys, a word to a row: all zeros, all ones, then random."""
    words = np.random.default_rng(0).integers(0, 2**bits, (2 * n, 32), f"uint{bits}")
    words[:, 0], words[:, 1] = 0, 2**bits - 1
    return words[:n], words[n : n + n // 2] if function is philox else words[n:]


def answers(function, n, bits):
    counters, keys = inputs(function, n, bits)
    return [function(x, key, bits) for x, key in zip(counters.T.tolist(), keys.T.tolist(), strict=True)]


def test_references_give_the_published_answers():
    assert philox([0] * 4, [0] * 2, 32) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    assert threefry([0] * 2, [0] * 2, 32) == [0x6B200159, 0x99BA4EFE]
    assert philox([1, 0, 0, 0], [5, 0], 64) == np.random.Philox(key=5).random_raw(4).tolist()


@pytest.mark.skipif(not os.path.isdir("/usr/include/Random123"), reason="librandom123-dev is not installed")
def test_references_agree_with_random123(tmp_path):
    lines = [
        "#include <Random123/philox.h>",
        "#include <Random123/threefry.h>",
        "#include <stdio.h>",
        "int main(void) {",
    ]
    for function, n, bits in GENERATORS:
        name = f"{function.__name__}{n}x{bits}"
        counters, keys = (
            ", ".join("{{" + ", ".join(f"{word}u" for word in column) + "}}" for column in words.T)
            for words in inputs(function, n, bits)
        )
        lines += [
            f"{name}_ctr_t {name}_counters[] = {{{counters}}};",
            f"{name}_key_t {name}_keys[] = {{{keys}}};",
            f"for (int i = 0; i < 32 * {n}; i++)",
            f'    printf("%llu ", 0ull + {name}({name}_counters[i / {n}], {name}_keys[i / {n}]).v[i % {n}]);',
        ]
    (tmp_path / "main.c").write_text("\n".join([*lines, "}"]))
    assert run_program("cc", "main.c", cwd=tmp_path).status == 0
    want = [word for generator in GENERATORS for words in answers(*generator) for word in words]
    assert list(map(int, run_program(tmp_path / "a.out").out.split())) == want


SOURCE = """
import random

def rows(array, count):
    return tuple(load(array, (i, 0), (1, 32)) for i in static_iter(range(count)))

kernel generate(function: Constant, counters, keys, out, WORDS: Constant, KEYS: Constant):
    for i, word in enumerate(function(rows(counters, WORDS), rows(keys, KEYS))):
        store(out, (i, 0), word)

@grid(cdiv(out.shape[0], 512))
kernel fill(function: Constant, seed, out):
    store(out, bid(0), function(seed, bid(0) * 512 + arange(512, dtype=int32), out.dtype))

kernel pick(function: Constant, seed, offsets, out):
    store(out, 0, function(seed, load(offsets, 0, 8), out.dtype))

kernel convert(words, out):
    store(out, 0, random.to_uniform(load(words, 0, 4), out.dtype))

kernel put(out, values: Constant):
    for i, value in enumerate(values):
        store(out, i, value)
"""


@pytest.mark.parametrize(("function", "n", "bits"), GENERATORS)
def test_generators(device, function, n, bits):
    counters, keys = inputs(function, n, bits)
    out = np.zeros_like(counters)
    device.load(SOURCE).generate(Expr(f"random.{function.__name__}"), counters, keys, out, n, len(keys))
    assert out.T.tolist() == answers(function, n, bits)


def words_at(seed, offset, stream, bits):
    """The words that an offset shares with its neighbours, and its place among them."""
    group, place = divmod(offset % 2**64, 128 // bits)
    words = philox([group % 2**32, group >> 32, stream, 0], [seed % 2**32, seed % 2**64 >> 32], 32)
    return words if bits == 32 else [words[0] | words[1] << 32, words[2] | words[3] << 32], place


def uniform(seed, offset, bits, precision):
    words, place = words_at(seed, offset, 0, bits)
    return (words[place] >> bits - precision) / 2**precision


def normal(seed, offset, bits, precision):
    words, place = words_at(seed, offset, 1, bits)
    radius = np.sqrt(-2 * np.log((words[place & ~1] + 0.5) / 2**bits))
    angle = 2 * np.pi * ((words[place | 1] >> bits - precision) / 2**precision - 0.5)
    return radius * (np.sin if place % 2 else np.cos)(angle)


@pytest.mark.parametrize(("dtype", "bits", "precision"), [("float32", 32, 24), ("float64", 64, 53)])
@pytest.mark.parametrize("function", [uniform, normal])
def test_values_depend_on_seed_and_offset_alone(device, function, dtype, bits, precision):
    module, name = device.load(SOURCE), Expr(f"random.{function.__name__}")
    tolerance = 0 if function is uniform else 2.0 ** (8 - precision)
    out = np.zeros(600, dtype)
    module.fill(name, -7, out)
    np.testing.assert_allclose(out, [function(-7, i, bits, precision) for i in range(600)], 0, tolerance)
    offsets, picked = np.array([599, 2, 1, 2, -1, 2**32 + 1, 2**40 + 3, -(2**63)]), np.zeros(8, dtype)
    module.pick(name, np.int64(-7), offsets, picked)
    np.testing.assert_array_equal(picked[:4], out[offsets[:4]])
    module.pick(name, np.int64(2**50 + 9), offsets, picked)
    want = [function(2**50 + 9, i, bits, precision) for i in offsets.tolist()]
    np.testing.assert_allclose(picked, want, 0, tolerance)


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_distributions(device, dtype):
    module, (u, n, other) = device.load(SOURCE), np.zeros((3, 1 << 17), dtype)
    for name, seed, out in (("uniform", 1, u), ("normal", 1, n), ("normal", 2, other)):
        module.fill(Expr(f"random.{name}"), seed, out)
    assert scipy.stats.kstest(u, "uniform").pvalue > 1e-3 < scipy.stats.kstest(n, "norm").pvalue
    correlations = np.corrcoef([u, np.roll(u, 1), n, np.roll(n, 1), n * n, np.roll(n * n, 1), other])
    assert np.abs(correlations - np.eye(7)).max() < 4.5 / np.sqrt(len(u))


@pytest.mark.parametrize(("dtype", "precision"), [("float16", 11), ("bfloat16", 8), ("float32", 24), ("float64", 53)])
def test_to_uniform_stays_below_one(device, dtype, precision):
    for bits in (32, 64):
        out, step = encode(np.zeros(4), dtype), 2.0 ** -min(bits, precision)
        words = np.array([0, 2 ** max(bits - precision, 0), 2 ** (bits - 1), 2**bits - 1], f"uint{bits}")
        device.load(SOURCE).convert(words, out)
        assert decode(out).tolist() == [0, step, 0.5, 1 - step]


@pytest.mark.devices("emu")
def test_four_neighbours_share_one_philox(device):
    ptx = device.load(SOURCE).fill.emit("ptx", Expr("random.uniform"), 1, np.zeros(1024, np.float32))
    values = ptx.count("cvt.rn.f32.u32")
    multiplies = sum("mul.hi" in line or "mul.wide.u32" in line for line in ptx.splitlines())
    assert 0 < multiplies <= values // 4 * 20 + 2


@pytest.mark.devices("cpu")
def test_constants_fold_and_bad_arguments_are_named(device):
    module, words, floats = device.load(SOURCE), np.zeros(2, np.uint64), np.zeros(2)
    module.put(words, Expr("random.philox((1, 2), (3,))"))
    assert words.tolist() == philox([1, 2], [3], 32)
    module.put(words, Expr("random.threefry((uint64(1), 2**63), (3, 4))"))
    assert words.tolist() == threefry([1, 2**63], [3, 4], 64)
    module.put(floats, Expr("(random.uniform(3, 6), random.normal(3, 6, float64))"))
    np.testing.assert_allclose(floats, [uniform(3, 6, 32, 24), normal(3, 6, 64, 53)], 1e-14)
    for call, message in [
        ("philox((1, 2, 3), (4,))", "'counter' must be a tuple of 2 or 4 words"),
        ("philox((1, 2), (3, 4))", "needs as 'key' a tuple of 1"),
        ("threefry((uint32(1), uint64(2)), (3, 4))", "all have 32 bits or all 64"),
        ("philox((2**32, 0), (0,))", "not a word of 32 bits"),
        ("to_uniform(0.5)", "a word must be an integer"),
        ("uniform(1.5, 0)", "'seed' must be of an integer dtype"),
        ("normal(1, 0, int32)", "'dtype' must be float16"),
    ]:
        with pytest.raises(TileError, match=message):
            module.put(floats, Expr(f"(random.{call},)"))
