"""NumPy's and PyTorch's dtypes as libtile's."""

import ctypes
import functools
import importlib
from typing import Any

from tilec import _native
from tilec._errors import ArgumentError


class _Field(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("dtype", ctypes.c_size_t), ("offset", ctypes.c_size_t))


class _Struct(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("size", ctypes.c_size_t),
        ("nfields", ctypes.c_size_t),
        ("fields", ctypes.POINTER(_Field)),
    )


# A struct dtype is the address of its layout, so layouts are never freed.
_layouts: list[_Struct] = []


@functools.cache
def numpy_code(dtype: Any) -> int:
    """What kernels cannot compute on becomes a struct with no fields, which may be passed but not used."""
    if code := _native.dtype_code(dtype.name):
        if not dtype.isnative:
            raise ArgumentError(f"the dtype {dtype.str} is not in this machine's byte order")
        return code
    if dtype.hasobject:
        raise ArgumentError("an array of Python objects cannot be passed to a kernel")
    fields = [_Field(name.encode(), numpy_code(dtype[name]), dtype.fields[name][1]) for name in dtype.names or ()]
    name = None if fields else str(dtype).encode()
    layout = _Struct(name, dtype.itemsize, len(fields), (_Field * len(fields))(*fields))
    _layouts.append(layout)
    return ctypes.addressof(layout)


@functools.cache
def _numpy_named(name: str) -> Any:
    try:
        return importlib.import_module("numpy").dtype("float32" if name == "tfloat32" else name)
    except TypeError:
        raise ArgumentError(f"NumPy has no dtype {name}; importing ml_dtypes adds bfloat16 and fp8") from None


def to_numpy(code: int) -> Any:
    if name := _native.dtype_name(code):
        return _numpy_named(name)
    numpy = importlib.import_module("numpy")
    layout = _Struct.from_address(code)
    if not layout.nfields:
        return numpy.dtype(layout.name.decode())
    fields = {one.name.decode(): (to_numpy(one.dtype), one.offset) for one in layout.fields[: layout.nfields]}
    formats, offsets = zip(*fields.values(), strict=True)
    return numpy.dtype({"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": layout.size})


@functools.cache
def named(name: str) -> _native.Value:
    code = _native.dtype_code(name)
    if not code:
        raise ArgumentError(f"kernels have no dtype {name}")
    return _native.dtype(code, name)
