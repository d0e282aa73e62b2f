"""Tile kernels on PyTorch, NumPy, CuPy and JAX arrays.

module = tilec.load("kernels.matmul")
module.matmul(a, b, c, TM=128)
"""

from tilec import _arguments, _calls, _dtypes, _errors, _held, _installation, _launches, _native, _results, _streams
from tilec._devices import Stats, stats, synchronize
from tilec._errors import ArgumentError, CompileError, DeviceError, Error, GradientError, KernelAssertionError
from tilec._module import Module, load, loads
from tilec._native import HostFunction, Kernel, Value
from tilec._results import Placeholder
from tilec._values import function, member

__all__ = [
    "ArgumentError",
    "CompileError",
    "DeviceError",
    "Error",
    "GradientError",
    "HostFunction",
    "Kernel",
    "KernelAssertionError",
    "Module",
    "Placeholder",
    "Stats",
    "Value",
    "function",
    "load",
    "loads",
    "member",
    "stats",
    "synchronize",
]
__version__ = _native.VERSION

_native.set_hooks(
    _arguments.adapt,
    _calls.divert,
    _calls.switches,
    _streams.stream_handle,
    _errors.make_error,
    _launches.before,
    _launches.after,
    _results.Maker,
    _held.release,
    _held.queues,
)
_native.show_call(_calls.call)
_installation.offer_libdevice()

bool_ = _dtypes.named("bool")
int8 = _dtypes.named("int8")
int16 = _dtypes.named("int16")
int32 = _dtypes.named("int32")
int64 = _dtypes.named("int64")
uint8 = _dtypes.named("uint8")
uint16 = _dtypes.named("uint16")
uint32 = _dtypes.named("uint32")
uint64 = _dtypes.named("uint64")
float16 = _dtypes.named("float16")
bfloat16 = _dtypes.named("bfloat16")
float32 = _dtypes.named("float32")
float64 = _dtypes.named("float64")
tfloat32 = _dtypes.named("tfloat32")
float8_e4m3fn = _dtypes.named("float8_e4m3fn")
float8_e5m2 = _dtypes.named("float8_e5m2")
float8_e8m0fnu = _dtypes.named("float8_e8m0fnu")
float8_e5m3fnu = _dtypes.named("float8_e5m3fnu")
float4_e2m1fn = _dtypes.named("float4_e2m1fn")
complex32 = _dtypes.named("complex32")
bcomplex32 = _dtypes.named("bcomplex32")
complex64 = _dtypes.named("complex64")
complex128 = _dtypes.named("complex128")
