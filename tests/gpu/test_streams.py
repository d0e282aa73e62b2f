"""Plain kernels that memory bounds keep their fast code, and give the right result."""

import math

import numpy as np
import pytest

pytestmark = pytest.mark.devices("emu", "cuda")


def integers(seed, *shape):
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(np.float32)


@pytest.mark.parametrize("each", [1, 7, 16])
def test_guarded_loads_run_ahead_but_only_where_the_guard_holds(device, each):
    source = """
        kernel k(x, picks, out, each: int32):
            at = arange(128, dtype=int32)
            total = zeros(128, float32)
            for i in range(each):
                row = bid(0) * each + i
                if row < picks.shape[0]:
                    pick = gather(picks, row, check_bounds=False)
                    if pick >= x.shape[0]:
                        total -= gather(x, (0, at), check_bounds=False)
                    else:
                        total += gather(x, (pick, at), check_bounds=False)
            store(out, (bid(0), 0), total[None, :])
    """
    x, picks = integers(0, 5, 128), np.array([4, 2**30, 1, 0, 3, 2**31 - 1, 2, 2, 1], np.int32)
    out = np.zeros((9, 128), np.float32)
    kernel = device.load(source).k
    kernel(x, picks, out, each, grid=9)
    terms = np.array([x[pick] if pick < 5 else -x[0] for pick in picks])
    np.testing.assert_array_equal(out, [terms[block * each :][:each].sum(0) for block in range(9)])
    loop = kernel.emit("passes", x, picks, out, each).split("# after unroll_loads")[1].split(" for ", 1)[1]
    assert loop.split(" if ")[0].count(" load ") >= 8


@pytest.mark.parametrize("rows, columns, axes", [(32, 1024, (0,)), (16, 1024, (0, 1)), (64, 256, (0, 1))])
def test_column_sums_of_large_tiles_are_shared_among_warps(device, rows, columns, axes):
    source = f"""
        kernel k(x, down, across):
            t = load(x, (0, 0), ({rows}, {columns}))
            store(down, 0, sum(t, axis=0))
            if {1 in axes}:
                store(across, 0, sum(t, axis=1))
    """
    x, down, across = integers(0, rows, columns), np.zeros(columns, np.float32), np.zeros(rows, np.float32)
    kernel = device.load(source).k
    kernel(x, down, across, grid=1)
    np.testing.assert_array_equal(down, x.sum(0))
    np.testing.assert_array_equal(across, x.sum(1) * (1 in axes))
    assert kernel.emit("ptx", x, down, across).count("ld.shared") <= 48


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_down_columns_keeps_neighbouring_rows_in_one_thread(device, reverse):
    source = f"kernel k(x, out):\n    store(out, (0, 0), cumsum(load(x, (0, 0), (64, 64)), 0, reverse={reverse}))"
    x, out = integers(0, 64, 64), np.zeros((64, 64), np.float32)
    kernel = device.load(source).k
    kernel(x, out, grid=1)
    np.testing.assert_array_equal(out, x[::-1].cumsum(0)[::-1] if reverse else x.cumsum(0))
    assert kernel.emit("ptx", x, out).count("shfl") <= 4


def test_a_loop_of_column_sums_leaves_the_layout_of_an_mma(device):
    source = """
        kernel k(x, out, steps: int32):
            rows = load(x, (0, 0), (64, 64))
            m = mma(rows, rows.T, zeros((64, 64), float32))
            for i in range(steps):
                m = m - max(m, axis=0, keepdims=True) + i
            store(out, (0, 0), m)
    """
    x, out = integers(0, 64, 64).astype(np.float16), np.zeros((64, 64), np.float32)
    kernel = device.load(source).k
    kernel(x, out, 3, grid=1)
    m = x.astype(np.float32) @ x.T
    np.testing.assert_array_equal(out, m - m.max(0) + 2)
    assert kernel.emit("ptx", x, out, 3).count("shfl") <= 16


def test_tries_at_a_lock_back_off(device):
    source = """
        kernel k(total, lock):
            while atomic_cas(lock, 0, 0, 1, memory_order=MemoryOrder.ACQUIRE) == 1:
                pass
            store(total, 0, load(total, 0, 256) + 1)
            atomic_xchg(lock, 0, 0, memory_order=MemoryOrder.RELEASE)
    """
    total, lock = np.zeros(256, np.float32), np.zeros(1, np.int32)
    kernel = device.load(source).k
    kernel(total, lock, grid=40)
    assert (total == 40).all() and "nanosleep" in kernel.emit("ptx", total, lock)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("sign", ["+", "-"])
def test_gelu_rounds_as_if_its_erf_were_accurate(device, sign):
    source = f"""import math
kernel k(x, out):
    t = load(x, bid(0), 1024).astype(float32)
    store(out, bid(0), (0.5 * t * (1 {sign} math.erf(t * 0.7071067811865476))).astype(out.dtype))"""
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    x, kernel = x[~np.isinf(x)], device.load(source).k
    out, t = np.zeros_like(x), x.astype(np.float64)
    kernel(x, out, grid=64)
    expected = 0.5 * t * np.array([math.erfc(int(f"{sign}1") * -value / 2**0.5) for value in t])
    # Half a unit of float16 and a little, and the last place of an erf near 1.
    allowed = 0.52 * np.spacing(abs(expected).astype(np.float16).clip(0, 6e4)).astype("f8") + abs(t).clip(0, 6) * 2**-25
    assert np.array_equal(np.isnan(out), np.isnan(x)) and not (abs(out - expected) > allowed).any()
    assert "erf" in kernel.emit("passes", x, out).split("round=approx")[0].splitlines()[-1]


def test_erf_is_accurate_near_its_limits_and_where_its_formulas_meet(device):
    source = "import math\nkernel k(x, out):\n    store(out, bid(0), math.erf(load(x, bid(0), 1024)))"
    edges = [0.0, -0.0, 1e-40, np.inf, -np.inf, 3e38, np.nan]
    x = np.concatenate([edges, np.linspace(-6, 6, 8000), np.linspace(0.7, 0.8, 8000)]).astype(np.float32)
    out = np.zeros_like(x)
    device.load(source).k(x, out, grid=16)
    expected = np.array([math.erf(value) for value in x], np.float32)
    np.testing.assert_array_max_ulp(out[7:], expected[7:], 3)
    np.testing.assert_array_max_ulp(out[abs(x) > 2], expected[abs(x) > 2], 1)
    np.testing.assert_allclose(out[:7], expected[:7], rtol=1e-4)
    assert np.signbit(out[1]) and (abs(out[abs(x) > 4]) == 1).all()


def test_a_scan_down_columns_needs_no_shuffles(device):
    source = "kernel k(x):\n    store(x, (0, 0), cumsum(load(x, (0, 0), (64, 64)).astype(float32), 0).astype(x.dtype))"
    x = np.random.default_rng(0).integers(-3, 4, (60, 64)).astype(np.float16)
    kernel, expected = device.load(source).k, x.cumsum(0)
    kernel(x, grid=1)
    np.testing.assert_array_equal(x, expected)
    assert "shfl" not in kernel.emit("ptx", x)


def test_sums_that_would_fill_the_registers_are_made_in_parts(device):
    source = """kernel k(x, first, second):
    a, b = zeros((32, 1024), float32), zeros((32, 1024), float32)
    for i in range(cdiv(x.shape[0], 32)):
        t = load(x, (i, 0), (32, 1024))
        a, b = a + t, b + t * t
    store(first, 0, sum(a, 0))
    store(second, 0, sum(b, 0))"""
    x = np.random.default_rng(0).integers(-3, 4, (70, 1000)).astype(np.float32)
    kernel, first, second = device.load(source).k, np.zeros(1000, np.float32), np.zeros(1000, np.float32)
    kernel(x, first, second, grid=1)
    np.testing.assert_array_equal([first, second], [x.sum(0), (x * x).sum(0)])
    assert "load of float32[32,256]" in kernel.emit("explain", x, first, second)
