"""The module masked, against NumPy on the values with the masks combined by hand."""

import numpy as np
import pytest
import scipy.special

from harness import Expr, TileError

SOURCE = """
import math
import special
from compare import clamp, is_close
from masked import Masked, NA

kernel apply(function: Constant, a, b, out):
    x, y = load(a, 0, 16), load(b, 0, 16)
    for row, result in enumerate(function(Masked(x.value, x.valid), Masked(y.value, y.valid))):
        store(out, (row, 0), result.astype(Masked[float64])[None])

kernel each(function: Constant, a, b, out):
    result = function(load(a, bid(0), ()), load(b, bid(0), ()))
    store(out, bid(0), result.astype(Masked[float64]))

def first_valid(x, y):
    if x is not NA:
        return x.value
    return NA if y is NA else y

def larger_if_known(x, y):
    if x > y:
        return x
    return y if y >= x else -1

def running(x, y):
    total = 0
    for i in range(x.value):
        total = NA if i == 5 else total + y
    return total

kernel fold():
    static_assert(NA + 1 is NA and math.exp(NA) is NA and (Masked(2, True) * 3).value == 6 and 5 is not NA)
    static_assert(Masked(1, False) - 1 is NA and not bool(Masked(1, False)) and (1 < Masked(2, True)).value)
    static_assert((Masked(int8(1), True) + 0.5).dtype == Masked[float32])
    static_assert(math.conj(Masked(1j, True)).value == -1j and math.isinf(Masked(complex(0, inf), True)).value)
"""
BINARY = ["+", "-", "*", "/", "//", "%", "**", "<", "<=", ">", ">=", "==", "!=", "&", "|", "^", "<<", ">>"]


def column(values, valid, dtype="i4"):
    array = np.zeros(len(values), np.dtype([("value", dtype), ("valid", "?")], align=True))
    array["value"], array["valid"] = values, valid
    return array


I = np.arange(16)  # noqa: E741
A, B = column(I % 7 + 1, I % 3 > 0), column(I % 5 + 1, I % 4 > 0)
X, Y, BOTH = A["value"], B["value"], A["valid"] & B["valid"]


def check(got, values, valid):
    np.testing.assert_array_equal(got["valid"], valid)
    np.testing.assert_allclose(got["value"][valid], np.broadcast_to(values, 16)[valid], 2e-6, 1e-7)


def apply(device, cases):
    out = np.tile(column(I, False, "f8"), (len(cases), 1))
    device.load(SOURCE).apply(Expr(f"lambda x, y: ({', '.join(cases)},)"), A, B, out)
    for got, want in zip(out, cases.values(), strict=True):
        check(got, *want)


def test_operators_pass_invalidity_on(device):
    forms = {"x {} y": BOTH, "x {} 2": A["valid"], "3 {} y": B["valid"], "x.value {} y": B["valid"]}
    expressions = {form.format(operator): valid for operator in BINARY for form, valid in forms.items()}
    expressions |= {f"{operator}x": A["valid"] for operator in "+-~"}
    names = {"x": X, "y": Y}
    apply(device, {text: (eval(text.replace(".value", ""), names), valid) for text, valid in expressions.items()})


def test_functions_pass_invalidity_on(device):
    everywhere = np.ones(16, bool)
    cases = {
        "abs(-x)": (X, A["valid"]),
        "max(x, y, 3)": (np.maximum(np.maximum(X, Y), 3), BOTH),
        "math.hypot(x, y)": (np.hypot(X, Y), BOTH),
        "math.floor(x / 2)": (X // 2, A["valid"]),
        "math.sigmoid(y)": (scipy.special.expit(Y), B["valid"]),
        "math.isfinite(1 / (y - 1))": (Y != 1, B["valid"]),
        "clamp(x, 2, y)": (np.clip(X, 2, Y), BOTH),
        "is_close(x, y)": (X == Y, BOTH),
        "special.bessel_j(1, x)": (scipy.special.j1(X), A["valid"]),
        "(x * 1j).value.imag + y": (X + Y, B["valid"]),
        "x is NA": (~A["valid"], everywhere),
        "where(x is NA, y, x)": (np.where(A["valid"], X, Y), A["valid"] | B["valid"]),
        "where(y.value > 2, NA, x)": (X, A["valid"] & (Y <= 2)),
    }
    apply(device, cases)


@pytest.mark.parametrize(
    ("function", "values", "valid"),
    [
        ("first_valid", np.where(A["valid"], X, Y), A["valid"] | B["valid"]),
        ("larger_if_known", np.where(BOTH, np.maximum(X, Y), -1), I >= 0),
        ("running", X * Y, B["valid"] & (X <= 5)),
    ],
    ids=["returns", "conditions", "loops"],
)
def test_paths_merge(device, function, values, valid):
    out = column(I, False, "f8")
    device.load(SOURCE).each(Expr(function), A, B, out, grid=16)
    check(out, values, valid)


@pytest.mark.devices("cpu")
def test_constants_fold(device):
    assert "store" not in device.load(SOURCE).fold.emit("ir")


@pytest.mark.devices("cpu")
@pytest.mark.parametrize("name", ["sum", "cumsum"])
def test_sums_need_a_fill(device, name):
    with pytest.raises(TileError, match=f"{name} does not take masked values"):
        apply(device, {f"{name}(x)": None})


def test_a_chain_of_comparisons_passes_invalidity_on(device):
    source = """
from masked import Masked, NA
kernel k(out, value: int, known: bool):
    m = Masked(int32(value), known)
    for i, chain in enumerate((0 < m < 50, 0 < m < 50 < 60 + value - value, -9 < value < m + 1 < 51)):
        store(out, i, -1 if chain is NA else int32(chain.value))
"""
    kernel, out = device.load(source).k, np.zeros(3, np.int32)
    for value in (-3, 30, 70):
        kernel(out, value, False)
        assert out.tolist() == [-1] * 3
        kernel(out, value, True)
        assert out.tolist() == [0 < value < 50, 0 < value < 50, value < 50]
