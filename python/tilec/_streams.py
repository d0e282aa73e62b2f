"""CUDA streams, and the current ones of whichever libraries the program has imported."""

import contextlib
import sys
from typing import Any

from tilec._errors import ArgumentError


def stream_handle(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    for attribute in ("cuda_stream", "ptr"):  # PyTorch and CuPy, before they had the protocol
        if hasattr(stream, attribute):
            return int(getattr(stream, attribute))
    raise ArgumentError(f"a stream must be an int or a CUDA stream, not {type(stream).__name__}")


def _torch_cuda() -> Any:
    torch = sys.modules.get("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() else None


def current_gpu() -> int | None:
    """PyTorch's current device, if PyTorch is using one."""
    cuda = _torch_cuda()
    return int(cuda.current_device()) if cuda else None


def library_of(array: object) -> str | None:
    for library, kind in (("torch", "Tensor"), ("cupy", "ndarray"), ("jax", "Array")):
        if isinstance(array, getattr(sys.modules.get(library), kind, ())):
            return library
    return None


def on_gpu(ordinal: int, array: object) -> Any:
    """A context in which that GPU is current for the array's library, which otherwise looks at another's stream."""
    library = library_of(array)
    if library == "torch":
        return sys.modules["torch"].cuda.device(ordinal)
    return sys.modules["cupy"].cuda.Device(ordinal) if library == "cupy" else contextlib.nullcontext()


def _torch_stream(ordinal: int) -> int:
    cuda = _torch_cuda()
    return stream_handle(cuda.current_stream(ordinal)) if cuda else 0


def _cupy_stream(ordinal: int) -> int:
    cupy = sys.modules.get("cupy")
    if not cupy:
        return 0
    with cupy.cuda.Device(ordinal):
        return stream_handle(cupy.cuda.get_current_stream())


def current_stream(ordinal: int, array: object = None) -> int:
    """That of the array's library. With none, PyTorch's, unless that is the default stream and CuPy's is not."""
    library = library_of(array)
    if library == "cupy":
        return _cupy_stream(ordinal)
    return _torch_stream(ordinal) or (0 if library == "torch" else _cupy_stream(ordinal))


def current_streams(ordinal: int) -> set[int]:
    """All that a launch could go to unasked."""
    return {_torch_stream(ordinal), _cupy_stream(ordinal)}
