"""Python values as tile_args, with copies of their arrays in a device's memory."""

import contextlib
import ctypes as c
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

from harness.floats import numpy_dtype, tile_name
from harness.libtile import READ_ONLY, UNSIGNED, Arg, Field, Kind, Struct, call, create, library

GUARD = 256  # also the alignment that a copy keeps
GUARD_BYTE = b"\xa5"


@dataclass(frozen=True)
class Expr:
    """A constant expression in the module's scope."""

    text: str


def whole_memory(array: NDArray[Any]) -> tuple[int, int]:
    """The bounds of the array that `array` is a view of, so that a stray write between its rows shows too."""
    owner: Any = array
    while getattr(owner, "base", None) is not None:
        owner = owner.base
        array = owner if isinstance(owner, np.ndarray) else array
    reaches = [(extent - 1) * stride for extent, stride in zip(array.shape, array.strides, strict=True)]
    start = array.ctypes.data
    return start + sum(min(r, 0) for r in reaches), start + sum(max(r, 0) for r in reaches) + array.itemsize


class Mirror:
    """A range of host memory on a device, between guard bytes."""

    def __init__(self, device: c.c_void_p, start: int, end: int) -> None:
        self.device, self.start, self.size = device, start, end - start
        self.before = GUARD + start % GUARD
        self.image = GUARD_BYTE * self.before + c.string_at(start, self.size) + GUARD_BYTE * GUARD
        self.memory = create("tile_alloc", device, len(self.image), 1, None)
        call("tile_copy", device, self.memory, self.image, len(self.image), None)

    def translate(self, address: int) -> int:
        return (self.memory.value or 0) + self.before + address - self.start

    def copy_back(self) -> None:
        result = c.create_string_buffer(len(self.image))
        call("tile_copy", self.device, result, self.memory, len(self.image), None)
        image = result.raw
        if image[: self.before] + image[-GUARD:] != GUARD_BYTE * (self.before + GUARD):
            pytest.fail("the kernel wrote outside an array")
        if image != self.image:
            c.memmove(self.start, c.addressof(result) + self.before, self.size)


def fetch_result(device: c.c_void_p, result: Any) -> NDArray[Any] | None:
    """A copy of a tile_result, with its strides."""
    if result.kind == Kind.NONE:
        return None
    dtype = numpy_dtype(library().tile_dtype_name(c.c_size_t(result.dtype)).decode())
    shape, strides = result.shape[: result.rank], [stride * dtype.itemsize for stride in result.strides[: result.rank]]
    if 0 in shape:
        return np.empty(shape, dtype)
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    before = -sum(min(reach, 0) for reach in reaches)
    memory = c.create_string_buffer(sum(map(abs, reaches)) + dtype.itemsize)
    call("tile_copy", device, memory, c.c_void_p(result.data - before), len(memory), None)
    return np.ndarray(shape, dtype, bytearray(memory), before, strides)


class Arguments:
    """Owns everything that its tile_args point at."""

    def __init__(self, device: c.c_void_p, module: c.c_void_p, cleanup: contextlib.ExitStack) -> None:
        self.device, self.module, self.cleanup = device, module, cleanup
        self.mirrors: dict[tuple[int, int], Mirror] = {}
        self.kept: list[Any] = []

    def keep(self, thing: Any) -> Any:
        self.kept.append(thing)
        return thing

    def pack(self, values: Sequence[Any], names: Sequence[str | None] = ()) -> Any:
        args = self.keep((Arg * len(values))())
        for arg, value in zip(args, values, strict=True):
            self.fill(arg, value)
        for arg, name in zip(args, names, strict=False):
            arg.name = name.encode() if name else None
        return args

    def fill(self, arg: Any, value: Any) -> None:
        if isinstance(value, np.ndarray):
            self.fill_array(arg, value)
        elif isinstance(value, Expr):
            call("tile_module_eval", self.module, value.text.encode(), c.byref(arg))
        elif isinstance(value, np.generic):
            arg.kind, arg.value.scalar.dtype = Kind.SCALAR, self.dtype(value.dtype)
            arg.value.scalar.bytes[: value.itemsize] = value.tobytes()
        elif isinstance(value, list | tuple):
            arg.kind = Kind.LIST if isinstance(value, list) else Kind.TUPLE
            arg.value.sequence = (c.addressof(self.pack(value)), len(value))
        elif isinstance(value, int):
            assert -(2**63) <= value < 2**64
            arg.kind, arg.value.integer = Kind.BOOL if isinstance(value, bool) else Kind.INT, value
            arg.flags = UNSIGNED if value >= 2**63 else 0
        elif isinstance(value, float):
            arg.kind, arg.value.real = Kind.FLOAT, value
        elif isinstance(value, complex):
            arg.kind, arg.value.parts = Kind.COMPLEX, (value.real, value.imag)
        elif isinstance(value, str):
            arg.kind, arg.value.text = Kind.STR, (self.keep(value.encode()), len(value.encode()))
        elif value is None:
            arg.kind = Kind.NONE
        else:
            arg.kind, arg.value.dtype = Kind.DTYPE, self.dtype(np.dtype(value))

    def fill_array(self, arg: Any, array: NDArray[Any]) -> None:
        assert all(stride % array.itemsize == 0 for stride in array.strides), "strides count whole elements"
        shape = self.keep((c.c_int64 * array.ndim)(*array.shape))
        strides = self.keep((c.c_int64 * array.ndim)(*(stride // array.itemsize for stride in array.strides)))
        data = self.mirror(array).translate(array.ctypes.data) if array.size else None
        arg.kind, arg.flags = Kind.ARRAY, 0 if array.flags.writeable else READ_ONLY
        arg.value.array = (self.dtype(array.dtype), array.ndim, data, shape, strides)

    def mirror(self, array: NDArray[Any]) -> Mirror:
        bounds = whole_memory(array)
        if bounds not in self.mirrors:
            self.mirrors[bounds] = Mirror(self.device, *bounds)
            self.cleanup.callback(library().tile_free, self.device, self.mirrors[bounds].memory, None)
        return self.mirrors[bounds]

    def dtype(self, dtype: np.dtype[Any]) -> int:
        if builtin := library().tile_dtype_from_name(tile_name(dtype).encode()):
            assert dtype.isnative
            return int(builtin)
        members: Mapping[str, Any] = dtype.fields or {}
        fields = [Field(self.keep(name.encode()), self.dtype(of), at) for name, (of, at, *_) in members.items()]
        name = None if fields else self.keep(str(dtype).encode())
        return c.addressof(self.keep(Struct(name, dtype.itemsize, len(fields), (Field * len(fields))(*fields))))
