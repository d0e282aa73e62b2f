"""The complex dtypes: promotion, arithmetic, reductions and products."""

import numpy as np
import pytest

from harness import decode, encode

EXPRESSIONS = {
    "z + w": lambda z, w, r: z + w,
    "r - z": lambda z, w, r: r - z,
    "z * w - 2j": lambda z, w, r: z * w - 2j,
    "z / w": lambda z, w, r: z / w,
    "r / w + z / 4": lambda z, w, r: r / w + z / 4,
    "-z**2": lambda z, w, r: -(z**2),
    "abs(z) + w.imag * 1j": lambda z, w, r: abs(z) + w.imag * 1j,
    "where(z == w.T, z, r)": lambda z, w, r: np.where(z == w.T, z, r),
    "(z != 1) * w": lambda z, w, r: (z != 1) * w,
    "z + sum(w, 0)": lambda z, w, r: z + w.sum(0),
    "cumsum(z, 1)": lambda z, w, r: z.cumsum(1),
    "z * prod(w / 2, 1, keepdims=True)": lambda z, w, r: z * (w / 2).prod(1, keepdims=True),
    "cumprod(w / 2, 0)": lambda z, w, r: (w / 2).cumprod(0),
    "z @ w": lambda z, w, r: z @ w,
    "r @ w": lambda z, w, r: r @ w,
    "sqrt(z)": lambda z, w, r: np.sqrt(z),
    "exp(z) * log(w)": lambda z, w, r: np.exp(z) * np.log(w),
}


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("complex32", 4e-3), ("bcomplex32", 3e-2), ("complex64", 2e-6), ("complex128", 1e-14)]
)
def test_operations_keep_their_dtype(device, dtype, tolerance):
    module = device.load(f"""
        kernel k(a, b, out):
            z, w = load(a, (0, 0), (8, 8)), load(b, (0, 0), (8, 8))
            r = load(a.real, (0, 0), (8, 8))
            for row, result in enumerate(({", ".join(EXPRESSIONS)})):
                static_assert(result.dtype == {dtype}, f"expression {{row}} is {{result.dtype}}")
                store(out, (row, 0, 0), result[None])
    """)
    parts = np.random.default_rng(0).choice([-2, -1, 1, 2], (4, 8, 8))
    z, w = parts[0] + 1j * (parts[1] - 1), parts[2] + 1j * parts[3]
    out = encode(np.zeros((len(EXPRESSIONS), 8, 8)), dtype)
    module.k(encode(z, dtype), encode(w, dtype), out)
    for (text, reference), got in zip(EXPRESSIONS.items(), decode(out), strict=True):
        np.testing.assert_allclose(got, reference(z, w, z.real), tolerance, tolerance, err_msg=text)


def test_promotion_casts_and_accumulation(device):
    module = device.load("""
        kernel k(a, out, flags, scale):
            z = load(a, (0, 0), (16, 16))
            static_assert((z * float64(1)).dtype == complex128 and (z + int64(1)).dtype == scale.dtype == complex64)
            static_assert((float16(1) * 1j).dtype == complex32 and (int32(1) + 1j).dtype == complex64)
            static_assert((complex32(1) * z).dtype == complex64 and abs(complex128(z[0, 0])).dtype == float64)
            static_assert((1 + 2j) * (3 - 1j) == 5 + 5j and 2 + 0j == 2 and (3 + 4j).imag == 4 and abs(3 + 4j) == 5)
            half = z.astype(complex32)
            store(out, (0, 0), mma(half, half.T, z * scale))
            store(flags, (0, 0), z.astype(bool))
    """)
    parts = np.random.default_rng(0).integers(-2, 3, (2, 16, 16))
    a = (parts[0] + 1j * parts[1]).astype(np.complex64)
    out, flags = np.zeros(a.shape, np.complex128), np.zeros(a.shape, bool)
    module.k(a, out, flags, 2 - 1j)
    np.testing.assert_array_equal(out, a @ a.T + a * (2 - 1j))
    np.testing.assert_array_equal(flags, a != 0)


def test_a_power_keeps_its_finite_part_when_the_other_overflows(device):
    rng = np.random.default_rng(0)
    w = rng.uniform(100, 200, 1024) + 0j
    z = np.exp((709.8 + rng.uniform(0, 0.3, 1024)) / w + 1j * rng.uniform(-3, 3, 1024))
    out = np.zeros_like(z)
    module = device.load("""
@grid(8)
kernel k(z, w, out):
    store(out, bid(0), load(z, bid(0), 128) ** load(w, bid(0), 128))
""")
    module.k(z, w, out)
    exact = z.astype(np.clongdouble) ** w.astype(np.clongdouble)
    parts, wanted = out.view(np.float64).reshape(-1, 2), exact.view(np.longdouble).reshape(-1, 2)
    finite = abs(wanted) < np.finfo(np.float64).max
    assert (np.isfinite(parts) == finite).all() and (finite.sum(1) == 1).sum() > 300
    assert (abs(parts - wanted) / abs(exact)[:, None])[finite].max() < 8 * 2.0**-52


def test_bool_casts_each_element(device):
    out = np.zeros(4, bool)
    device.load("kernel k(z, out):\n    store(out, 0, bool(load(z, 0, 4)))").k(np.array([0, 1j, 2, -0.0j]), out)
    assert out.tolist() == [False, True, True, False]
