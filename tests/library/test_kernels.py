"""The standard kernels against float64, on ragged sizes."""

import numpy as np
import pytest

from harness import TileError, decode, encode

PRECISION = {"float64": 1e-12, "float32": 1e-5, "float16": 2e-3, "bfloat16": 1.6e-2}


def randn(seed, dtype, *shape):
    return encode(np.random.default_rng(seed).standard_normal(shape), dtype)


def poisoned(dtype, *shape):
    return encode(np.full(shape, np.nan), dtype)


def assert_close(got, want, dtype):
    tolerance = PRECISION[dtype]
    np.testing.assert_allclose(decode(got), want, rtol=tolerance, atol=tolerance * np.abs(want).max(initial=0) / 8)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_add(device, dtype):
    module = device.load("kernels.add")
    for n in (0, 1, 4096, 100_003):
        x, y, out = randn(0, dtype, n), randn(1, dtype, n), poisoned(dtype, n)
        module.add(x, y, out)
        assert_close(out, decode(x) + decode(y), dtype)


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [
        ("float32", (1000, 777)),
        ("bfloat16", (200, 136)),
        ("float16", (1, 3)),
        ("bfloat16", (2500, 3)),
        ("float32", (4, 2500)),
        ("float64", (600, 11)),
        ("float16", (16, 600)),
    ],
)
def test_transpose(device, dtype, shape):
    x, out = randn(0, dtype, *shape), poisoned(dtype, *shape[::-1])
    device.load("kernels.transpose").transpose(x, out)
    np.testing.assert_array_equal(decode(out), decode(x).T)


ROWS = [
    ("float32", (100, 777)),
    ("bfloat16", (9, 5120)),
    ("float64", (37, 5)),
    ("float16", (3, 40_008)),
    ("float16", (3, 20_001)),
    ("bfloat16", (11, 1025)),
    ("float16", (3, 4099)),
    ("bfloat16", (3, 5001)),
]


@pytest.mark.parametrize(("dtype", "shape"), ROWS)
def test_softmax(device, dtype, shape):
    values = np.random.default_rng(0).standard_normal(shape) * 3
    values[0, : shape[1] // 2] = -np.inf
    x, out = encode(values, dtype), poisoned(dtype, *shape)
    device.load("kernels.softmax").softmax(x, out)
    powers = np.exp(decode(x) - decode(x).max(1, keepdims=True))
    assert_close(out, powers / powers.sum(1, keepdims=True), dtype)


@pytest.mark.parametrize(("dtype", "shape"), ROWS)
def test_rms_norm(device, dtype, shape):
    x, w, out = randn(0, dtype, *shape), randn(1, dtype, shape[1]), poisoned(dtype, *shape)
    device.load("kernels.rms_norm").rms_norm(x, w, out, 0.25)
    assert_close(out, decode(x) / np.sqrt((decode(x) ** 2).mean(1, keepdims=True) + 0.25) * decode(w), dtype)


@pytest.mark.parametrize(("dtype", "shape"), ROWS)
def test_layer_norm(device, dtype, shape):
    x = encode(np.random.default_rng(0).standard_normal(shape) + np.linspace(2, 4, shape[1]), dtype)
    w, b, out = randn(1, dtype, shape[1]), randn(2, dtype, shape[1]), poisoned(dtype, *shape)
    device.load("kernels.layer_norm").layer_norm(x, w, b, out, 0.25)
    centred = decode(x) - decode(x).mean(1, keepdims=True)
    assert_close(out, centred / np.sqrt(decode(x).var(1, keepdims=True) + 0.25) * decode(w) + decode(b), dtype)


def normalize(device, x, dtype, eps, **options):
    w, b, out = np.ones(x.shape[1], np.float32), np.zeros(x.shape[1], np.float32), poisoned(dtype, *x.shape)
    device.load("kernels.layer_norm").layer_norm(x, w, b, out, eps, **options)
    return out


@pytest.mark.parametrize(
    ("dtype", "largest", "length", "options"),
    [
        ("float32", 3e38, 1000, {}),
        ("float32", 3e38, 1000, {"N": 256}),
        ("float64", 1e308, 777, {}),
        ("bfloat16", 3e38, 1000, {}),
        ("bfloat16", 3e38, 40_008, {}),
        ("float16", 65504, 4095, {}),
        ("float16", 65504, 30_008, {}),
    ],
    ids=str,
)
def test_layer_norm_of_constant_rows(device, dtype, largest, length, options):
    x = encode(np.array([[0.1], [1000.1], [-12345.678], [18671.303], [largest]]).repeat(length, 1), dtype)
    assert (normalize(device, x, "float32", 1e-5, **options) == 0).all()


@pytest.mark.parametrize("options", [{}, {"N": 256}], ids=str)
def test_layer_norm_of_rows_far_from_zero(device, options):
    x = np.random.default_rng(0).standard_normal((5, 3000)) * [[0.01], [1], [0], [1], [1]] + [
        [1e4],
        [-3e6],
        [1e6],
        [0],
        [0],
    ]
    x[2, 1234] += 0.0625  # one last place
    x[3, 0] = x[4, -1] = 1e7
    x = x.astype(np.float32)
    centred = decode(x) - decode(x).mean(1, keepdims=True)
    expected = centred / np.sqrt(centred.var(1, keepdims=True) + 1e-12)
    np.testing.assert_allclose(normalize(device, x, "float32", 1e-12, **options), expected, rtol=1e-5, atol=2e-6)


@pytest.mark.parametrize(
    ("dtype", "m", "n", "k"),
    [
        ("bfloat16", 1000, 777, 333),
        ("float16", 200, 264, 328),
        ("float32", 100, 77, 33),
        ("float64", 70, 90, 50),
        ("bfloat16", 1, 8, 8),
        ("bfloat16", 200, 1, 600),
        ("float16", 9000, 24, 136),
        ("float32", 100, 10, 300),
        ("float64", 70, 32, 300),
    ],
)
def test_matmul(device, dtype, m, n, k):
    a, b, c = randn(0, dtype, m, k), randn(1, dtype, k, n), poisoned(dtype, m, n)
    device.load("kernels.matmul").matmul(a, b, c)
    assert_close(c, decode(a) @ decode(b), dtype)


@pytest.mark.parametrize("options", [{"TM": 192, "TN": 128}, {"TM": 128, "TN": 192, "CLUSTER": 2}], ids=str)
def test_matmul_with_192_rows_or_columns(device, options):
    a, b, c = randn(0, "float16", 300, 136), randn(1, "float16", 136, 520), poisoned("float16", 300, 520)
    device.load("kernels.matmul").matmul(a, b, c, **options)
    assert_close(c, decode(a) @ decode(b), "float16")


def test_matmul_of_batches(device):
    a, b, c = randn(0, "float16", 3, 70, 72), randn(1, "float16", 72, 136), poisoned("float16", 3, 70, 136)
    device.load("kernels.matmul").matmul(a, b, c)
    assert_close(c, decode(a) @ decode(b), "float16")


def attend(device, q, k, v, dtype, causal=False, **options):
    out = poisoned(dtype, *q.shape[:3], v.shape[3])
    device.load("kernels.attention").attention(q, k, v, out, causal, **options)
    return decode(out)


def assert_attends(device, q, k, v, dtype, causal, **options):
    out = attend(device, q, k, v, dtype, causal, **options)
    seen = q.shape[2] if causal else k.shape[2]
    keys, values = (decode(x)[:, :, :seen].repeat(q.shape[1] // k.shape[1], 1) for x in (k, v))
    scores = decode(q) @ keys.swapaxes(2, 3) / np.sqrt(q.shape[3])
    if causal:
        scores = np.where(np.tri(*scores.shape[2:], dtype=bool), scores, -np.inf)
    weights = np.exp(scores - scores.max(3, keepdims=True))
    np.testing.assert_allclose(
        out, weights / weights.sum(3, keepdims=True) @ values, atol=2 * PRECISION[dtype], equal_nan=False
    )


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("dtype", "queries", "keys", "dim", "value_dim"),
    [
        ("bfloat16", 300, 400, 128, 128),
        ("float16", 33, 130, 40, 40),
        ("float32", 70, 70, 20, 20),
        ("bfloat16", 130, 150, 192, 128),
        ("float16", 70, 130, 16, 72),
    ],
)
def test_attention(device, dtype, queries, keys, dim, value_dim, causal):
    q, k = randn(0, dtype, 1, 4, queries, dim), randn(1, dtype, 1, 2, keys, dim)
    assert_attends(device, q, k, randn(2, dtype, 1, 2, keys, value_dim), dtype, causal)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("dtype", "group", "queries", "options"),
    [
        ("bfloat16", 4, 1, {}),
        ("float32", 7, 2, {}),
        ("float16", 11, 5, {}),
        ("float16", 3, 40, {"TM": 64, "G": 4}),
    ],
    ids=str,
)
def test_attention_with_several_heads_in_a_block(device, dtype, group, queries, options, causal):
    q, k, v = randn(0, dtype, 2, 3 * group, queries, 40), randn(1, dtype, 2, 3, 150, 40), randn(2, dtype, 2, 3, 150, 40)
    assert_attends(device, q, k, v, dtype, causal, **options)


@pytest.mark.parametrize("dim", [2, 64])
@pytest.mark.parametrize(("dtype", "largest"), [("float16", 15), ("bfloat16", 60), ("float32", 60), ("float64", 500)])
def test_attention_to_equal_scores_of_any_size(device, dtype, largest, dim):
    """Each head has its own size. The peak comes in the second tile, or for negative queries in the first."""
    sizes = 2.0 ** np.r_[np.linspace(4, 15, 12), np.linspace(15, largest, 4)][:, None, None] * 1.37
    q = encode(sizes * np.ones((1, 1, 2, dim)) * [[1], [-1]], dtype)
    k = encode(sizes * np.ones((1, 1, 150, dim)) * np.where(np.arange(150) < 140, 0.5, 1)[:, None], dtype)
    v = randn(0, dtype, *k.shape)
    means = np.stack([decode(v)[:, :, 140:].mean(2), decode(v)[:, :, :140].mean(2)], 2)
    np.testing.assert_allclose(attend(device, q, k, v, dtype), means, atol=PRECISION[dtype])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_attention_to_large_scores_that_differ_little(device, dtype):
    """The scores are exact in float32: up to 2^31, plus a few of its last places."""
    rng = np.random.default_rng(0)
    q, k = np.zeros((1, 12, 2, 64)), np.zeros((1, 12, 150, 64))
    for head, bits in enumerate(range(20, 32)):
        q[0, head, :, :2] = [[2**15, 1], [-(2**15), 1]]
        k[0, head, :, 0] = 1.25 * 2.0 ** (bits - 16)
        k[0, head, :, 1] = rng.integers(0, 20, 150) * 2.0 ** max(bits - 24, 0)
    assert_attends(device, encode(q, dtype), encode(k, dtype), randn(0, dtype, *k.shape), dtype, False)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_attention_where_scores_are_minus_infinity(device, dtype):
    q, k, v = np.abs(randn(0, dtype, 1, 1, 200, 64)), randn(1, dtype, 1, 1, 200, 64), randn(2, dtype, 1, 1, 200, 64)
    k[:, :, :130, 0] = -np.inf
    assert_attends(device, q, k, v, dtype, False)
    out = attend(device, q, k, v, dtype, True)
    assert (out[:, :, :130] == 0).all() and np.isfinite(out).all()
    assert (attend(device, q, k[:, :, :0], v[:, :, :0], dtype) == 0).all()


@pytest.mark.parametrize(
    ("dtype", "queries", "options"),
    [
        ("float16", 1, {}),
        ("float16", 8, {}),
        ("float16", 201, {}),
        ("float16", 201, {"TM": 64, "TN": 128, "CLUSTER": 2}),
        ("float16", 70, {"TM": 16, "TN": 32}),
        ("float32", 70, {}),
    ],
    ids=str,
)
def test_causal_attention_ignores_rows_that_no_query_sees(device, dtype, queries, options):
    q, k, v = randn(0, dtype, 1, 2, queries, 64), randn(1, dtype, 1, 1, 300, 64), randn(2, dtype, 1, 1, 300, 64)
    k[:, :, queries:] = v[:, :, queries:] = np.resize([np.nan, np.inf, -np.inf], 64)
    assert_attends(device, q, k, v, dtype, True, **options)


@pytest.mark.parametrize(
    ("name", "shapes", "message"),
    [
        ("add", [(4,), (3,), (4,)], "same shape"),
        ("transpose", [(2, 3), (2, 3)], "reversed"),
        ("softmax", [(2, 3), (2, 4)], "same shape"),
        ("layer_norm", [(2, 3), (3,), (2,), (2, 3)], "as long as a row"),
        ("matmul", [(2, 3), (4, 2), (2, 2)], "as many columns as b has rows"),
        ("matmul", [(2, 2, 3), (3, 2), (3, 2, 2)], "as long as that of c"),
        ("attention", [(1, 3, 2, 4), (1, 2, 2, 4), (1, 2, 2, 4), (1, 3, 2, 4)], "multiple of the key heads"),
        ("attention", [(1, 3, 2, 4), (1, 0, 2, 4), (1, 0, 2, 4), (1, 3, 2, 4)], "multiple of the key heads"),
        ("add", [(2, 2)] * 3, "must be vectors"),
        ("add", [()] * 3, "must be vectors"),
        ("softmax", [(5,)] * 2, "must be a matrix"),
        ("transpose", [(5,)] * 2, "must be a matrix"),
        ("matmul", [(5,)] * 3, "must be matrices"),
        ("attention", [(2, 2, 16)] * 4, r"must be \(batch, head"),
    ],
)
@pytest.mark.devices("cpu")
def test_shapes_that_disagree_are_refused(device, name, shapes, message):
    with pytest.raises(TileError, match=message):
        device.load(f"kernels.{name}")[name](*(np.zeros(shape, np.float32) for shape in shapes))


@pytest.mark.devices("cpu")
def test_complex_matrices_are_refused(device):
    with pytest.raises(TileError, match="matmul takes real matrices"):
        device.load("kernels.matmul").matmul(*(np.zeros((2, 2), np.complex64) for _ in range(3)))


@pytest.mark.devices("cpu")
def test_tiles_too_short_for_a_row_are_refused(device):
    x, out = np.zeros((1, 1, 2, 32), np.float32), np.zeros((1, 1, 2, 32), np.float32)
    with pytest.raises(TileError, match="at least as long as a row"):
        device.load("kernels.softmax").softmax(x[0, 0], out[0, 0], N=16, WHOLE=True)
    with pytest.raises(TileError, match="at least the dim"):
        device.load("kernels.attention").attention(x, x, x, out, D=16)


@pytest.mark.parametrize("heads", [0, 32])
def test_more_heads_than_rows_are_refused(device, heads):
    x, out = np.zeros((1, 1, 2, 16), np.float32), np.zeros((1, 1, 2, 16), np.float32)
    with pytest.raises(TileError, match="G must be from 1 to TM"):
        device.load("kernels.attention").attention(x, x, x, out, TM=16, G=heads)


@pytest.mark.parametrize(
    ("name", "arrays", "spelling", "options"),
    [
        ("add", "x y out", "float32[:]", []),
        ("transpose", "x out", "float16[:,:]", []),
        ("softmax", "x out", "float16[:,:]:any", []),
        ("matmul", "a b c", "float32[:,:]", ["tf32=True"]),
        ("attention", "q k v out", "float16[:,:,:,:]", ["D=64"]),
    ],
)
def test_defaults_take_few_enough_values_for_a_bundle(tilec, tmp_path, name, arrays, spelling, options):
    arguments = [f"{array}={spelling}" for array in arrays.split()]
    bundle = tmp_path / "kernel.tileb"
    result = tilec(f"kernels.{name}", *arguments, *options, "--target=sm_80", "--emit=bundle", "-o", bundle)
    assert result.status == 0, result.stderr
    assert bundle.stat().st_size
