"""CUDA streams, and the current ones of whichever libraries the program has imported."""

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


def current_stream(ordinal: int, array: object = None) -> int:
    """CuPy's for an array of CuPy's; else PyTorch's; else the default stream."""
    cupy = sys.modules.get("cupy")
    if cupy and isinstance(array, cupy.ndarray):
        with cupy.cuda.Device(ordinal):
            return stream_handle(cupy.cuda.get_current_stream())
    cuda = _torch_cuda()
    return stream_handle(cuda.current_stream(ordinal)) if cuda else 0
