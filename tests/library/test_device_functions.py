"""Defs compiled alone: inferred types, rows of nullable fields, and the cache."""

import contextlib
import ctypes as c

import numpy as np
import pytest

from harness import TileError
from harness.arguments import Arguments
from harness.libtile import Arg, Dtype, Kind, call, layout
from harness.ptxas import assemble

Def = layout(size=c.c_size_t, result=Dtype, ptx=c.c_char_p, address=c.c_void_p)
SOURCE = """
import math
from compare import clamp
from masked import Masked, NA

OFFSET = 1

def shifted(x): return x + OFFSET
def halved(x): return x / 2
def below(x, y): return x < y
def rotated(x): return x * 1j
def bounded(x): return clamp(math.floor(x), 0, 9)
def sometimes(x): return x if x > 0 else NA
def filled(x): return 0 if x is NA else x
def mixed(x): return x if x > 0 else (x, x)
def total(row): return row.a + row["b"]
def label(row): return row.name
def whole(row): return row
"""


@pytest.fixture
def function(tilec, tmp_path):
    def compile_def(name, *arguments, source=SOURCE):
        (tmp_path / "f.tile").write_text(source)
        env = {"TILE_CACHE_DIR": str(tmp_path / "cache")}
        return tilec("f.tile", "--target=sm_80", "--function", name, *arguments, cwd=tmp_path, env=env)

    return compile_def


@pytest.mark.parametrize(
    ("name", "arguments", "result"),
    [
        ("shifted", "x=int8", "int8"),
        ("halved", "x=Masked[int64]", "Masked[float32]"),
        ("below", "x=Masked[float64] y=int32", "Masked[bool]"),
        ("rotated", "x=float64", "complex128"),
        ("bounded", "x=Masked[float32]", "Masked[float32]"),
        ("sometimes", "x=uint16", "Masked[uint16]"),
        ("filled", "x=Masked[float16]", "Masked[float16]"),
    ],
)
def test_return_types_are_inferred(function, name, arguments, result):
    compiled = function(name, *arguments.split())
    assert compiled.err == f"{name} returns {result}\n"
    assert ".entry" not in compiled.out
    assemble(compiled.out)


@pytest.mark.parametrize(
    ("dtype", "alignment", "size"),
    [("Masked[float32]", 4, 8), ("complex64", 8, 8), ("Masked[complex64]", 4, 12), ("Masked[complex128]", 8, 24)],
)
def test_structs_are_aligned_as_in_c(function, dtype, alignment, size):
    ptx = function("shifted", f"x={dtype}").out
    for name in ("func_retval0", "shifted_param_0"):
        assert f".param .align {alignment} .b8 {name}[{size}]" in ptx


def test_returns_must_agree(function):
    result = function("mixed", "x=int32")
    assert result.status == 1 and "return" in result.err


def test_only_other_types_or_constants_miss_the_cache(function, tmp_path):
    def entries_after(*arguments, **options):
        assert function("shifted", *arguments, **options).status == 0
        return sum(path.is_file() and path.stat().st_size > 100 for path in (tmp_path / "cache").rglob("*"))

    assert entries_after("x=int32") == 1
    assert entries_after("x=int32", source="# Reworded.\n" + SOURCE) == 1
    assert entries_after("x=int64") == 2
    assert entries_after("x=int32", "-DOFFSET=2") == 3
    assert entries_after("x=int32", source=SOURCE.replace("OFFSET = 1", "OFFSET = 2")) == 3


def nullable(dtype):
    return np.dtype([("value", dtype), ("valid", "?")], align=True)


def compile_on_row(device, name, row):
    module, compiled = device.load(SOURCE), Def(c.sizeof(Def))
    with contextlib.ExitStack() as cleanup:
        arguments, arg = Arguments(device.handle, module.handle, cleanup), Arg(Kind.ABSTRACT)
        arg.value.array.dtype, arg.value.array.rank = arguments.dtype(row), -1
        call("tile_compile_def", module.handle, name.encode(), c.byref(arg), c.c_size_t(1), c.byref(compiled))
    return compiled


@pytest.mark.devices("cpu")
def test_a_row_of_nullable_fields(device):
    row = np.dtype([("a", nullable("i2")), ("name", "S8"), ("b", nullable("f8"))], align=True)
    short, double = layout(value=c.c_int16, valid=c.c_bool), layout(value=c.c_double, valid=c.c_bool)
    c_row = layout(a=short, name=c.c_char * 8, b=double)
    total = c.CFUNCTYPE(double, c_row)(compile_on_row(device, "total", row).address)
    result = total(c_row((-3, True), b"unused", (0.5, True)))
    assert (result.value, result.valid) == (-2.5, True)
    assert not total(c_row((-3, False), b"unused", (0.5, True))).valid
    for name in ("label", "whole"):
        with pytest.raises(TileError, match="field 'name' cannot be used"):
            compile_on_row(device, name, row)
