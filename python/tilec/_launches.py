"""What the arrays' libraries need before and after a launch. One on plain tensors and NumPy's arrays skips this."""

from typing import Any

from tilec import _dlpack, _held, _jax, _native, _torch
from tilec._devices import Device
from tilec._module import _Loader
from tilec._streams import current_stream, library_of


def _of(library: str, arrays: list[Any]) -> list[Any]:
    return [array for array in arrays if library_of(array) == library]


def before(kernel: str, read: list[Any], written: list[Any]) -> None:
    tensors = _of("torch", read), _of("torch", written)
    if any(tensors):
        _torch.announce(kernel, *tensors)
    if immutable := _of("jax", written):
        _jax.prepare_writes(kernel, immutable)


def after(loader: _Loader, place: int, stream: int, read: list[Any], written: list[Any], owners: object) -> None:
    for tensor in _of("torch", written):
        _torch.note_write(tensor)
    immutable = _of("jax", written)
    if place != _native.PLACE_HOST:
        _follow(loader.open(place), stream, read + written, owners, waits=bool(immutable))
    for array in immutable:
        _jax.note_write(array)


def _follow(device: Device, stream: int, arrays: list[Any], owners: object, waits: bool) -> None:
    """For a kernel that a GPU has yet to run. JAX can be kept from reading its result only by waiting."""
    samples = {library_of(array): array for array in arrays}
    if samples.keys() == {"torch"} or device.name == "none":  # PyTorch reuses memory in the stream's order
        return
    event = _native.record_event(device.handle, stream)
    if event is None:  # a graph has captured the launch
        return
    _held.hold(device.place, stream, event, (arrays, owners))
    if "torch" in samples and "cupy" in samples:
        _join(device.place, stream, samples["torch"], samples["cupy"])
    if waits:
        _native.synchronize(device.handle, stream)
        _held.release()


def _join(place: int, stream: int, *arrays: Any) -> None:
    """If the launch is on one library's current stream, makes the other's wait for it, as sharing an array does."""
    by_stream = {current_stream(place, array): array for array in arrays}
    if stream in by_stream:
        for other in by_stream.keys() - {stream}:
            _dlpack.share(by_stream[stream], other)
