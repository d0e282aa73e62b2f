"""The scale dtypes, fp4 and mma_scaled, against tables of each code's value."""

import numpy as np
import pytest

from harness import TileError, decode, encode
from harness.floats import tag

CODES = np.arange(256)
FP4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
VALUES = {
    "float8_e8m0fnu": np.append(2.0 ** (CODES[:-1] - 127), np.nan),
    "float8_e5m3fnu": np.append(
        np.where(CODES < 8, CODES, (8 + CODES % 8) * 2.0 ** (CODES // 8 - 1))[:-1] / 2**17, np.nan
    ),
    "float4_e2m1fn": np.tile(np.append(FP4, -FP4), 16),
    "float8_e4m3fn": decode(tag(np.uint8(CODES), "float8_e4m3fn")),
    "float8_e5m2": decode(tag(np.uint8(CODES), "float8_e5m2")),
}
NARROW = ["float8_e8m0fnu", "float8_e5m3fnu", "float4_e2m1fn"]


def rounded(x, name, mode):
    """By search among the magnitudes. Only fp4 has a sign, and it has no NaN."""
    table = FP4 if name == "float4_e2m1fn" else VALUES[name][:-1]
    size = np.clip(np.nan_to_num(abs(x), nan=np.inf), table[0], table[-1])
    high = np.searchsorted(table, size)
    low = np.where(table[high] == size, high, high - 1)
    past_middle = np.sign(2 * size - table[low] - table[high])
    negative = np.signbit(x) & (name == "float4_e2m1fn") & ~np.isnan(x)
    ties_up = (low % 2 == 1) | (name == "float8_e8m0fnu")
    up = {"RN": past_middle + ties_up > 0, "RA": past_middle >= 0, "RZ": False, "RP": ~negative, "RM": negative}[mode]
    result = table[np.where(up, high, low)] * np.where(negative, -1, 1)
    return np.where(np.isnan(x) & (name != "float4_e2m1fn"), np.nan, result)


@pytest.mark.parametrize("name", NARROW)
def test_every_code_widens(check, name):
    with np.errstate(over="ignore"):
        cases = {f"load(a, 0, 256).astype({to})": VALUES[name].astype(to) for to in ("float64", "float32", "float16")}
        cases["load(a, 0, 256).astype(float16).astype(float32)"] = np.float32(VALUES[name].astype(np.float16))
    cases["load(a, 0, 256).astype(bfloat16).astype(float64)"] = VALUES[name]
    cases["load(a, 0, 256) == -1"] = VALUES[name] == -1
    check(cases, arrays={"a": tag(np.uint8(CODES), name)})


@pytest.mark.parametrize("name", NARROW)
def test_rounding(run, name):
    table = np.unique(abs(VALUES[name][:-1]))
    exact = np.concatenate([table, (table[1:] + table[:-1]) / 2, [0, 1e-44, 3e38, np.inf, np.nan]])
    modes = ["RN", "RA", "RZ", "RP", "RM"]
    for dtype in (np.float32, np.float64):
        x = exact.astype(dtype)
        x = np.concatenate([x, np.nextafter(x, dtype(0)), np.nextafter(x, dtype(np.inf)), -x])
        out = tag(np.zeros((len(modes), len(x)), np.uint8), name)
        casts = [f"t.astype(out.dtype, rounding_mode=RoundingMode.{mode})" for mode in modes]
        body = "t = load(x, bid(0), 256)\n" + "\n".join(f"store(out[{i}], bid(0), {c})" for i, c in enumerate(casts))
        run(body, x=x, out=out, grid=len(x) // 256 + 1)
        for mode, row in zip(modes, out, strict=True):
            np.testing.assert_array_equal(VALUES[name][row], rounded(np.float64(x), name, mode), err_msg=mode)


@pytest.mark.parametrize("name", NARROW)
def test_constants_and_integers_round_alike(check, name):
    x = np.float32([0, 0.25, 0.75, -2.5, 3, 5, 1e-38, 7e-39, 1e5, 3e38, np.inf, np.nan])
    check({f"float64({name}(x))": rounded(np.float64(x), name, "RN")}, x=x, folded=True)
    n = np.int32([0, 3, -5, 3 * 2**29 - 1])
    check({f"float64({name}(n))": rounded(np.float64(n), name, "RN")}, n=n, folded=True)


def test_fp4_packs_two_to_a_byte(check):
    x = np.uint8(CODES)
    values = VALUES["float4_e2m1fn"][np.stack([x & 15, x >> 4], 1).ravel()]
    cases = {
        "float64(unpack_from_bytes(x, float4_e2m1fn))": values,
        "pack_to_bytes(values.astype(float4_e2m1fn))": x,
        "int32(float4_e2m1fn.bitwidth)": np.int32(4),
    }
    check(cases, x=x, values=np.float32(values))


def test_padding_of_scales_stays_out_of_products(run):
    """Its zero bits are not a zero."""
    x, out = tag(np.full((16, 24), 127, np.uint8), "float8_e8m0fnu"), np.zeros((16, 16), np.float32)
    run(
        "store(out, (0, 0), mma(bfloat16(load(x, (0, 0), (16, 24))), full((24, 16), 2.0**-100, bfloat16)))",
        x=x,
        out=out,
    )
    assert (out == 24 * 2.0**-100).all()


@pytest.mark.parametrize(
    ("name", "scale", "block", "tile"),
    [
        ("float8_e4m3fn", "float8_e8m0fnu", 32, (64, 64, 64)),
        ("float8_e5m2", "float8_e8m0fnu", 32, (16, 24, 96)),
        ("float4_e2m1fn", "float8_e8m0fnu", 32, (64, 64, 64)),
        ("float4_e2m1fn", "float8_e4m3fn", 16, (32, 16, 32)),
        ("float4_e2m1fn", "float8_e5m3fnu", 16, (8, 8, 16)),
    ],
)
def test_scaled_products(run, rng, name, scale, block, tile):
    (m, n, k), depth = tile, 192

    def draw(dtype, shape, low, high):
        codes = rng.choice(CODES[(low <= abs(VALUES[dtype])) & (abs(VALUES[dtype]) <= high)], shape)
        return tag(np.uint8(codes), dtype), VALUES[dtype][codes]

    (x, left), (y, right) = draw(name, (m, depth), 0, 448), draw(name, (depth, n), 0, 448)
    (xs, rows), (ys, columns) = draw(scale, (m, depth // block), 0.1, 9), draw(scale, (depth // block, n), 0.1, 9)
    left, right = left * rows.repeat(block, 1), right * columns.repeat(block, 0)
    out = np.zeros((m, n), np.float32)
    body = f"""
        acc = ones({m, n}, float32)
        for i in range({depth // k}):
            acc = mma_scaled(load(x, (0, i), {m, k}), load(xs, (0, i), {m, k // block}),
                             load(y, (i, 0), {k, n}), load(ys, (i, 0), {k // block, n}), acc)
        store(out, (0, 0), acc)"""
    run(body, x=x, xs=xs, y=y, ys=ys, out=out)
    assert (abs(out - (left @ right + 1)) <= 2e-6 * (abs(left) @ abs(right) + 1)).all()


@pytest.mark.parametrize(("name", "batch"), [("float8_e5m2", ()), ("float4_e2m1fn", (2,))])
def test_one_scale_makes_up_for_the_other(run, rng, name, batch):
    """Extreme scales, and those just short of that, meet each other and ordinary ones."""
    sizes = np.array([254, 127, 0, 130, 238, 17, 239, 127, 16, 100, 20, 236])
    xs = np.uint8(np.clip(sizes + rng.integers(-1, 1, (*batch, 16, 12)), 0, 254))
    ys = np.uint8(np.clip(254 - sizes[:, None] + rng.integers(-1, 1, (*batch, 12, 16)), 0, 254))
    x, y = (
        np.uint8(rng.choice(CODES[np.isfinite(VALUES[name])], (*batch, *shape))) for shape in ((16, 384), (384, 16))
    )
    scales, out, first = VALUES["float8_e8m0fnu"], np.zeros((*batch, 16, 16), np.float32), "0, " * len(batch)
    left, right = VALUES[name][x] * scales[xs].repeat(32, -1), VALUES[name][y] * scales[ys].repeat(32, -2)
    body = f"""
        acc = ones({out.shape}, float32)
        for i in range(6):
            acc = mma_scaled(load(x, ({first}0, i), {*batch, 16, 64}), load(xs, ({first}0, i), {*batch, 16, 2}),
                             load(y, ({first}i, 0), {*batch, 64, 16}), load(ys, ({first}i, 0), {*batch, 2, 16}), acc)
        store(out, ({first}0, 0), acc)"""
    run(body, x=tag(x, name), xs=tag(xs, "float8_e8m0fnu"), y=tag(y, name), ys=tag(ys, "float8_e8m0fnu"), out=out)
    assert (abs(out - (left @ right + 1)) <= 2e-6 * (abs(left) @ abs(right) + 1)).all()


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mma_scaled(x, s, x, s.T[:1], None)", "as many blocks"),
        ("mma_scaled(x, s.T, x, s.T, None)", "must match their operand's"),
        ("mma_scaled(x, s, float4_e2m1fn(x), s.T, None)", "does not promote"),
        ("mma(x, float4_e2m1fn(x))", "use mma_scaled"),
        ("float8_e8m0fnu(-2)", "has no sign"),
        ("float4_e2m1fn(nan)", "has no NaN"),
        ("s * 2", "only for storage"),
        ("bitcast(float4_e2m1fn(x), uint8)", "has 4 bits"),
    ],
)
def test_refused(run, text, message):
    with pytest.raises(TileError, match=message):
        run(f"x = load(a, (0, 0), (32, 32))\ns = ones((32, 2), float8_e8m0fnu)\n{text}", a=encode([[1]], "float8_e5m2"))


@pytest.mark.devices("cpu", "emu:sm_90a", "cuda")
@pytest.mark.parametrize("name", NARROW)
@pytest.mark.parametrize("count", [100, 20_000])
def test_ops_put_them_in_order(device, name, count):
    if device.kind == "emu" and count > 100:
        pytest.skip("the keys are the same for long rows")
    codes = np.random.default_rng(0).integers(0, 16 if name == "float4_e2m1fn" else 256, count, np.uint8)
    codes[:2] = codes.max() | 15, 0
    ops, x, values = device.load("ops"), tag(codes, name), VALUES[name][codes]
    np.testing.assert_array_equal(ops.argsort(x), np.argsort(values, kind="stable"))
    np.testing.assert_array_equal(VALUES[name][ops.sort(x)], np.sort(values))
    np.testing.assert_array_equal(VALUES[name][ops.top_k(x, 5)[0]], np.sort(values)[:-6:-1])


@pytest.mark.devices("cpu", "emu:sm_90a", "cuda")
def test_linear_takes_e8m0_scales(device):
    scales, w = tag(np.uint8([[126], [130]]), "float8_e8m0fnu"), np.full((2, 16), 0x32, np.uint8)
    got = device.load("ops").linear(np.ones((1, 32), np.float32), w, scales=scales, packing="mxfp4")
    assert got.tolist() == [[20, 320]]
