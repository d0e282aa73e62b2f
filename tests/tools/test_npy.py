""".npy files, with NumPy writing the input and reading the output."""

import io
import warnings
from pathlib import Path

import numpy as np
import pytest

NUMBERS = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
STRUCTS = {
    "packed": np.dtype([("a", "i1"), ("b", "<f8"), ("c", "<u2")]),
    "aligned": np.dtype([("a", "i1"), ("b", "<f8"), ("c", "<u2")], align=True),
    "gaps": np.dtype({"names": ["a", "b"], "formats": ["<i2", "<f4"], "offsets": [3, 9], "itemsize": 20}),
    "nested": np.dtype([("p", [("x", ">f4"), ("y", "<c8")]), ("z", ">c16")]),
    "opaque": np.dtype([("s", "S3"), ("u", ">U2"), ("t", ">M8[ns]"), ("v", ">f4", (2, 2)), ("n", ">i4")]),
    "latin-1": np.dtype([("größe", "<f4"), ('it\'s \\ "so"\n', "<i4")]),
    "latin-1 within": np.dtype([("pair", [("größe", "<f4")], 2)]),
    "utf-8": np.dtype([("长度", "<f4")]),
    "wide": np.dtype([(f"a_long_name_for_field_{i}", "i1") for i in range(2500)]),
}


def write(array, version=None):
    with warnings.catch_warnings(action="ignore"), open("x.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)


def read():
    with open("out.npy", "rb") as file:
        return np.lib.format.read_array(file, max_header_size=1 << 20)


@pytest.mark.parametrize("code", NUMBERS)
def test_numbers_in_every_form(run, code):
    array = (np.arange(24).reshape(2, 3, 4) * (1 + 2j if code[0] == "c" else 5)).astype(code)
    for byte_order, order, version in [("<", "C", (1, 0)), (">", "F", (2, 0)), (">", "C", (3, 0))]:
        write(array.astype(array.dtype.newbyteorder(byte_order), order=order), version)
        run("keep x=x.npy --save x=out.npy")
        np.testing.assert_array_equal(read(), array, strict=True)
        assert read().flags.c_contiguous


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,) * 8])
def test_odd_shapes(run, shape):
    write(np.full(shape, 7, np.int16))
    run("keep x=x.npy --save x=out.npy")
    np.testing.assert_array_equal(read(), np.full(shape, 7, np.int16), strict=True)


def test_fortran_order_is_kept_as_strides(run):
    write(np.zeros((3, 5), np.float64, order="F"))
    assert run("strides x=x.npy out=int32[2]").out == "out = [1, 3]\n"
    assert run("strides x=x.npy:bfloat16[::-1] out=int32[2]").out == "out = [-1, 3]\n"


@pytest.mark.parametrize("name", STRUCTS)
def test_structs(run, name):
    array = np.zeros(5, STRUCTS[name])
    for i, field in enumerate(array.dtype.names):
        array[field].T[...] = np.arange(5) + i % 9
    write(array)
    run("keep x=x.npy[::-1] --save x=out.npy --expect x=x.npy[::-1]")
    result = read()
    assert result.dtype.newbyteorder("=") == array.dtype.newbyteorder("=")
    assert (result == array[::-1]).all()


def test_titles_are_dropped(run):
    write(np.array([(1, 2.5)], [(("The count", "n"), ">i4"), ("w", "f4")]))
    assert run("keep x=x.npy --print x").out == "x = [(1, 2.5)]\n"


def test_struct_fields_that_numpy_lacks_are_widened(run):
    Path("k.tile").write_text("struct S:\n    a: int8\n    b: bfloat16\nkernel keep(x):\n    pass\n")
    run("x=S[2]:(1,0.5),(2,-3) --save x=out.npy")
    np.testing.assert_array_equal(read(), np.array([(1, 0.5), (2, -3)], "i1,f4").astype([("a", "i1"), ("b", "f4")]))


def test_raw_bytes_take_the_dtype_named(run):
    write(np.array([0x3F80, 0xC000], np.uint16).view("V2"))
    assert run("keep x=x.npy:bfloat16 --print x").out == "x = [1.0, -2.0]\n"
    assert "cannot convert" in run("keep x=x.npy:float32", status=1).err


@pytest.mark.parametrize("name", ["données été.npy", "a[1]:b,c.NPY", "bob's.npy", "old.npy.d/x=1.npy"])
def test_awkward_file_names(tilerun, name):
    Path(name).parent.mkdir(exist_ok=True)
    write(np.arange(3))
    Path("x.npy").rename(name)
    assert tilerun("k.tile", "keep", f"x={name}[1:]", "--print", "x").out == "x = [1, 2]\n"


def with_header(text):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode() + bytes(range(8))


def saved_by(save, array):
    file = io.BytesIO()
    save(file, array)
    return file.getvalue()


@pytest.mark.parametrize(
    ("descr", "data", "conversions", "printed"),
    [
        ("'<f1'", "3c c1 7c 01", ["", ":float8_e5m2", ":float32"], [1, -2.5, np.inf, 2.0**-16]),
        ("'<c4'", "003c 00c1", ["", ":complex32", ":complex64"], [1 - 2.5j]),
        ("'>c4'", "3c00 c100", ["", ":complex32"], [1 - 2.5j]),
        ("'<V1'", "38 c2", [":float8_e4m3fn"], [1, -2.5]),
        ("'<V4'", "803f 20c0", [":bcomplex32"], [1 - 2.5j]),
    ],
)
def test_files_as_ml_dtypes_writes_them(run, descr, data, conversions, printed):
    header = with_header(f"{{'descr': {descr}, 'fortran_order': False, 'shape': ({len(printed)},)}}")[:-8]
    Path("x.npy").write_bytes(header + bytes.fromhex(data))
    for conversion in conversions:
        run(f"keep x=x.npy{conversion} --save x=out.npy")
        np.testing.assert_array_equal(read(), printed)


def test_headers_from_other_writers(run):
    Path("x.npy").write_bytes(with_header('{"shape":(2L,2L),"fortran_order":True,u"descr":"u1"}'))
    assert run("keep x=x.npy --print x").out == "x = [[0, 2], [1, 3]]\n"


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "not a .npy file"),
        (b"1,2,3\n4,5,6\n", "not a .npy file"),
        (saved_by(np.savez, [1]), "an archive"),
        (saved_by(np.save, np.array([{}])), "Python objects"),
        (saved_by(np.save, np.zeros((1,) * 9)), "more than 8 axes"),
        (saved_by(np.save, np.zeros(4))[:-1], "cut short: float64[4] takes 32 bytes, and it has 31"),
        (saved_by(np.save, np.zeros(4))[:20], "cut short"),
        (b"\x93NUMPY\x09\x00", "format 9"),
        (with_header("{'descr': '<f4', 'shape': (1,)}"), "fortran_order"),
        (with_header("{'descr': '<i3', 'fortran_order': False, 'shape': (1,)}"), "a NumPy type"),
        (with_header("{'descr': '<f4', 'fortran_order': False, 'shape': (-1,)}"), "an extent"),
        (with_header("{'descr': '<f4', 'fortran_order': False, 'shape': (1099511627776,)}"), "cut short"),
        (with_header("{'descr': '<f4', 'fortran_order': False, 'shape': (4294967296, 4294967296)}"), "too large"),
        (with_header("{'descr': " + "[('a', " * 5000), "deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_refused_with_the_cause(run, contents, message):
    Path("x.npy").write_bytes(contents)
    assert message in run("keep x=x.npy", status=1).err
