"""A float that the user gave no dtype keeps its full value until it meets one. Python's floats are the reference."""

import math
import re

import numpy as np
import pytest
from scipy import special

from harness import TileError

X = np.array([1.0, -3.0, 0.7, 1e5])


@pytest.mark.parametrize("annotation", ["", ": float", ": float | None"])
def test_an_argument(device, annotation):
    kernel = device.load(f"kernel k(x, a{annotation}):\n    store(x, 0, load(x, 0, 4) * a)").k
    for a in (0.1, 1e300, 1e-50):
        x = X.copy()
        kernel(x, a)
        np.testing.assert_array_equal(x, X * a)


def test_other_ways_in(device):
    module = device.load("""
kernel k(out, pair, z, w: complex, typed: float32, wide: float, fixed=0.1, later=1 / out.shape[0]):
    for i, value in enumerate((pair[1], z.imag, (w * z).real, typed, wide, fixed, later)):
        store(out, i, value)
""")
    out = np.zeros(7)
    module.k(out, (1, 0.1), 0.2j, 0.3j, 0.1, np.float64(0.1))
    assert out.tolist() == [0.1, 0.2, -0.3 * 0.2, float(np.float32(0.1)), 0.1, 0.1, 1 / 7]


SCALARS = """
1.0 / n; n / 7; 1 - a; -a; a * b * n; a / tiny; huge * tiny; a ** 2; a ** n; b ** a; 1 // a; 1 % a; abs(-a); max(a, b)
min(a, 0.05); math.sqrt(n); 1 / math.sqrt(n); math.log(huge); math.log2(tiny); math.exp(a); math.sin(a)
math.floor(1 / tiny / 1e42); a if n > 0 else 0.3; 0.3 if n > 0 else a; Pair(a, 1).first * 3; sum((a, b, 0.3))
1.0 if tiny else 0.0; 1.0 if tiny > 0 else 0.0; 1.0 if a == 0.1 else 0.0; 1.0 if huge < 1e301 else 0.0
steps(a, n); steps(0.1, n); until(a)
"""
FUNCTIONS = """
def steps(step, n):
    total = 0.0
    for i in range(n):
        if i != 1:
            total += step
    return total

def until(step):
    t = 0.0
    while t < 1:
        t += step
    return t
"""


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_arithmetic_among_them_is_pythons(check, dtype):
    arguments = {"a": 0.1, "b": 0.999, "tiny": 1e-50, "huge": 1e60, "n": 3}
    scope = arguments | {"math": math, "Pair": lambda first, _: type("Pair", (), {"first": first})}
    exec(FUNCTIONS, scope)
    texts = [text.strip() for line in SCALARS.strip().splitlines() for text in line.split(";")]
    with np.errstate(over="ignore"):
        cases = {f"x * ({text})": np.array([eval(text, scope)], float).astype(dtype) for text in texts}
    top = FUNCTIONS + "struct Pair:\n    first\n    second\n"
    check(cases, top=top, arrays=arguments, x=np.ones(1, dtype), ulps=2 * (dtype == np.float64))


def test_tiles_of_them(check):
    i, chosen = np.arange(4, dtype=np.int32), np.where(X > 0, 0.1, 0.2)
    check(
        {
            "x * w": X * chosen,
            "x * where(x > 0, a, 1e300)": X * np.where(X > 0, 0.1, 1e300),
            "x * (w + a)": X * (chosen + 0.1),
            "x * (i * 0.1)": X * (i * 0.1),
            "x * (i / 3)": X * (i / 3),
            "x * sqrt(i)": X * np.sqrt(i),
            "float64(w[:, None].T.reshape(4)[::-1])": chosen[::-1],
            "float64(cat((w, broadcast_to(a, 4)), 0))": np.concatenate([chosen, [0.1] * 4]),
            "float64(insert(w, 1, a))": np.full(4, 0.1),
            "float64(sum(w[:2]))": np.float64(0.1 + 0.2),
            "maximum(x, a)": np.maximum(X, 0.1),
            "full(4, a, float64)": np.full(4, 0.1),
            "arange(4, dtype=float64, step=a)": i * 0.1,
            "(complex(x) * complex(0, a)).imag": X * 0.1,
            "w[None, :1] @ x[:1, None]": np.array([[0.1]]),
            "(a * 1e11).astype(int64)": np.int64(10**10),
        },
        setup="w = where(x > 0, 0.1, 0.2)",
        arrays={"a": 0.1},
        x=X,
        i=i,
    )


def test_library_functions_of_them(check):
    z = 0.1 + 1j
    cases = {"((a + 1j) ** 0.5).real": (z**0.5).real, "(1 / (a + 1j)).imag": (1 / z).imag}
    cases |= {"special.bessel_j(0, a)": special.j0(0.1), "special.hankel1(0, a).imag": special.y0(0.1)}
    cases |= {"math.sigmoid(a)": special.expit(0.1), "math.hypot(a, 0.2)": math.hypot(0.1, 0.2)}
    check(
        {f"float64({text})": value for text, value in cases.items()}, top="import special", arrays={"a": 0.1}, ulps=16
    )


def test_they_promote_as_float32(check, run):
    x, h = np.float32(X), np.float16([1, 2, 3, 1000])
    cases = {"x * a": x * np.float32(0.1), "h * a": np.float32(h) * np.float32(0.1), "a": np.float32(0.1)}
    check(cases | {"float64(float32(a))": np.float64(np.float32(0.1))}, arrays={"a": 0.1}, x=x, h=h)
    run("store(h, 0, load(h, 0, 4) * a + 1)", h=h, a=0.5)
    assert h.tolist() == [1.5, 2, 2.5, 501]
    with pytest.raises(TileError, match="astype"):
        run("store(h, 0, load(h, 0, 4) * float32(a))", h=h, a=0.5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_carried_one_takes_the_dtype_that_it_meets(check, dtype):
    x, setup = X.astype(dtype), "total = 0.1\nfor i in range(n):\n    total += x[i]"
    expected = dtype(0.1) + x[0] + x[1] + x[2]
    check({"total": expected, "float64(total)": np.float64(expected)}, setup=setup, arrays={"n": 3}, x=x)


def test_print(device, run):
    run('print(f"{a:.17g}")\nprintf("%g\\n", a * 1e200)', a=0.1)
    assert device.printed() == "0.10000000000000001\n1e+199\n"


def test_the_logarithm_of_a_scalar(run):
    x = np.concatenate([np.geomspace(5e-324, 1e308, 200), 1 + np.linspace(-0.4, 0.5, 200), [1, 8, np.inf, 0, -1]])
    out = np.zeros((2, x.size))
    body = "t = load(x, bid(0), ())\nstore(out, (0, bid(0)), log(t))\nstore(out, (1, bid(0)), log2(t))"
    run(body, grid=x.size, x=x, out=out)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(out, [np.log(x), np.log2(x)], rtol=2 * np.finfo(float).eps)


def test_float32_kernels_do_no_float64_work_on_elements(device):
    module = device.load("""
kernel plain(x, a, b: float):
    t, total = load(x, 0, 256), 0.0
    for i in range(x.shape[0]):
        total += load(x, i, ()) * (i * 0.5)
    ramp = arange(256, dtype=int32) * 0.1 * a
    share = sum(where(t > a, 1.0, 0.1)) / x.shape[0] * b
    store(x, 0, where(ramp < b, t * a + b, exp(ramp)) * (1.0 / x.shape[0]) * share + total)
kernel mixed(x, a, b):
    store(x, 0, load(x, 0, 256) * (a * b) + arange(256, dtype=int32) * (1 - a))
""")
    x = np.zeros(256, np.float32)
    assert not re.search("f64|float64", module.plain.emit("ir", x, 0.1, 0.2))
    wide = [line for line in module.mixed.emit("ir", x, 0.1, 0.2).splitlines() if re.search("f64|float64", line)]
    assert wide
    assert not any("256" in line for line in wide)


@pytest.mark.parametrize("name", ["rms_norm", "layer_norm"])
def test_eps_of_the_norms(device, name):
    x, out, vectors = np.array([[1e-30, -1e-30]]), np.zeros((1, 2)), [np.ones(2), np.zeros(2)]
    device.load(f"kernels.{name}")[name](x, *vectors[: 1 + (name == "layer_norm")], out, eps=3e-60)
    np.testing.assert_allclose(out, [[0.5, -0.5]], rtol=1e-14)
