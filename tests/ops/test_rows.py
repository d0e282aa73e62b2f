"""Softmax, the norms and cross-entropy of the module ops, with their gradients, against float64."""

import numpy as np
import pytest

from harness import TileError, decode, encode

PRECISION = {"float64": 1e-12, "float32": 2e-5, "float16": 2e-3, "bfloat16": 1.6e-2}
PRECISION |= {"float8_e4m3fn": 0.07, "float8_e5m2": 0.13}

pytestmark = [pytest.mark.devices("cpu", "emu:sm_90a", "cuda"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]


def randn(seed, dtype, *shape):
    return encode(np.random.default_rng(seed).standard_normal(shape), dtype)


def assert_close(got, want, dtype):
    assert got.shape == want.shape
    assert got.dtype == encode([], dtype).dtype
    tolerance, largest = PRECISION[dtype], np.abs(want[np.isfinite(want)]).max(initial=0)
    np.testing.assert_allclose(decode(got), want, rtol=tolerance, atol=max(tolerance * largest / 4, 1e-7 * tolerance))


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
    return powers / powers.sum(-1, keepdims=True)


def norm(x, w, grad, eps, centred):
    """The result before any bias, and the gradients of x and w."""

    def mean(a):
        return a.sum(-1, keepdims=True) / a.shape[-1]

    x = x - centred * mean(x)
    scale = 1 / np.sqrt(mean(x * x) + eps)
    y, slopes = x * scale, grad * w
    dx = (slopes - centred * mean(slopes) - y * mean(slopes * y)) * scale
    return y * w, dx, (grad * y).sum(tuple(range(x.ndim - 1)))


LAYOUTS = {
    "plain": lambda x: x,
    "reversed": lambda x: x[..., ::-1],
    "columns first": np.asfortranarray,
    "broadcast": lambda x: np.broadcast_to(x[:1], x.shape),
}
CASES = [
    ("float32", (3, 7, 100), "plain"),
    ("float32", (0, 100), "plain"),
    ("float32", (3, 0), "plain"),
    ("float64", (5,), "reversed"),
    ("bfloat16", (19, 5000), "broadcast"),
    ("float16", (2, 5, 33), "columns first"),
    ("float32", (1, 70_001), "plain"),
    ("float8_e4m3fn", (3, 11), "plain"),
    ("float8_e5m2", (3, 11), "plain"),
]


@pytest.mark.parametrize(("dtype", "shape", "layout"), CASES, ids=str)
def test_softmax(device, dtype, shape, layout):
    ops = device.load("ops")
    x, grad = (LAYOUTS[layout](randn(seed, dtype, *shape)) for seed in (0, 1))
    y = ops.softmax(x)
    assert_close(y, softmax(decode(x)), dtype)
    y64, grad64 = decode(y), decode(grad)
    assert_close(ops.softmax_backward(y, grad), y64 * (grad64 - (y64 * grad64).sum(-1, keepdims=True)), dtype)


@pytest.mark.parametrize(("dtype", "shape", "layout"), CASES, ids=str)
@pytest.mark.parametrize("centred", [False, True], ids=["rms", "layer"])
def test_norms(device, centred, dtype, shape, layout):
    ops = device.load("ops")
    x, grad = (LAYOUTS[layout](randn(seed, dtype, *shape)) for seed in (0, 1))
    w, b = randn(2, dtype, shape[-1]), randn(3, "float32", shape[-1])
    y, dx, dw = norm(decode(x), decode(w), decode(grad), 0.01, centred)
    if centred:
        assert_close(ops.layer_norm(x, w, b, 0.01), y + b, dtype)
        *grads, db = ops.layer_norm_backward(x, w, b, grad, 0.01)
        assert_close(db, decode(grad).sum(tuple(range(x.ndim - 1))), "float32")
    else:
        assert_close(ops.rms_norm(x, w, 0.01), y, dtype)
        grads = ops.rms_norm_backward(x, w, grad, 0.01)
    assert_close(grads[0], dx, dtype)
    assert_close(grads[1], dw, dtype)


@pytest.mark.parametrize("shape", [(3, 100), (2, 17_000)], ids=str)
def test_gradient_of_a_layer_norm_with_a_large_mean_and_no_eps(device, shape):
    x, grad, w = randn(0, "float32", *shape) + 1e5, randn(1, "float32", *shape), randn(2, "float32", shape[1])
    _, dx, dw = norm(decode(x), w, decode(grad), 0, True)
    got = device.load("ops").layer_norm_backward(x, w, w, grad, 0.0)
    assert_close(got[0], dx, "float32")
    assert_close(got[1], dw, "float32")


def losses(x, labels):
    shifted = x - x.max(-1, keepdims=True)
    chosen = np.take_along_axis(shifted, np.maximum(labels, 0)[..., None], -1)[..., 0]
    return np.where(labels < 0, 0, np.log(np.exp(shifted).sum(-1)) - chosen)


@pytest.mark.parametrize(("dtype", "shape", "layout"), [case for case in CASES if case[1][-1]], ids=str)
def test_cross_entropy(device, dtype, shape, layout):
    ops, x = device.load("ops"), LAYOUTS[layout](randn(0, dtype, *shape))
    labels = np.random.default_rng(1).integers(0, shape[-1], shape[:-1], np.int32 if dtype == "float16" else np.int64)
    labels.reshape(-1)[1::3] = -100
    assert_close(ops.cross_entropy(x, labels), losses(decode(x), labels), "float32")

    grad, rows = randn(2, "float32", *shape[:-1]), decode(x).reshape(-1, shape[-1])
    statistics = np.stack([rows.max(1), np.exp(rows - rows.max(1, keepdims=True)).sum(1)])
    dx, none = ops.cross_entropy_backward(x, labels, statistics.astype("f8" if dtype == "float64" else "f4"), grad)
    chosen = np.arange(shape[-1]) == labels[..., None]
    assert_close(dx, (softmax(decode(x)) - chosen) * (grad * (labels >= 0))[..., None], dtype)
    assert none is None


@pytest.mark.parametrize("columns", [100, 70_001])
def test_infinities_and_nan(device, columns):
    ops, x = device.load("ops"), randn(0, "float32", 6, columns)
    x[0, : columns // 2], x[1], x[2, -3], x[3, -2] = -np.inf, -np.inf, np.inf, np.nan
    x[4] *= 1e30
    x[5] += 1e6
    labels = np.full(6, columns - 1)
    for part in [slice(None)] if columns == 100 else [slice(i, i + 1) for i in range(6)]:  # one row is split
        for row, want in zip(ops.softmax(x[part]), softmax(decode(x[part])), strict=True):
            assert_close(row, want, "float32")
        np.testing.assert_allclose(ops.cross_entropy(x[part], labels[part]), losses(decode(x), labels)[part], 1e-5)
    assert not ops.cross_entropy(x, -labels).any()


@pytest.mark.parametrize("columns", [3, 70_001])
def test_padding_is_below_the_least_fp8(device, columns):
    ops, x = device.load("ops"), encode(np.full((1, columns), -448), "float8_e4m3fn")
    np.testing.assert_array_equal(ops.softmax(x), encode(np.full((1, columns), 1 / columns), "float8_e4m3fn"))
    np.testing.assert_allclose(ops.cross_entropy(x, np.int32([1])), np.log(columns), 1e-5)


def test_ignored_rows_need_no_class(device):
    assert device.load("ops").cross_entropy(np.zeros((2, 0), np.float32), np.int32([-1, -1])).tolist() == [0, 0]


X, W, LABELS = np.zeros((3, 100), np.float32), np.zeros(100, np.float32), np.zeros(3, np.int64)


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("softmax", [LABELS], "'x' must be float16, .* got int64"),
        ("softmax_backward", [X, X[:2]], r"'grad' must have shape \(3, 100\), got \(2, 100\)"),
        ("rms_norm", [X, W[:5]], r"'w' must have shape \(100,\), got \(5,\)"),
        ("layer_norm", [X, W, X], "'b' must have rank 1, got 2"),
        ("cross_entropy", [X, W[:3]], "'labels' must hold integers, got float32"),
        ("cross_entropy", [X, LABELS[:2]], r"'labels' must have shape \(3,\), got \(2,\)"),
        ("cross_entropy", [X, LABELS + 100], "a label must be less than the number of classes"),
    ],
)
def test_errors(device, name, arguments, message):
    with pytest.raises(TileError, match=message):
        device.load("ops")[name](*arguments)
