"""Outputs that share memory with inputs give the right result, or are refused."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from scipy.special import softmax

from harness import TileError

EXAMPLES = Path(__file__).parents[2] / "examples"
cpu_only = pytest.mark.devices("cpu")


def randn(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def refused(out, other):
    return pytest.raises(TileError, match=f"'{out}' is written, but overlaps '{other}'")


def answers(device, paired):
    """A function that gives the host's answer, by way of the grid."""
    module = device.load(
        f"@grid(int(overlaps(x, y, paired={paired})))\nkernel ask(x, y, answer):\n    store(answer, 0, 1)"
    )

    def ask(x, y):
        answer = np.zeros(1, np.int32)
        module.ask(x, y, answer)
        return bool(answer[0])

    return ask


def owners(x):
    """Each byte's address, and the indices of the elements that it is part of."""
    found = {}
    for index in np.ndindex(x.shape):
        for byte in range(x.itemsize):
            found.setdefault(x.ctypes.data + np.dot(index, x.strides) + byte, []).append(index)
    return found


@cpu_only
@pytest.mark.parametrize(("paired", "axes"), [(0, ()), (1, (0,)), (2, (0, 1)), ((2, 0), (2, 0))], ids=str)
def test_overlaps_agrees_with_a_count_of_bytes(device, paired, axes):
    ask, rng, memory = answers(device, paired), np.random.default_rng(0), np.zeros(1024, np.int32)
    seen = []
    for _ in range(300):
        x_strides, y_strides = rng.integers(-20, 21, (2, 3)) * 4
        y_strides[list(axes)] = x_strides[: len(axes)]
        x = as_strided(memory[512:], rng.integers(1, 4, 3), x_strides)
        y = as_strided(memory.view(np.int16)[1024 + rng.integers(-9, 10) :], rng.integers(1, 4, 3), y_strides)
        in_x, in_y = owners(x), owners(y)
        pairs = (pair for byte in in_x for pair in itertools.product(in_x[byte], in_y.get(byte, ())))
        seen.append(any(not axes or i[: len(axes)] != tuple(j[axis] for axis in axes) for i, j in pairs))
        assert ask(x, y) == seen[-1], (x.shape, x.strides, y.shape, y.strides, y.ctypes.data - x.ctypes.data)
    assert 30 < sum(seen) < 270


@cpu_only
def test_overlaps_is_exact_on_large_views(device):
    ask, line = answers(device, 0), np.zeros(1 << 25, np.uint8)
    matrix = line[: 5001 * 6001].reshape(5001, 6001)
    for x, y in [
        (line[::6], line[1::4]),
        (line[::6], line[2::4]),
        (line[::2], line[::-2]),
        (line[:0], line),
        (matrix[::2, :3000], matrix[::3, 3000:]),
        (matrix[:, ::2], matrix[::-1, 1::2].T),
        (matrix[:, :3001], matrix[:, 3000:]),
        (matrix[1:, 0], matrix[0]),
        (matrix.diagonal(), matrix[:, 5001:]),
    ]:
        assert ask(x, y) == np.shares_memory(x, y), (x.strides, y.strides)


@cpu_only
def test_a_repeated_launch_is_checked_again(device):
    """The launches differ only in an address, and their spans meet in all of them."""
    add, x = device.load("kernels.add").add, np.ones(64, np.float32)
    for _ in range(4):
        add(x[0:32:2], x[0:32:2], x[1:33:2])
    assert (x[1:33:2] == 2).all()
    with refused("out", "x"):
        add(x[0:32:2], x[0:32:2], x[2:34:2])


def test_a_bundle_checks_too(tilec, tilerun, tmp_path):
    bundle = tmp_path / "add.tileb"
    arrays = [f"{name}=float32[:]:any" for name in ("x", "y", "out")]
    assert tilec("kernels.add", *arrays, "N=4", "--target=cpu", "--emit=bundle", "-o", bundle).status == 0

    def run(x, out):
        return tilerun(bundle, "--device=cpu", "y=float32[4]:arange", f"x={x}", f"out={out}", "N=4")

    assert "[0.0, 2.0, 4.0, 6.0]" in run("y", "y").out
    assert "'out' is written, but overlaps 'y'" in run("float32[4]", "y[::-1]").err


def test_a_bundle_sees_overlap_between_arrays_that_are_only_read(tilec, tilerun, tmp_path):
    source, bundle = tmp_path / "k.tile", tmp_path / "k.tileb"
    source.write_text("@check(not overlaps(x, y))\nkernel k(x, y):\n    pass")
    assert tilec(source, "x=int32[:]", "y=int32[:]", "--target=cpu", "--emit=bundle", "-o", bundle).status == 0
    assert tilerun(bundle, "--device=cpu", "x=int32[4]", "y=int32[4]").status == 0
    assert "'k' needs not overlaps(x, y)" in tilerun(bundle, "--device=cpu", "x=int32[4]", "y=x").err


@cpu_only
@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("kernel k(x):\n    print(overlaps(x, x))", "ask in @check or @grid"),
        ("kernel k(x, B: Constant[bool] = overlaps(x, x)):\n    pass", "ask in @check or @grid"),
        ("@check(overlaps(x, x, paired=3))\nkernel k(x):\n    pass", "no more axes"),
        ("@check(overlaps(x, x, paired=(1, 1)))\nkernel k(x):\n    pass", "different axes"),
        ("@check(overlaps(x, 1))\nkernel k(x):\n    pass", "must be an array"),
        ("@check(x.shape[0])\nkernel k(x):\n    pass", "conditions, or calls"),
        ("@check(x.shape[0] % 4 == 0)\nkernel k(x):\n    pass", r"'k' needs x.shape\[0\] % 4 == 0"),
    ],
)
def test_errors(device, source, message):
    with pytest.raises(TileError, match=message):
        device.load(source).k(np.zeros((2, 2), np.float32))


@pytest.mark.parametrize("grid", [{}, {"grid": 1}], ids=str)
def test_add_refuses_shifted_and_broadcast_outputs(device, grid):
    add, x, y = device.load("kernels.add").add, randn(101), randn(100)
    with refused("out", "x"):
        add(x[:-1], y, x[1:], **grid)
    with pytest.raises(TileError, match="'out' is written, but some of its elements share memory"):
        add(y, y, as_strided(x, (100,), (0,)), **grid)
    np.testing.assert_array_equal(x, randn(101))


@cpu_only
def test_the_library_refuses_outputs_that_other_blocks_read(device):
    x, y = randn(2, 16, 16)
    q, k, v = randn(3, 1, 1, 16, 16)
    for name, arguments, out, other in [
        ("transpose", (x, x), "out", "x"),
        ("matmul", (x, y, x), "c", "a"),
        ("matmul", (x, y, y), "c", "b"),
        ("softmax", (x[:-1], x[1:]), "out", "x"),
        ("rms_norm", (x, y[3], y), "out", "w"),
        ("layer_norm", (x, x[0], y[:, 0], y), "out", "b"),
        ("attention", (q, k, v, v), "out", "v"),
        ("attention", (q, q, v, q), "out", "k"),
        ("attention", (q, k, v, q[:, :, ::-1]), "out", "q"),
    ]:
        with refused(out, other):
            device.load(f"kernels.{name}")[name](*arguments)


def test_add_in_place_and_on_interleaved_views(device):
    add, x, y = device.load("kernels.add").add, randn(10_000), randn(5000)
    expected = x[::2] + y + y
    add(x[::2], y, x[1::2])
    add(x[1::2], y, x[1::2])
    np.testing.assert_array_equal(x[1::2], expected)


@pytest.mark.parametrize("options", [{}, {"N": 64}], ids=["whole", "looped"])
@pytest.mark.parametrize(("name", "vectors"), [("softmax", 0), ("rms_norm", 1), ("layer_norm", 2)])
def test_rows_in_place(device, name, vectors, options):
    kernel, x, expected = device.load(f"kernels.{name}")[name], randn(70, 200), np.zeros((70, 200), np.float32)
    kernel(x, *randn(vectors, 200), expected, **options)
    kernel(x, *randn(vectors, 200), x, **options)
    np.testing.assert_allclose(x, expected, rtol=1e-5, atol=1e-6)


def test_matmul_between_the_column_halves_of_a_matrix(device):
    both, b = randn(300, 144), randn(72, 72)
    device.load("kernels.matmul").matmul(both[:, :72], b, both[:, 72:])
    np.testing.assert_allclose(both[:, 72:], both[:, :72].astype(np.float64) @ b, atol=1e-4)


@pytest.mark.parametrize("part", [0, 3], ids=["over q", "beside"])
def test_attention_in_a_packed_buffer(device, part):
    parts = randn(1, 300, 4, 2, 32, dtype=np.float16).transpose(2, 0, 3, 1, 4)
    q, k, v = parts[:3].astype(np.float64)
    device.load("kernels.attention").attention(*parts[:3], parts[part])
    np.testing.assert_allclose(parts[part], softmax(q @ k.swapaxes(2, 3) / np.sqrt(32), axis=3) @ v, atol=2e-3)


@cpu_only
def test_the_examples_refuse_too(device):
    x, y, z = randn(3, 16, 16)
    count, flags = np.zeros(2, np.int32), np.ones((2, 1, 1), np.int32)
    for file, name, arguments, out, other in [
        ("matmul", "matmul", (x, y, x), "c", "a"),
        ("persistent_matmul", "persistent_matmul", (x, y, y), "c", "b"),
        ("ragged_matmul", "ragged_matmul", (x, [y, z], flags, count, z), "c", "weights"),
        ("attention", "attention", [a[None, None] for a in (x, y, z, z)], "out", "v"),
        ("stream_compaction", "compact", (x[0], x[0], count, 0.5), "out", "x"),
        ("layer_norm_backward", "add_parts", (x, x[:, 0]), "out", "parts"),
    ]:
        with refused(out, other):
            device.load(EXAMPLES / f"{file}.tile")[name](*arguments)
    expected = x.sum(0)
    device.load(EXAMPLES / "layer_norm_backward.tile").add_parts(x, x[0])
    np.testing.assert_allclose(x[0], expected, atol=1e-5)


def test_every_example_checks_its_outputs():
    """But for the kernels that a host function launches, on arrays that it has just made."""
    for path in EXAMPLES.rglob("*.tile"):
        text = path.read_text()
        kernels = re.findall(r"^kernel (\w+)", text, re.MULTILINE)
        direct = [name for name in kernels if f"    {name}(" not in text]
        assert len(direct) == text.count("\n@check("), path.name
