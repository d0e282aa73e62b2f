"""ops.matmul and ops.linear, with their gradients, against NumPy in float64."""

import numpy as np
import pytest

from harness import Expr, TileError, decode, encode
from harness.floats import tile_name

TOLERANCES = {"float16": 2e-3, "bfloat16": 1.2e-2, "float32": 1e-5, "float64": 1e-13}
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
rng = np.random.default_rng(0)
on_hardware = pytest.mark.devices("cpu", "cuda")
on_main_devices = pytest.mark.devices("cpu", "emu:sm_90a", "cuda")


def randn(*shape, dtype="float16"):
    return encode(rng.standard_normal(shape), dtype)


def assert_close(got, want, dtype):
    assert (tile_name(got.dtype), got.shape) == (dtype, want.shape)
    np.testing.assert_allclose(decode(got), want, rtol=0, atol=TOLERANCES[dtype] * np.abs(want).max(initial=0))


def summed_to(x, shape):
    x = x.sum(tuple(range(x.ndim - len(shape))))
    return x.sum(tuple(axis for axis, extent in enumerate(shape) if extent == 1), keepdims=True)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_matmul_in_each_dtype(ops, dtype):
    a, b = randn(70, 45, dtype=dtype), randn(45, 37, dtype=dtype)
    assert_close(ops.matmul(a, b), decode(a) @ decode(b), dtype)


@on_main_devices
@pytest.mark.parametrize(
    "m, n, k",
    [
        (1, 200, 64),
        (24, 136, 520),
        (130, 8, 72),
        (384, 256, 128),
        (128, 672, 64),
        (0, 8, 8),
        (8, 0, 8),
        (8, 8, 0),
        (16, 24, 9000),
        (72, 64, 8200),
    ],
)
def test_matmul_at_each_size(ops, m, n, k):
    a, b = randn(m, k), randn(k, n)
    got = ops.matmul(a, b)
    assert_close(got, decode(a) @ decode(b), "float16")
    assert got.tobytes() == ops.matmul(a, b).tobytes()


@pytest.mark.devices("emu:sm_90a", "cuda")
def test_only_a_long_sum_is_split(ops):
    assert "_add_parts" in ops.matmul.emit("explain", randn(16, 9000), randn(9000, 24))
    assert "_add_parts" not in ops.matmul.emit("explain", randn(16, 64), randn(64, 24))


@pytest.mark.devices("cuda")
@pytest.mark.parametrize("m", [1, 24, 96, 200, 520, 1100, 2100])
@pytest.mark.parametrize("n, k", [(768, 3072), (3584, 1024), (5001, 776)])
def test_linear_with_the_tiles_of_a_whole_gpu(ops, m, n, k):
    x, w, bias = randn(m, k), randn(n, k), randn(n)
    assert_close(ops.linear(x, w, bias), decode(x) @ decode(w).T + decode(bias), "float16")


@on_main_devices
def test_matmul_of_strided_operands(ops):
    a, b = randn(40, 70)[::-2, 1::2], np.broadcast_to(randn(1, 35), (19, 35)).T
    assert_close(ops.matmul(a, b), decode(a) @ decode(b), "float16")


@on_hardware
@pytest.mark.parametrize(
    "left, right, result", [("int8", "int8", "int32"), ("float8_e4m3fn", "float8_e5m2", "float32")]
)
def test_matmul_of_bytes(ops, left, right, result):
    a, b = encode(rng.integers(-4, 5, (40, 144)), left), encode(rng.integers(-4, 5, (48, 144)), right).T
    got = ops.matmul(a, b)
    assert got.dtype == result
    np.testing.assert_array_equal(got, decode(a) @ decode(b))


@on_hardware
@pytest.mark.parametrize(
    "left, right",
    [
        ((5, 8), (8, 16)),
        ((3, 5, 8), (8, 16)),
        ((5, 8), (3, 8, 16)),
        ((2, 1, 5, 8), (3, 8, 16)),
        ((2, 3, 5, 8), (1, 1, 8, 16)),
        ((8,), (3, 8, 16)),
        ((5, 8), (8,)),
        ((8,), (8,)),
        ((0, 5, 8), (1, 8, 16)),
    ],
)
def test_matmul_broadcasts_and_so_does_its_gradient(ops, left, right):
    a, b = randn(*left), randn(*right)
    want = decode(a) @ decode(b)
    assert_close(ops.matmul(a, b), np.asarray(want), "float16")
    grad = encode(rng.standard_normal(want.shape), "float16")
    x, y = decode(a if a.ndim > 1 else a[None]), decode(b if b.ndim > 1 else b[:, None])
    g = decode(grad).reshape((x @ y).shape)
    da, db = ops.matmul_backward(a, b, grad)
    assert_close(da, summed_to(g @ y.swapaxes(-1, -2), x.shape).reshape(left), "float16")
    assert_close(db, summed_to(x.swapaxes(-1, -2) @ g, y.shape).reshape(right), "float16")


@on_hardware
@pytest.mark.parametrize(
    "rows, depth, whole_bias",
    [
        ((2, 20), 72, False),
        ((), 72, False),
        ((3,), 8200, False),
        ((2, 20), 72, True),
        ((3,), 8200, True),
        ((0,), 72, False),
    ],
)
def test_linear_and_its_gradient(ops, rows, depth, whole_bias):
    x, w = randn(*rows, depth), randn(24, depth)
    bias = randn(*rows, 24) if whole_bias else randn(24, dtype="float32")
    want = decode(x) @ decode(w).T + decode(bias)
    assert_close(ops.linear(x, w, bias, Expr("lambda y: max(y, 0)")), np.maximum(want, 0), "float16")
    grad = randn(*rows, 24)
    dx, dw, dbias, *others = ops.linear_backward(x, w, bias, grad=grad)
    assert_close(dx, decode(grad) @ decode(w), "float16")
    assert_close(dw, decode(grad).reshape(-1, 24).T @ decode(x).reshape(-1, depth), "float16")
    assert_close(dbias, summed_to(decode(grad), bias.shape), tile_name(bias.dtype))
    assert others == [None, None]


def quantized(kind, n, k, scale_shape, dtype):
    """The keywords of linear, and the weights that they stand for."""
    if kind in ("int4", "int4_zero_points", "mxfp4"):
        nibbles = rng.integers(0, 16, (n, k), np.uint8)
        given = {"w": nibbles[:, ::2] | nibbles[:, 1::2] << 4, "packing": kind.split("_")[0]}
        values = E2M1[nibbles] if kind == "mxfp4" else nibbles - 8.0
    else:
        given = {"w": encode(rng.integers(-100, 100, (n, k)), kind)}
        values = decode(given["w"])
    if scale_shape is None:
        return given, values

    def spread(table):
        table = table.reshape(*table.shape, *[1] * (2 - table.ndim))
        return table.repeat(n // table.shape[0], 0).repeat(k // table.shape[1], 1)

    if kind == "mxfp4":
        given["scales"] = rng.integers(120, 128, scale_shape, np.uint8)
        return given, values * 2 ** (spread(given["scales"]) - 127.0)
    given["scales"] = encode(rng.uniform(0.01, 0.1, scale_shape), dtype)
    if kind == "int4_zero_points":
        given["zero_points"] = rng.integers(0, 16, scale_shape, np.uint8)
        values = values + 8 - spread(given["zero_points"])
    return given, values * spread(decode(given["scales"]))


@on_main_devices
@pytest.mark.parametrize(
    "kind, rows, k, scale_shape, dtype",
    [
        ("int8", 3, 384, None, "float16"),
        ("int8", 3, 8320, (72,), "float16"),
        ("int8", 40, 384, (), "float32"),
        ("float8_e4m3fn", 40, 384, (3, 3), "float32"),
        ("int4", 3, 384, (72, 3), "float16"),
        ("int4", 3, 120, (72, 5), "float16"),
        ("int4", 1030, 64, (72, 2), "float16"),
        ("int4_zero_points", 40, 384, (72, 6), "float16"),
        ("mxfp4", 3, 8320, (72, 260), None),
    ],
)
def test_quantized_weights(ops, kind, rows, k, scale_shape, dtype):
    (given, weights), x, bias = quantized(kind, 72, k, scale_shape, dtype), randn(rows, k), randn(72)
    assert_close(ops.linear(x, bias=bias, **given), decode(x) @ weights.T + decode(bias), "float16")
    if k < 384:
        grad = randn(rows, 72)
        dx, *others = ops.linear_backward(x, grad=grad, **given)
        assert_close(dx, decode(grad) @ weights, "float16")
        assert others == [None] * 4


@on_main_devices
@pytest.mark.parametrize("rows", [3, 70, 1030])
def test_mxfp4_scales_may_be_beyond_float16(ops, rows):
    """One weight in each row counts, so each result is one product, rounded once."""
    w, scales = np.zeros((2, 32), np.uint8), np.uint8([[127 + 17, 0], [0, 127 - 26]])
    w[0, 0], w[1, 16] = 7, 3
    weights = np.zeros((2, 64))
    weights[0, 0], weights[1, 32] = 6 * 2.0**17, 1.5 * 2.0**-26
    x = rng.uniform(1, 2, (rows, 64))
    x = (x * np.where(np.arange(64) < 32, 2.0**-12, 2.0**14)).astype(np.float16)
    given = {"w": w, "scales": scales, "packing": "mxfp4"}
    np.testing.assert_array_equal(ops.linear(x, **given), (decode(x) @ weights.T).astype(np.float16))
    if rows == 3:
        grad = x[:, 31:33].copy()
        dx = ops.linear_backward(x, grad=grad, **given)[0]
        np.testing.assert_array_equal(dx, (decode(grad) @ weights).astype(np.float16))


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize("shape", [(), (1,), (1, 9), (5, 9), (3, 1, 1), (3, 1, 9)], ids=str)
def test_a_bias_broadcasts(ops, shape):
    x, w, bias, grad = randn(3, 5, 8), randn(9, 8), randn(*shape), randn(3, 5, 9)
    assert_close(ops.linear(x, w, bias), decode(x) @ decode(w).T + decode(bias), "float16")
    axes = tuple(i for i, extent in enumerate((1, 1, 1, *shape)[-3:]) if extent == 1)
    assert_close(ops.linear_backward(x, w, bias, grad=grad)[2], decode(grad).sum(axes).reshape(shape), "float16")


@on_main_devices
def test_linear_of_fp8(ops):
    x, w, scales = randn(5, 40, dtype="float8_e5m2"), randn(9, 40, dtype="float8_e4m3fn"), randn(9)
    assert_close(ops.linear(x, w, scales=scales), decode(x) @ decode(w).T * decode(scales), "float32")


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_mxfp4_is_exact(ops, dtype):
    nibbles, exponents = (
        np.tile(np.arange(16, dtype=np.uint8), (6, 2)),
        np.uint8([[0], [1], [100], [127], [252], [255]]),
    )
    got = ops.linear(
        encode(np.eye(32), dtype), nibbles[:, ::2] | nibbles[:, 1::2] << 4, scales=exponents, packing="mxfp4"
    )
    np.testing.assert_array_equal(
        decode(got).T, E2M1[nibbles] * np.where(exponents == 255, np.nan, 2 ** (exponents - 127.0))
    )


BYTES = np.zeros((4, 8), np.uint8)


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(
    "name, arguments, message",
    [
        ("matmul", {"a": randn(2, 3), "b": randn(4, 5)}, "a has 3 columns, but b has 4 rows"),
        ("matmul", {"a": randn(2, 2, 3), "b": randn(3, 3, 5)}, "do not broadcast"),
        ("matmul", {"a": randn(2, 3), "b": randn(3, 5, dtype="float32")}, "the same dtype"),
        ("matmul_backward", {"a": randn(2, 3), "b": randn(3, 5), "grad": randn(2, 4)}, "'grad' must have shape"),
        ("linear", {"x": randn(2, 3), "w": randn(4, 5)}, "x has 3 elements, but a row of w has 5"),
        ("linear", {"x": randn(2, 3), "w": randn(4, 3), "bias": randn(3)}, "'bias' must broadcast to"),
        ("linear", {"x": randn(2, 3), "w": randn(4, 3), "scales": randn(4)}, "go with int8"),
        ("linear", {"x": randn(2, 8), "w": BYTES, "scales": randn(4, 3)}, "3 scales do not divide 8"),
        ("linear", {"x": randn(2, 16), "w": BYTES, "packing": "nf4"}, "packing must be"),
        ("linear", {"x": randn(2, 16), "w": BYTES, "packing": "mxfp4", "scales": BYTES}, "every 32 weights"),
        (
            "linear_backward",
            {"x": randn(2, 3), "w": randn(4, 3), "activation": Expr("abs"), "grad": randn(2, 4)},
            "no gradient with an activation",
        ),
    ],
)
def test_errors(ops, name, arguments, message):
    with pytest.raises(TileError, match=message):
        ops[name](**arguments)
