"""--checked, assertions and --compare, as tilerun shows them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harness import TileError

STRAY = "error: unchecked access out of bounds: 'x' at"
CHECKED = [
    (
        "store(x, 0, fetch(x, arange(256, dtype=int32) + bid(1) * 50))",
        "x=int32[300] --grid 1,2",
        f"helper.tile:2:12: {STRAY} 300, where its shape is (300,), in block (0, 1, 0)\n",
    ),
    (
        "store(x, (bid(0), bid(2)), ones((32, 32), int8), check_bounds=False)",
        "x=int8[32,63] --grid 1,1,2",
        f"k.tile:3:5: {STRAY} (0, 63), where its shape is (32, 63), in block (0, 0, 1)\n",
    ),
    (
        "store(x, (0, 0), ones((4, 65536), int8), check_bounds=False)",
        "x=int8[4,65535]",
        f"k.tile:3:5: {STRAY} (0, 65535), where its shape is (4, 65535)",
    ),
    ("atomic_add(x, arange(4, dtype=int32) * n, 1, check_bounds=False)", "x=int32[7] n=3", f"k.tile:3:5: {STRAY} 9,"),
    ("x.slice(0, 0, n).tiled_view((4,)).store(1, 0, check_bounds=False)", "x=int32[16] n=6", f"{STRAY} 6,"),
    ("x.get_raw_memory().store_offset(n, 1)", "x=int32[8][::-1] n=1", f"k.tile:3:5: {STRAY} 1,"),
    ("x.get_raw_memory().store_offset(int64(n) << 40, 1)", "x=int32[8] n=1", f"k.tile:3:5: {STRAY} {2**40},"),
    ("store(x, 0, load(x, 0, 4) % n)", "x=int32[4]:7 n=0", "k.tile:3:17: error: integer division of 7 by zero"),
    ("store(x, 0, cdiv(load(x, 0, 4), n))", "x=int64[4]:-7 n=0", "k.tile:3:17: error: integer division of -7 by zero"),
]


@pytest.mark.parametrize(("statement", "arguments", "report"), CHECKED, ids=range(len(CHECKED)))
def test_checked(write, run, statement, arguments, report):
    write("def fetch(x, i):\n    return gather(x, i, check_bounds=False)", "helper.tile")
    write(f"from helper import fetch\nkernel k(x, n=0):\n    {statement}")
    assert report in run(f"{arguments} --checked", status=1).err


def test_checked_passes_what_is_right(write, run):
    write("""
        kernel k(x, n):
            i = arange(8, dtype=int32)
            t = gather(x, i * 1000 - i * 999, mask=i < n, check_bounds=False) + load(x, -5, 8)
            if n == 0:
                t = t // n
            x.get_raw_memory().store_offset(i * x.strides[0], t * 2, mask=i < assume_divisible_by(n, 3))
    """)
    run("x=int32[3]:1,2,3 n=3 --checked --expect x=[2,4,6]")
    run("x=int32[6][::-2] n=3 --checked --expect x=[0,0,0]")


@pytest.mark.parametrize(
    ("steps", "limit", "report"),
    [
        (5, 999, r":6:19: error: .*'a' at \(\d+, 256\), where its shape is \(512, 256\), in block \(\d, 0, 0\)"),
        (4, 150, r":7:9: error: assertion failed: 192.0+ at step 2, in block \(\d, 0, 0\), and in 7 more"),
    ],
    ids=["checked", "assert"],
)
def test_a_failure_in_a_pipeline_leaves_the_device_usable(device, steps, limit, report):
    source = """
@grid(8)
kernel k(a, b, c, steps, limit):
    acc = zeros((64, 64), float32)
    for k in range(steps):
        acc = mma(load(a, (bid(0), k), (64, 64), check_bounds=False), load(b, (k, 0), (64, 64)), acc)
        assert max(acc) < limit, f"{max(acc)} at step {k}"
    store(c, (bid(0), 0), acc)
"""
    kernel = device.load(source, checked=steps > 4).k
    a, b, c = np.ones((512, 256), np.float16), np.ones((256, 64), np.float16), np.zeros((512, 64), np.float32)
    for _ in range(2):
        c[:] = 0
        with pytest.raises(TileError, match=report):
            kernel(a, b, c, steps, limit)
        assert not c.any()
        kernel(a, b, c, 4, 999)
        assert_array_equal(c, 256)


def test_a_failed_assert_saves_nothing(write, run, tmp_path):
    write("kernel k(x):\n    store(x, 0, 1)\n    assert_(load(x, bid(0), 1024) < 1500, 'too large')")
    err = run("x=int32[2048]:arange --grid 2 --save x=x.npy", status=1).err
    assert err.startswith("k.tile:3:5: error: assertion failed: too large")
    assert "in block (1, 0, 0)" in err
    assert not (tmp_path / "x.npy").exists()


@pytest.mark.devices("emu", "cuda")
def test_compare(write, run):
    write("""
        kernel k(x, items, wrong: Constant = 0):
            by = ByTarget(cpu=0, default=wrong)
            store(x, (0, 0), load(x, (0, 0), (4, 4)) * 2)
            scatter(x, (2, 1), gather(x, (2, 1)) + by)
            store(items[1], 3, int8(by))
    """)
    run("x=float32[4,4]:randn items=[int8[4],int8[4]] --compare cpu --repeat 3")
    run("x=float32[4,4]:nan items=[int8[4],int8[4]] --compare cpu")
    err = run("x=float32[4,4]:arange items=[int8[4],int8[4]] wrong=5 --compare cpu", status=1).err
    assert "x: 1 of 16 elements differ from the result on cpu; the worst is x[2, 1] = 23.0, not 18.0" in err
    assert "items[1][3] = 5, not 0" in err
