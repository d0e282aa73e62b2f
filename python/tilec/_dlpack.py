"""Arrays that share their memory through DLPack."""

from typing import Any

from tilec import _native
from tilec._errors import ArgumentError
from tilec._streams import current_stream, library_of, on_gpu

_GPUS = (2, 13)  # device and managed memory
_DEFAULT_STREAM = 1


def share(array: Any, stream: int | None) -> _native.Value:
    """The array is made ready on `stream`, or if that is None, on its library's current one."""
    try:
        device, ordinal = array.__dlpack_device__()
        if device not in _GPUS:
            return _native.dlpack(array, *_export(array), None)
        if stream is None:
            stream = current_stream(ordinal, array)
        with on_gpu(ordinal, array):
            return _native.dlpack(array, *_export(array, stream=stream or _DEFAULT_STREAM), stream)
    except (AttributeError, BufferError, RuntimeError, ValueError) as error:
        raise ArgumentError(f"the array's memory cannot be shared: {error}") from error


def _export(array: Any, **options: int) -> tuple[object, bool]:
    """A capsule, and whether the library said that it needs a copy for that."""
    export = (array.detach() if library_of(array) == "torch" else array).__dlpack__
    try:
        return export(max_version=(1, 0), copy=False, **options), False
    except BufferError:
        return export(max_version=(1, 0), **options), True
    except (TypeError, NotImplementedError):  # it lacks one of these options
        pass
    try:
        return export(max_version=(1, 0), **options), False
    except TypeError:  # from before DLPack had versions
        return export(**options), False
