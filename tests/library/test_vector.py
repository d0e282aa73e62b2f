"""The module vector, and how arrays of structs and of complex numbers move."""

import re

import numpy as np
import pytest
from numpy.lib.recfunctions import structured_to_unstructured as columns

from harness import Expr, TileError

SOURCE = """
import math
from compare import clamp
from vector import dot, vec2, vec3, vec4

kernel arithmetic(a, b, scales, out, dots, same):
    u, v, s = load(a, 0, 32), load(b, 0, 32), load(scales, 0, 32)
    for row, result in enumerate((u + v, u - v, u * v, u // v, -u, 2 * u + 1, 9 - u, s * u, u % s, clamp(u, 2, v))):
        store(out, (row, 0), result[None])
    store(dots, 0, dot(u, v))
    store(same, 0, (u == max(u, v)) & (u != 0))

kernel normalize(a, out):
    u = load(a, 0, 32)
    store(out, 0, math.fabs(u / sqrt(dot(u, u))))

kernel square(a, out):
    store(out, bid(0), load(a, bid(0), 1024) * load(a, bid(0), 1024))

kernel put(out, value: Constant):
    store(out, 0, value)

kernel call(function: Constant, out):
    store(out, 0, function())
"""


def vectors(size, dtype, seed, count=27):
    values = np.random.default_rng(seed).integers(1, 6, (count, size)).astype(dtype)
    return values.view([(name, dtype) for name in "xyzw"[:size]])[:, 0]


@pytest.mark.parametrize(("size", "dtype"), [(2, "i2"), (3, "f4"), (4, "f8"), (4, "f2")])
def test_arithmetic(device, size, dtype):
    a, b, scales = vectors(size, dtype, 0), vectors(size, dtype, 1), np.arange(1, 28).astype(dtype)
    out, dots, same = np.zeros((10, 27), a.dtype), np.zeros(27, dtype), np.zeros(27, bool)
    device.load(SOURCE).arithmetic(a, b, scales, out, dots, same)
    u, v, s = columns(a), columns(b), scales[:, None]
    want = [u + v, u - v, u * v, u // v, -u, 2 * u + 1, 9 - u, s * u, u % s, np.clip(u, 2, v)]
    np.testing.assert_array_equal(columns(out), want)
    np.testing.assert_array_equal(dots, (u * v).sum(1))
    np.testing.assert_array_equal(same, (u >= v).all(1))


def test_structured_files(place, tilerun, tmp_path):
    a = vectors(3, "f4", 0)
    (tmp_path / "k.tile").write_text(SOURCE)
    np.save(tmp_path / "a.npy", a)
    arguments = ("k.tile", "normalize", "a=a.npy[::-1]", "out=a.npy", "--save", "out=out.npy")
    result = tilerun(*arguments, *place.options(), cwd=tmp_path)
    assert result.status == 0, result.err
    u = columns(a[::-1])
    np.testing.assert_allclose(columns(np.load(tmp_path / "out.npy")), u / np.linalg.norm(u, axis=1)[:, None], 1e-6)


@pytest.mark.devices("emu", "cuda")
@pytest.mark.parametrize("kind", [(2, "f4"), (4, "f4"), (4, "f2"), (2, "f8"), "complex64", "complex128"], ids=str)
def test_interleaved_accesses_are_16_bytes_wide(device, kind):
    a = vectors(*kind, 0, 1200) if isinstance(kind, tuple) else (np.arange(1200) + 2j).astype(kind)
    out, square = np.zeros_like(a), device.load(SOURCE).square
    square(a, out, grid=2)
    np.testing.assert_array_equal(*((columns(out), columns(a) ** 2) if a.dtype.names else (out, a * a)))
    ptx = square.emit("ptx", a, out)
    accesses = re.findall(r"\b(?:ld|st)\.global\S*", ptx)
    assert accesses and all(re.search(r"v4\.\w32|v2\.\w64", access) for access in accesses)
    assert ".shared" not in ptx and "shfl" not in ptx


@pytest.mark.devices("cpu")
def test_constants_fold_and_sizes_must_agree(device):
    module, out = device.load(SOURCE), np.zeros(1)
    module.put(out, Expr("dot(vec3(1, 2, 3) / 2, vec3(4, 5, z=6)) + (vec2(1, 2) == vec2(1.0, 2))"))
    assert out[0] == 17
    for text, message in [
        ("(vec2(1, 2) + vec3(1, 2, 3)).x", "a vec2 cannot be"),
        ("dot(vec2(1, 2), 3)", "dot takes two"),
    ]:
        with pytest.raises(TileError, match=message):
            module.call(Expr(f"lambda: {text}"), out)
