"""The arrays that host functions make, in each library. Strides count elements, and offsets bytes."""

from __future__ import annotations

import contextlib
import importlib
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tilec import _dtypes, _native
from tilec._errors import ArgumentError
from tilec._module import _Loader
from tilec._streams import current_stream, library_of

_Axes = tuple[int, ...]


@dataclass(frozen=True)
class Placeholder:
    """An array with no memory, which a host function's `shapes` takes and returns. No strides means C order."""

    shape: Sequence[int]
    dtype: object
    strides: Sequence[int] | None = None
    device: object = None


def dense_strides(shape: Sequence[int]) -> _Axes:
    return tuple(math.prod(max(extent, 1) for extent in shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass
class _Library(ABC):
    model: Any  # one of its arrays, or None
    place: int
    stream: int

    @abstractmethod
    def dtype(self, code: int) -> Any: ...

    @abstractmethod
    def new(self, dtype: Any, shape: _Axes) -> tuple[Any, int]:
        """An array in C order, and its address."""

    @abstractmethod
    def view(self, base: Any, offset: int, dtype: Any, shape: _Axes, strides: _Axes) -> Any: ...


class _NumPy(_Library):
    def dtype(self, code: int) -> Any:
        return _dtypes.to_numpy(code)

    def new(self, dtype: Any, shape: _Axes) -> tuple[Any, int]:
        array = sys.modules["numpy"].empty(shape, dtype)
        return array, array.ctypes.data

    def view(self, base: Any, offset: int, dtype: Any, shape: _Axes, strides: _Axes) -> Any:
        numpy = sys.modules["numpy"]
        base = base if isinstance(base, numpy.ndarray) else numpy.from_dlpack(base)
        interface = {
            "version": 3,
            "data": (base.ctypes.data + offset, not base.flags.writeable),
            "typestr": f"|V{dtype.itemsize}",
            "shape": shape,
            "strides": tuple(stride * dtype.itemsize for stride in strides),
        }
        return numpy.asarray(_Memory(interface, base)).view(dtype)


@dataclass
class _Memory:
    __array_interface__: dict[str, object]
    base: object


class _CuPy(_NumPy):
    def new(self, dtype: Any, shape: _Axes) -> tuple[Any, int]:
        cupy = sys.modules["cupy"]
        is_current = self.stream == current_stream(self.place, self.model) and self.model is not None
        stream = contextlib.nullcontext() if is_current else cupy.cuda.ExternalStream(self.stream)
        with cupy.cuda.Device(self.place), stream:  # its pool reuses memory in the order of that stream
            array = cupy.empty(shape, dtype)
        return array, array.data.ptr

    def view(self, base: Any, offset: int, dtype: Any, shape: _Axes, strides: _Axes) -> Any:
        cupy = sys.modules["cupy"]
        base = base if isinstance(base, cupy.ndarray) else cupy.from_dlpack(base)
        return cupy.ndarray(shape, dtype, base.data + offset, tuple(stride * dtype.itemsize for stride in strides))


class Torch(_Library):
    def dtype(self, code: int) -> Any:
        name = _native.dtype_name(code) or "for a struct"
        dtype = getattr(sys.modules["torch"], "float32" if name == "tfloat32" else name, None)
        if dtype is None:
            raise ArgumentError(f"PyTorch has no dtype {name}")
        return dtype

    def new(self, dtype: Any, shape: _Axes) -> tuple[Any, int]:
        torch = sys.modules["torch"]
        stream: Any = contextlib.nullcontext()
        device = torch.device("cpu") if self.place == _native.PLACE_HOST else torch.device("cuda", self.place)
        if device.type == "cuda" and self.stream != torch.cuda.current_stream(device).cuda_stream:
            given = torch.cuda.ExternalStream(self.stream, device) if self.stream else torch.cuda.default_stream(device)
            stream = torch.cuda.stream(given)  # its allocator reuses memory in the order of that stream
        with stream:
            array = torch.empty(shape, dtype=dtype, device=device)
        return array, array.data_ptr()

    def view(self, base: Any, offset: int, dtype: Any, shape: _Axes, strides: _Axes) -> Any:
        """A tensor has no negative strides, so such a view is copied."""
        torch = sys.modules["torch"]
        base = base if isinstance(base, torch.Tensor) else torch.from_dlpack(base)
        flipped = [axis for axis, stride in enumerate(strides) if stride < 0]
        first = (base.storage_offset() * base.itemsize + offset) // dtype.itemsize
        first += sum((shape[axis] - 1) * strides[axis] for axis in flipped)
        strides = tuple(map(abs, strides))
        if dtype == base.dtype:
            view = base.as_strided(shape, strides, first)
        else:
            view = base.new_empty(0, dtype=dtype).set_(base.untyped_storage(), first, shape, strides)
        return view.flip(flipped) if flipped else view


class Jax(_Library):
    def dtype(self, code: int) -> Any:
        dtype = _dtypes.to_numpy(code)
        if sys.modules["jax"].dtypes.canonicalize_dtype(dtype) != dtype:
            raise ArgumentError(f"JAX has no arrays of {dtype} unless jax_enable_x64 is set")
        return dtype

    def new(self, dtype: Any, shape: _Axes) -> tuple[Any, int]:
        jax = sys.modules["jax"]
        with jax.ensure_compile_time_eval():  # only a copy is sure to share its memory with nothing
            array = jax.numpy.empty(shape, dtype, device=next(iter(self.model.devices()))).copy().block_until_ready()
        return array, array.unsafe_buffer_pointer() if array.size else 0

    def view(self, base: Any, offset: int, dtype: Any, shape: _Axes, strides: _Axes) -> Any:
        """It has none, so this is a copy."""
        numpy = sys.modules["jax"].numpy
        flat, first = base.reshape(-1).view(dtype), offset // dtype.itemsize
        if all(extent == 1 or a == b for extent, a, b in zip(shape, strides, dense_strides(shape), strict=True)):
            return flat[first : first + math.prod(shape)].reshape(shape)
        steps = zip(numpy.indices(shape, sparse=True), strides, strict=True)
        positions = sum((index * stride for index, stride in steps), numpy.full(shape, first))
        return flat[positions]


_LIBRARIES: dict[str | None, type[_Library]] = {"torch": Torch, "cupy": _CuPy, "jax": Jax}


def _library_for(array: Any, place: int, stream: int) -> _Library:
    name = library_of(array)
    if name is None and place != _native.PLACE_HOST:
        name = next((name for name in ("torch", "cupy") if name in sys.modules), None)
        if name is None:
            raise ArgumentError("the results need a library of arrays on the GPU; import torch or cupy")
        array = None
    if name is None and "numpy" not in sys.modules:
        importlib.import_module("numpy")
    return _LIBRARIES.get(name, _NumPy)(array, place, stream)


class Maker:
    """Serves one call. The extension names a dtype by libtile's code for it."""

    def __init__(self, loader: _Loader, model: Any, place: int, stream: int, only_shapes: bool) -> None:
        self.device = loader.open(place)
        self.library = None if only_shapes else _library_for(model, self.device.place, stream)
        self.stream = stream
        self.made: list[Any] = []

    def allocate(self, code: int, shape: _Axes) -> tuple[Any, int]:
        assert self.library is not None
        array, address = self.library.new(self.library.dtype(code), shape)
        self.made.append(array)
        return array, address

    def finish(self) -> None:
        """Once all is queued. JAX can be kept from reading too soon only by waiting."""
        if isinstance(self.library, Jax) and self.device.place != _native.PLACE_HOST:
            _native.synchronize(self.device.handle, self.stream)

    def result(self, base: Any, offset: int, code: int, shape: _Axes, strides: _Axes) -> Any:
        """`base` is what it lies in, or None if it has no memory."""
        if self.library is None:
            name = _native.dtype_name(code)
            device = "cpu" if self.device.place == _native.PLACE_HOST else self.device.name
            return Placeholder(shape, _dtypes.named(name) if name else _dtypes.to_numpy(code), strides, device)
        if base is None:
            return self.allocate(code, shape)[0]
        is_made = any(base is array for array in self.made)
        library = self.library if is_made else _library_for(base, self.device.place, self.stream)
        return library.view(base, offset, library.dtype(code), shape, strides)
