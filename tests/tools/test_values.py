"""NAME=VALUE, and how values are printed and compared."""

import ast
import shlex
from pathlib import Path

import numpy as np
import pytest

from harness import decode, encode


@pytest.fixture
def shown(run):
    return lambda value: run(f"keep x={shlex.quote(value)} --print x").out.removeprefix("x = ").rstrip("\n")


@pytest.fixture
def saved(run):
    def saved(value, options=""):
        run(f"keep x={shlex.quote(value)} --save x=out.npy {options}")
        return np.load("out.npy")

    return saved


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("int32[]", "0"),
        ("int32[]:7", "7"),
        ("int8[0]", "[]"),
        ("int8[2,0]", "[[], []]"),
        ("int16[2, 2]:1, -2,3 ,4", "[[1, -2], [3, 4]]"),
        ("uint8[SIZES[0],1+2]:arange", "[[0, 1, 2], [3, 4, 5]]"),
        ("bool[2]:True,0", "[True, False]"),
        ("uint64[2]:18446744073709551615,2**63", "[18446744073709551615, 9223372036854775808]"),
        ("int64[2]:-9223372036854775808,0x10", "[-9223372036854775808, 16]"),
        ("float32[6]:0.1,1/3,-0.0,nan,-inf,1e30", "[0.1, 0.33333334, -0.0, nan, -inf, 1e+30]"),
        ("float16[3]:0.1,65504,6e-8", "[0.1, 65504.0, 6e-08]"),
        ("bfloat16[2]:3.14159,SCALE", "[3.14, 2.0]"),
        ("complex64[3]:1+2j,(inf-0.0j),0.1", "[(1.0+2.0j), (inf-0.0j), (0.1+0.0j)]"),
        ("Point[2]:(0.5,1),(2,-3)", "[(0.5, 1), (2.0, -3)]"),
        ("Point[2]:arange", "[(0.0, 0), (1.0, 1)]"),
        ("Masked[float64][2]:(1.5,True),(0,False)", "[(1.5, True), (0.0, False)]"),
        ("int32[2,3]:arange.T", "[[0, 3], [1, 4], [2, 5]]"),
        ("int32[3]:arange[*2, ::-1]", "[[2, 1, 0], [2, 1, 0]]"),
        ("[int32[1]:4, int32[2]:5,6]", "[[4], [5, 6]]"),
        ("(int32[1]:4, 2.5)", "([4], 2.5)"),
    ],
)
def test_values_print_and_read_back(run, shown, value, text):
    assert shown(value) == text
    run(f"keep x={shlex.quote(value)} --expect {shlex.quote('x=' + text)}")


@pytest.mark.parametrize(
    "subscript",
    ["1:", "::-1", "-1", "1:, ::-2", "..., 1", "None, :, None", "5:1", "-99:99:3", "99:-99:-2, 2", ":, 3:0:-1, ::7"]
    + ["::9223372036854775807", "::-9223372036854775807", "1, 2, 3", "0:0, 1"],
)
def test_views_are_numpy_views(saved, subscript):
    expected = eval(f"array[{subscript}]", {"array": np.arange(60, dtype=np.int16).reshape(3, 4, 5)})
    np.testing.assert_array_equal(saved(f"int16[3,4,5]:arange[{subscript}]"), expected, strict=True)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_floats_print_as_briefly_as_numpy_prints_them(shown, dtype):
    size = np.dtype(dtype).itemsize
    noise = np.frombuffer(np.random.default_rng(0).bytes(2000 * size), dtype)
    powers = np.ldexp(1.0, np.arange(np.finfo(dtype).minexp - np.finfo(dtype).nmant, np.finfo(dtype).maxexp))
    values = np.concatenate([noise[np.isfinite(noise)], powers.astype(dtype)])
    np.save("x.npy", values)
    for value, text in zip(values, shown("x.npy")[1:-1].split(", "), strict=True):
        whole = float(value).is_integer() and abs(float(value)) < 1e16
        assert text == repr(float(value if whole else np.format_float_scientific(value)))


@pytest.mark.parametrize("dtype", ["bfloat16", "tfloat32", "float8_e4m3fn", "float8_e5m2", "complex32", "bcomplex32"])
def test_dtypes_that_numpy_lacks_round_once_print_and_widen(shown, saved, dtype):
    values = np.random.default_rng(1).standard_normal(500) * np.exp2(np.arange(500) % 20 - 10)
    np.save("x.npy", values + 1j * values[::-1] if "complex" in dtype else values)
    expected = decode(encode(np.load("x.npy"), dtype))
    wide = np.complex64 if "complex" in dtype else np.float32
    np.testing.assert_array_equal(saved(f"x.npy:{dtype}"), expected.astype(wide), strict=True)
    np.testing.assert_array_equal(decode(encode(ast.literal_eval(shown(f"x.npy:{dtype}")), dtype)), expected)


def test_random_fills(saved):
    normal, uniform = saved("float32[20000]:randn"), saved("bfloat16[20000]:rand")
    assert abs(normal.mean()) < 0.03 and abs(normal.std() - 1) < 0.03
    assert uniform.min() >= 0 and uniform.max() < 1 and abs(uniform.mean() - 0.5) < 0.01
    assert set(saved("int8[5000]:rand")) == set(range(100))
    assert saved("complex64[1000]:randn").imag.std() > 0.9
    np.testing.assert_array_equal(saved("float32[20000]:randn", "--seed 0"), normal)
    assert (saved("float32[20000]:randn", "--seed 1") != normal).all()


@pytest.mark.parametrize("device", ["cpu", "emu"])
def test_a_name_is_the_same_memory(run, device):
    out = run(f"--device {device} scale x=int32[4]:1,2,3,4 out=x[::-1] --print x --print out[:2]").out
    assert out == "x = [8, 6, 4, 2]\nout[:2] = [2, 4]\n"


@pytest.mark.parametrize(
    ("arguments", "equal"),
    [
        ("equals a=Mode.FAST b=Mode.FAST", 1),
        ("equals a=Mode.FAST b=Mode.SLOW", 0),
        ("equals a=(2,3) b=SIZES", 1),
        ("equals a=float16 b=bfloat16", 0),
        ("equals a=None b=None", 1),
        ("equals a=(*SIZES,1) b=(2,3,1)", 1),
        ("equals 'a=(lambda p, q: p, 1)[1]' 'b=(lambda p, q: p, 1)'", 0),
        ("is_text a=out b='\"out\"'", 1),
        ("is_text a='\"a b\"' b=\"'a b'\"", 1),
        ("is_text a=x.npy b='\"x.npy\"'", 1),
        ("is_text a= b='\"\"'", 1),
        ("is_text a=SCALE b=SCALE", 0),
    ],
)
def test_constants(run, arguments, equal):
    kernel, rest = arguments.split(maxsplit=1)
    assert run(f"{kernel} out=int32[]:9 {rest}").out == f"out = {equal}\n"


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("", "the value is missing"),
        ("int8[1]:128", "128 does not fit int8"),
        ("uint64[1]:-1", "does not fit uint64"),
        ("int32[1]:1.5", "does not fit int32"),
        ("float32[1]:2j", "does not fit float32"),
        ("int32[3]:1,2", "has 3 elements, but 2 are given"),
        ("int32[3]:1,,2", "an element is missing"),
        ("int32[1]:None", "not a number"),
        ("Point[1]:(1,2,3)", "the struct has 2 fields"),
        ("int32[-1]", "negative"),
        ("int32[1.5]", "not an integer"),
        ("int32[4", "']' is missing"),
        ("int32[:]", "needs extents"),
        ("int32[1,1,1,1,1,1,1,1,1]", "at most 8 axes"),
        ("int32[4294967296,4294967296]", "too large"),
        ("int32[4][*4611686018427387904]", "too large"),
        ("int32[4][4]", "outside an axis of extent 4"),
        ("int32[4][::0]", "step cannot be zero"),
        ("int32[4][1:2:3:]", "more than three parts"),
        ("int32[4][:a[1]", "expected an integer in the subscript"),
        ("int32[4][':']", "expected an integer in the subscript"),
        ("int32[4][0,0]", "too many indices"),
        ("int32[4]junk", "unexpected 'junk'"),
        ("[1,2,3]", "int32[3]:1,2,3"),
        ("missing.npy", "cannot read missing.npy"),
        ("k.tile", "only those named *.npy"),
        ("int8[2]:[1,2]", "without brackets"),
        ("int8[4]:random", "a fill is randn"),
        ("flaot32[4]", "flaot32"),
        pytest.param("(" * 5000 + "1," + ")" * 5000, "200", id="nested"),
    ],
)
def test_bad_values_name_the_argument_and_the_cause(run, value, message):
    err = run(f"keep x={shlex.quote(value)}", status=1).err
    assert "argument x" in err and message in err


@pytest.mark.parametrize(
    ("actual", "expected", "complaint"),
    [
        ("int32[2]:1,2", "float64[2]:1,2", None),
        ("float32[2]:nan,0", "float16[2]:nan,-0.0", None),
        ("bool[1]:True", "complex64[1]:1", None),
        ("float32[1]:0.1", "[0.1]", None),
        ("float32[1]:0.1", "float64[1]:0.1", "1 of 1 elements"),
        ("int64[1]:2**53+1", "float64[1]:2**53", "x[0] = 9007199254740993, not 9007199254740992.0"),
        ("int64[1]:-1", "uint64[1]:2**64-1", "x[0] = -1, not 18446744073709551615"),
        (
            "int32[2,2]:1,2,9,4",
            "[[1, 3], [3, 4]]",
            "2 of 4 elements differ from the expected value; the worst is x[1, 0]",
        ),
        ("float32[2]:5,nan", "[1, 1]", "x[1] = nan"),
        ("float32[1]:110", "[100] --rtol 0.1", None),
        ("float32[1]:100", "[90] --rtol 0.1", "x[0] = 100.0, not 90.0"),
        ("float32[1]:100", "[90] --rtol 0.1 --atol 1", None),
        ("float32[1]:1e38", "[inf] --rtol 1", "not inf"),
        ("complex64[1]:3+4j", "[0] --atol 5", None),
        ("complex64[1]:3+4j", "[0] --atol 4.9", "1 of 1"),
        ("Point[2]:1", "[(1, 1), (1, 2)]", "x[1] = (1.0, 1), not (1.0, 2)"),
        ("int32[4]", "int32[2,2]", "x is int32[4], but the expected value is int32[2,2]"),
        ("int32[1]", "int32[]", "x is int32[1], but"),
        ("int32[2]", "[0, 0, 0]", "the shapes differ"),
        ("[int32[1],int32[1]]", "[[0], [1]]", "x[1][0] = 0, not 1"),
    ],
)
def test_expect(run, actual, expected, complaint):
    value, *options = expected.split(" --")
    arguments = shlex.join([f"x={actual}", "--expect", f"x={value}"]) + "".join(f" --{word}" for word in options)
    result = run(f"keep {arguments}", status=int(bool(complaint)))
    assert complaint in result.err if complaint else result.err == ""
    assert result.out == ""


def test_a_dtype_may_have_brackets_of_its_own(tilerun):
    Path("v.tile").write_text("from vector import vec2\nkernel k(x, out):\n    store(out, 0, (load(x, 0, 4) + 1).y)\n")
    result = tilerun("v.tile", "x=vec2[int16][5][2:]", "out=int16[3]")
    assert (result.status, result.out) == (0, "out = [1, 1, 1]\n")
