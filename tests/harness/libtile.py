"""The part of tile.h that tests use, through ctypes."""

import ctypes as c
import enum
import functools
from typing import Any

from harness.tree import Tree

Kind = enum.IntEnum(
    "Kind", "NONE BOOL INT FLOAT COMPLEX SCALAR STR DTYPE ENUM FUNCTION TUPLE LIST ARRAY DLPACK ABSTRACT"
)
READ_ONLY, UNSIGNED = 1, 2
FORMATS = ["ir", "llvm", "ptx", "explain", "passes"]
DEFAULT_GRID = (-(2**63),) * 3
Dtype = c.c_size_t
Int64s = c.POINTER(c.c_int64)
Strings = c.POINTER(c.c_char_p)


def layout(base: type = c.Structure, **fields: Any) -> Any:
    return type("layout", (base,), {"_fields_": list(fields.items())})


Error = layout(status=c.c_int, message=c.c_char * 8188)
Buffer = layout(data=c.c_char_p, size=c.c_size_t)
Field = layout(name=c.c_char_p, dtype=Dtype, offset=c.c_size_t)
Struct = layout(name=c.c_char_p, size=c.c_size_t, nfields=c.c_size_t, fields=c.POINTER(Field))
Grid = layout(x=c.c_int64, y=c.c_int64, z=c.c_int64)
Arg = layout(
    kind=c.c_uint32,
    flags=c.c_uint32,
    name=c.c_char_p,
    value=layout(
        c.Union,
        integer=c.c_int64,
        real=c.c_double,
        parts=c.c_double * 2,
        dtype=Dtype,
        scalar=layout(dtype=Dtype, bytes=c.c_ubyte * 16),
        text=layout(chars=c.c_char_p, length=c.c_size_t),
        sequence=layout(items=c.c_void_p, count=c.c_size_t),
        array=layout(dtype=Dtype, rank=c.c_int64, data=c.c_void_p, shape=Int64s, strides=Int64s),
        reserved=c.c_uint64 * 10,
    ),
)
Result = layout(
    name=c.c_char_p,
    kind=c.c_int,
    rank=c.c_int,
    dtype=Dtype,
    data=c.c_void_p,
    shape=c.c_int64 * 8,
    strides=c.c_int64 * 8,
    argument=c.c_void_p,
    owner=c.c_int64,
    offset=c.c_int64,
    bytes=c.c_size_t,
    memory=c.c_void_p,
    value=Arg,
)
LaunchOpts = layout(size=c.c_size_t, stream=c.c_void_p, dependent=c.c_int64)
Printer = c.CFUNCTYPE(None, c.c_void_p, c.c_void_p, c.c_size_t)
DeviceOpts = layout(
    size=c.c_size_t,
    target=c.c_char_p,
    cache_dir=c.c_char_p,
    max_instances=c.c_size_t,
    print=Printer,
    print_context=c.c_void_p,
)
ModuleOpts = layout(
    size=c.c_size_t,
    include_dirs=Strings,
    ninclude_dirs=c.c_size_t,
    defines=Strings,
    ndefines=c.c_size_t,
    line_info=c.c_int,
    checked=c.c_int,
    name=c.c_char_p,
)


class TileError(Exception):
    pass


@functools.cache
def library() -> c.CDLL:
    tile = c.CDLL(str(Tree.from_environment().library))
    tile.tile_dtype_from_name.restype = Dtype
    tile.tile_dtype_name.restype = c.c_char_p
    return tile


def call(name: str, *arguments: Any) -> None:
    """Calls a function that ends with a tile_error. Plain ints are passed as size_t."""
    error = Error()
    if getattr(library(), name)(*(c.c_size_t(a) if isinstance(a, int) else a for a in arguments), c.byref(error)):
        raise TileError(error.message.decode(errors="replace"))


def create(name: str, *arguments: Any) -> c.c_void_p:
    """Calls a function that makes a handle."""
    handle = c.c_void_p()
    call(name, *arguments, c.byref(handle))
    return handle
