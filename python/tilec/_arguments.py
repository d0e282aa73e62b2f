"""The arguments that the extension does not read itself. No array library is imported for their sake."""

import enum
import functools
import sys
from collections.abc import Callable
from typing import Any

from tilec import _dlpack, _dtypes, _native, _torch
from tilec._devices import place_of
from tilec._errors import ArgumentError
from tilec._results import Placeholder, dense_strides
from tilec._values import Spelled, from_spelling

_BUILTINS: tuple[type, ...] = (int, float, complex, str)

_Adapter = Callable[[Any, int | None], object]


def adapt(value: object, stream: int | None, may_divert: bool = False) -> object:
    """`stream` is the launch's, or None while no argument has decided it. NotImplemented diverts the call."""
    kind: type = type(value)
    adapter = _adapter(kind)
    if adapter is _tensor and _torch.start_reading_directly(value):
        return value
    if may_divert and adapter in (_tensor, _traced):
        return NotImplemented
    return adapter(value, stream)


@functools.lru_cache(maxsize=256)
def _adapter(kind: type) -> _Adapter:
    adapters: list[tuple[Any, _Adapter]] = [(enum.Enum, _member), (type, _scalar_type), (Placeholder, _placeholder)]
    adapters += [(Spelled, _spelled)]
    if numpy := sys.modules.get("numpy"):
        adapters += [(numpy.ndarray, _numpy_array), (numpy.dtype, _numpy_dtype)]
        adapters += [(numpy.str_, _builtin), (numpy.generic, _numpy_scalar)]
    if torch := sys.modules.get("torch"):
        adapters += [(torch.Tensor, _tensor), (torch.dtype, _torch_dtype)]
        adapters += [(getattr(torch, name, ()), _traced) for name in ("SymInt", "SymFloat", "SymBool")]
    if jax := sys.modules.get("jax"):
        adapters += [(jax.core.Tracer, _traced)]
    adapters += [(base, _builtin) for base in _BUILTINS]
    other = _dlpack.share if hasattr(kind, "__dlpack__") else _refuse
    return next((adapter for base, adapter in adapters if issubclass(kind, base)), other)


def _refuse(value: object, _stream: int | None) -> object:
    advice = "; name one of the module's with tilec.function" if callable(value) else ""
    raise ArgumentError(f"a {type(value).__name__} cannot be passed to a kernel{advice}")


def _traced(value: object, _stream: int | None) -> object:
    raise ArgumentError(f"a {type(value).__name__} is being traced, which only a plain call can be")


def _spelled(value: Spelled, _stream: int | None) -> object:
    return from_spelling(value._spelling)


def _builtin(value: Any, _stream: int | None) -> object:
    return next(base(value) for base in _BUILTINS if isinstance(value, base))


def _member(value: enum.Enum, _stream: int | None) -> object:
    return _native.member(f"{type(value).__name__}.{value.name}")


def _scalar_type(value: type, stream: int | None) -> object:
    """Such as numpy.float32, or jax.numpy.float32, which has a dtype."""
    numpy = sys.modules.get("numpy")
    if numpy and (issubclass(value, numpy.generic) or isinstance(getattr(value, "dtype", None), numpy.dtype)):
        return _numpy_dtype(numpy.dtype(value), stream)
    raise ArgumentError(f"the class {value.__name__} is not a dtype; use one such as tilec.float32")


def _placeholder(value: Placeholder, stream: int | None) -> object:
    dtype = value.dtype if isinstance(value.dtype, _native.Value) else adapt(value.dtype, stream)
    strides = dense_strides(value.shape) if value.strides is None else value.strides
    return _native.placeholder(dtype, tuple(value.shape), tuple(strides), place_of(value.device))


def _numpy_dtype(value: Any, _stream: int | None) -> object:
    return _native.dtype(_dtypes.numpy_code(value))


def _torch_dtype(value: Any, _stream: int | None) -> object:
    return _dtypes.named(str(value).removeprefix("torch."))


def _numpy_scalar(value: Any, _stream: int | None) -> object:
    return _native.scalar(_dtypes.numpy_code(value.dtype), value.tobytes())


def _numpy_array(value: Any, _stream: int | None) -> object:
    """Not by DLPack, which has no structs, and in older NumPy no bool or read-only arrays."""
    return _native.numpy_array(value, _dtypes.numpy_code(value.dtype))


def _tensor(value: Any, stream: int | None) -> object:
    _torch.require_plain_memory(value)
    return _dlpack.share(value, stream)
