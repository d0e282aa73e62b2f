"""A scalar parameter that is annotated with an array's dtype."""

import re

import numpy as np
import pytest

from harness import TileError

FILL = """
    @grid(1)
    kernel fill(x: Array | None, items, s: x.dtype = 1, t: items.dtype | None = None):
        static_assert(s.dtype == x.dtype)
        store(x, 0, s)
        if t is not None:
            store(items[0], 0, t)
"""


@pytest.mark.parametrize(
    ("dtype", "given"),
    [
        ("float16", 0.1),
        ("float64", 0.1),
        ("float32", np.int8(3)),
        ("uint64", 2**63 + 1),
        ("complex64", 2j),
        ("int8", -7),
    ],
)
def test_the_scalar_is_converted(device, dtype, given):
    x, item = np.zeros(1, dtype), np.zeros(1, np.int64)
    fill = device.load(FILL).fill
    fill(x, [item], given, 2**40)
    assert (x[0], item[0]) == (np.array(given).astype(dtype), 2**40)
    fill(x, [item])
    assert x[0] == 1


@pytest.mark.devices("cpu")
def test_scalars_that_do_not_suit(device):
    fill, x = device.load(FILL).fill, np.zeros(1, np.int8)
    for arguments, words in [
        ((x, [x], 0.5), "is a float, but the parameter is declared as x.dtype, which is int8"),
        ((x, [x], 200), "200, which does not fit int8"),
        ((None, [x], 1), "takes its dtype from 'x', which is not an array"),
        ((x, 3, 1, 1), "takes its dtype from 'items', which is not an array"),
    ]:
        with pytest.raises(TileError, match=re.escape(words)):
            fill(*arguments)


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ("s: x.dtype, x", "'x' must be an array that comes before 's'"),
        ("x: int, s: x.dtype", "'x' must be an array that comes before 's'"),
        ("x, y: Array[x.dtype, 2]", "@check(y.dtype == x.dtype)"),
    ],
)
def test_annotations_that_are_wrong(device, parameters, words):
    with pytest.raises(TileError, match=f":1:.*{re.escape(words)}"):
        device.load(f"kernel k({parameters}):\n    pass").k(1, 1)


@pytest.mark.devices("host")
def test_from_the_tools_and_in_a_bundle(tilec, tilerun, tmp_path):
    source, bundle = tmp_path / "k.tile", tmp_path / "k.tileb"
    source.write_text("kernel k(x, s: x.dtype):\n    store(x, 0, s)\n")
    assert tilec(source, "x=float64[:]", "s=float64", "--target", "cpu", "--emit", "bundle", "-o", bundle).status == 0
    for module in source, bundle:
        assert tilerun(module, "x=float64[1]", "s=1e300", "--device", "cpu", "--expect", "x=[1e300]").status == 0
