"""Each kernel in examples/ against a float64 reference, at sizes that no tile divides."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import correlate
from scipy.special import expit, logsumexp, softmax

from harness import decode, encode
from harness.tools import run_program

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def normal(rng):
    return lambda *shape, dtype=np.float16: rng.standard_normal(shape).astype(dtype)


@pytest.fixture
def example(device):
    return lambda name: device.load(EXAMPLES / f"{name}.tile")


def wide(array):
    return array.astype(np.float64)


def unset(*shape, dtype=np.float32):
    return np.full(shape, np.nan, dtype)


def assert_close(actual, expected, tolerance):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


def attend(q, k, v, causal=False):
    scores = wide(q) @ wide(k).swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    if causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
    return softmax(scores, axis=-1) @ wide(v)


@pytest.mark.parametrize(
    "path", [path for path in sorted(EXAMPLES.glob("*.tile")) if "\nkernel " in path.read_text()], ids=lambda p: p.name
)
def test_the_command_in_the_docstring_runs(tree, path):
    command = re.search(r"^    tilerun (.*\\\n)*.*", path.read_text(), re.MULTILINE)[0]
    env = {"PATH": f"{tree.bin}:{os.environ['PATH']}", "TILE_DEVICE": "cpu"}
    result = run_program("sh", "-c", command, cwd=EXAMPLES, env=env)
    assert result.status == 0, result.err
    assert re.match(r"\w+ = \[", result.out) and "nan" not in result.out


def test_the_kernel_in_the_readme(device, normal):
    source = re.search(r"^```\n(.*?)^```", (EXAMPLES.parent / "README.md").read_text(), re.MULTILINE | re.DOTALL)[1]
    a, b, c = normal(150, 136), normal(136, 264), unset(150, 264)
    device.load(source).matmul(a, b, c)
    assert_close(c, wide(a) @ wide(b), 1e-4)
    assert_close(device.load(source).product(a, b), wide(a) @ wide(b), 2e-3)


@pytest.mark.parametrize(
    ("dtype", "tiles", "tolerance"), [(np.float16, {}, 1e-3), (np.float32, {"tm": 16, "tn": 64, "tk": 32}, 5e-2)]
)
def test_matmul(example, normal, dtype, tiles, tolerance):
    a, b, c = normal(150, 136, dtype=dtype), normal(136, 264, dtype=dtype), unset(150, 264, dtype=dtype)
    example("matmul").matmul(a, b, c, **tiles)
    assert_close(c, wide(a) @ wide(b), tolerance)


@pytest.mark.parametrize("causal", [False, True])
def test_attention(example, normal, causal):
    q, k, v = normal(1, 4, 150, 64), normal(1, 2, 150, 64), normal(1, 2, 150, 64)
    out = unset(*q.shape, dtype=np.float16)
    example("attention").attention(q, k, v, out, causal)
    assert_close(out, attend(q, k.repeat(2, axis=1), v.repeat(2, axis=1), causal), 3e-3)


def hard_case(kind, normal):
    """q, k, v and the result, for one head with 4 queries."""
    q, k, v = np.abs(normal(4, 32)), normal(160, 32), normal(160, 32)
    if kind == "large":
        q[:], k[:] = 20_000, 10_000
        k[100:] = 20_000
        return q, k, v, np.tile(wide(v[100:]).mean(0), (4, 1))
    if kind == "late":
        k[:130, 0] = -np.inf
        return q, k, v, attend(q, k[130:], v[130:])
    k[:, 0] = -np.inf
    length = 0 if kind == "empty" else 160
    return q, k[:length], v[:length], np.zeros((4, 32))


HARD_CASES = pytest.mark.parametrize("kind", ["large", "late", "never", "empty"])


@HARD_CASES
def test_attention_on_hard_scores(example, normal, kind):
    q, k, v, expected = hard_case(kind, normal)
    out = unset(4, 32)
    example("attention").attention(*(x[None, None] for x in (q, k, v, out)))
    assert_close(out, expected, 2e-3)


@HARD_CASES
def test_the_attention_in_the_tutorial_on_hard_scores(device, normal, kind):
    tutorial = (EXAMPLES.parent / "docs/tutorial.md").read_text()
    q, k, v, expected = hard_case(kind, normal)
    out = unset(4, 32)
    device.load(re.search(r"^# attention.tile\n(.*?)^```", tutorial, re.MULTILINE | re.DOTALL)[1]).attention(
        q, k, v, out
    )
    assert_close(out, expected, 2e-3)


@HARD_CASES
def test_split_kv_decode_on_hard_scores(example, normal, kind):
    q, k, v, expected = hard_case(kind, normal)
    parts, log_totals, out = unset(1, 1, 3, 4, 32), unset(1, 1, 3, 4, dtype=np.float64), unset(4, 32)
    module = example("split_kv_decode")
    module.decode(q[None, None], k[None, :, None], v[None, :, None], parts, log_totals)
    module.merge(parts, log_totals, out[None, None])
    assert_close(out, expected, 2e-3)


@HARD_CASES
def test_paged_attention_on_hard_scores(example, normal, kind):
    q, k, v, expected = hard_case(kind, normal)
    k_pages, v_pages = (
        np.concatenate([x, unset(192 - len(x), 32, dtype=x.dtype)]).reshape(3, 1, 64, 32) for x in (k, v)
    )
    table, lengths, out = np.arange(3, dtype=np.int32)[None], np.array([len(k)], np.int32), unset(4, 32)
    example("paged_attention").paged_attention(q[None, None], k_pages, v_pages, table, lengths, out[None, None])
    assert_close(out, expected, 2e-3)


@pytest.mark.parametrize("tiles", [{}, {"TILE_M": 16, "TILE_N": 64}], ids=str)
def test_causal_attention_ignores_rows_that_no_query_sees(example, normal, tiles):
    q, k, v, out = normal(1, 1, 150, 32), normal(1, 1, 300, 32), normal(1, 1, 300, 32), unset(1, 1, 150, 32)
    k[:, :, 150:] = v[:, :, 150:] = np.nan
    example("attention").attention(q, k, v, out, True, **tiles)
    assert_close(out, attend(q, k[:, :, :150], v[:, :, :150], True), 3e-3)


def test_split_kv_decode(example, normal):
    q, k, v = normal(2, 2, 6, 32), normal(2, 200, 2, 32), normal(2, 200, 2, 32)
    parts, log_totals, out = unset(2, 2, 3, 6, 32), unset(2, 2, 3, 6), unset(*q.shape)
    module = example("split_kv_decode")
    module.decode(q, k, v, parts, log_totals)  # the third split has no work
    module.merge(parts, log_totals, out)
    assert_close(out, attend(q, k.swapaxes(1, 2), v.swapaxes(1, 2)), 2e-3)


def test_paged_attention(example, normal, rng):
    q, k_pages, v_pages = normal(3, 2, 4, 32), normal(9, 2, 16, 32), normal(9, 2, 16, 32)
    table, lengths = rng.permutation(9).astype(np.int32).reshape(3, 3), np.array([37, 1, 32], np.int32)
    k_pages[table[0, 2], :, 5:] = v_pages[table[0, 2], :, 5:] = np.nan
    out = unset(*q.shape)
    example("paged_attention").paged_attention(q, k_pages, v_pages, table, lengths, out)
    for b, length in enumerate(lengths):
        k, v = (np.concatenate(pages[table[b]], axis=1)[:, :length] for pages in (k_pages, v_pages))
        assert_close(out[b], attend(q[b], k, v), 2e-3)


def test_persistent_matmul(example, normal):
    a, b, c = encode(normal(200, 136), "bfloat16"), encode(normal(136, 152), "bfloat16"), unset(200, 152)
    example("persistent_matmul").persistent_matmul(a, b, c, tm=64, tn=64, grid=5)
    assert_close(c, decode(a) @ decode(b), 1e-4)


def test_split_k_matmul(example, normal):
    a, w, c = normal(40, 456), normal(70, 456), np.ones((40, 70), np.float32)
    example("split_k_matmul").split_k_matmul(a, w, c, SPLITS=3)
    assert_close(c, 1 + wide(a) @ wide(w).T, 2e-4)


def test_mixture_of_experts(example, normal, rng):
    x, weights, gates = normal(100, 72), normal(3, 136, 72), normal(200, dtype=np.float32)
    choice = rng.integers(0, 3, 200)
    runs = [np.flatnonzero(choice == expert) for expert in range(3)]
    runs = [np.pad(run, (0, -len(run) % 64), constant_values=-1) for run in runs]
    experts = np.repeat(np.arange(3, dtype=np.int32), [len(run) // 64 for run in runs])
    out = unset(200, 136)
    example("mixture_of_experts").routed_matmul(
        x, weights, gates, np.concatenate(runs).astype(np.int32), experts, out, 2
    )
    assert_close(out, np.einsum("s,sk,snk->sn", gates, wide(x).repeat(2, axis=0), wide(weights)[choice]), 1e-4)


def test_rope(example, normal):
    x, angles = normal(21, 3, 64), normal(21, 1, 32, dtype=np.float32)
    rotated = (wide(x[..., :32]) + 1j * wide(x[..., 32:])) * np.exp(1j * wide(angles))
    example("rope").rope(x, np.cos(angles), np.sin(angles))
    assert_close(x, np.concatenate([rotated.real, rotated.imag], axis=-1), 1e-3)


@pytest.mark.parametrize("classes", [1000, 50257])
def test_cross_entropy(example, normal, classes):
    logits, labels, losses = normal(3, classes, dtype=np.float32), np.array([classes - 1, -100, 7]), unset(3)
    counted = labels >= 0
    one_hot = np.arange(classes) == labels[:, None]
    gradient = (softmax(wide(logits), axis=1) - one_hot) * counted[:, None]
    expected = (logsumexp(wide(logits), axis=1) - logits[range(3), labels]) * counted
    example("cross_entropy").cross_entropy(logits, labels, losses)
    assert_close(losses, expected, 1e-5)
    np.testing.assert_allclose(logits, gradient, rtol=1e-4)


def test_cross_entropy_of_masked_and_large_logits(example):
    logits, losses = np.full((4, 200), -np.inf, np.float32), unset(4)
    logits[:, 150:152] = [[2], [3e9], [-3e38], [-np.inf]]
    example("cross_entropy").cross_entropy(logits, np.full(4, 150), losses, TILE=64)
    gradient = np.zeros((3, 200))
    gradient[:, 150:152] = -0.5, 0.5
    assert_close(losses[:3], np.log(2), 1e-6)
    assert_close(logits[:3], gradient, 1e-6)
    assert np.isnan(losses[3])  # as in PyTorch: no class is possible


@pytest.mark.parametrize("centre", [np.float16(0), np.float32(1e6)])
def test_layer_norm_backward(example, normal, centre):
    dy, x, w = normal(23, 200), normal(23, 200).astype(centre.dtype) + centre, normal(200)
    mean, rstd = wide(x).mean(axis=1), 1 / wide(x).std(axis=1)
    dx, dw, db, locks = unset(23, 200), unset(200), unset(200), np.zeros(3, np.int32)
    dw_parts, db_parts = np.zeros((3, 200), np.float32), np.zeros((3, 200), np.float32)
    module = example("layer_norm_backward")
    module.backward(dy, x, w, mean.astype(np.float32), rstd.astype(np.float32), dx, dw_parts, db_parts, locks)
    module.add_parts(dw_parts, dw)
    module.add_parts(db_parts, db)

    x_hat = (x - mean[:, None]) * rstd[:, None]
    jacobian = (np.eye(200) - (1 + x_hat[:, :, None] * x_hat[:, None, :]) / 200) * rstd[:, None, None]
    assert_close(dx, np.einsum("rj,rji->ri", wide(dy) * w, jacobian), 1e-4)
    assert_close(dw, (dy * x_hat).sum(axis=0), 1e-4)
    assert_close(db, wide(dy).sum(axis=0), 1e-4)
    assert not locks.any()


def test_int8_matmul(example, normal, rng):
    a, w = rng.integers(-128, 128, (70, 272), np.int8), rng.integers(-128, 128, (140, 272), np.int8)
    a_scale, w_scale, c = normal(70, dtype=np.float32), normal(140, dtype=np.float32), unset(70, 140)
    example("quantized_matmul").int8_matmul(a, w, a_scale, w_scale, c)
    assert_close(c, wide(a) @ wide(w).T * np.outer(a_scale, w_scale), 1e-6)


def test_fp8_matmul(example, normal):
    a, w = encode(normal(70, 272), "float8_e4m3fn"), encode(normal(140, 272), "float8_e4m3fn")
    a_scale, w_scale, c = normal(70, 3, dtype=np.float32), normal(2, 3, dtype=np.float32), unset(70, 140)
    example("quantized_matmul").fp8_matmul(a, w, a_scale, w_scale, c)
    a_real = decode(a) * a_scale.repeat(128, axis=1)[:, :272]
    w_real = decode(w) * np.kron(w_scale, np.ones((128, 128)))[:140, :272]
    assert_close(c, a_real @ w_real.T, 5e-2)  # tensor cores add fp8 products with fewer bits than float32


@pytest.mark.parametrize("name", ["histogram", "block_histogram"])
def test_histogram(example, rng, name):
    x, counts = (rng.integers(-200, 200, 5000) / 64 + 1 / 128).astype(np.float32), np.zeros(16, np.int32)
    example(name)[name](x, counts, -2.0, 2.0, grid=2)
    np.testing.assert_array_equal(counts, np.histogram(x, 16, (-2, 2))[0])


def test_counting_sort(example, rng):
    keys, order = rng.integers(0, 256, (3, 2500), dtype=np.uint8), np.zeros((3, 2500), np.int32)
    example("counting_sort").counting_sort(keys, order)
    np.testing.assert_array_equal(np.take_along_axis(keys, order, 1), np.sort(keys))
    np.testing.assert_array_equal(np.sort(order), np.indices(keys.shape)[1])


def test_stream_compaction(example, normal):
    x, out, count = normal(2500, dtype=np.float32), unset(2500), np.zeros(1, np.int32)
    example("stream_compaction").compact(x, out, count, -0.5)
    np.testing.assert_array_equal(np.sort(out[: count[0]]), np.sort(x[x > -0.5]))
    assert np.isnan(out[count[0] :]).all()


def test_ragged_matmul(example, normal, rng):
    a, weights, offsets = normal(120, 88), [normal(88, 72) for _ in range(3)], np.array([0, 77, 77, 110], np.int32)
    present, c = rng.integers(0, 2, (3, 3, 2), np.int32), np.full((120, 72), 9, np.float32)
    expected = wide(c)
    for group, w in enumerate(weights):
        rows = slice(*offsets[group : group + 2])
        expected[rows] = wide(a[rows]) @ (w * np.kron(present[group], np.ones((32, 64)))[:88, :72])
    example("ragged_matmul").ragged_matmul(a, weights, present, offsets, c)
    assert_close(c, expected, 1e-4)


def test_gated_projection(example, normal):
    x, w, bias, out = normal(70, 2, 32), normal(2, 64, 32), normal(2, 1, 32), unset(70, 2, 32)
    example("gated_projection").gated_projection(x, w, bias, out)
    both = np.einsum("thk,hnk->thn", wide(x), wide(w))
    gate = both[..., :32] + bias[:, 0]
    assert_close(out, gate * expit(gate) * both[..., 32:], 2e-4)


def test_conv3d(example, normal):
    x, w, out = normal(2, 3, 4, 5, 20), normal(27, 20, 6), unset(2, 3, 4, 5, 6)
    example("conv3d").conv3d(x, w, out)
    for channel in range(6):
        taps = wide(w[..., channel]).reshape(1, 3, 3, 3, 20)
        expected = sum(correlate(wide(x[..., i]), taps[..., i], mode="constant") for i in range(20))
        assert_close(out[..., channel], expected, 2e-4)
