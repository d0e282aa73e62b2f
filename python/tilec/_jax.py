"""Writing JAX's arrays, which JAX takes to be immutable, and so neither orders nor keeps apart."""

import contextlib
import sys
import traceback
from typing import Any


def _is_in_callback() -> bool:
    return any(frame.f_globals.get("__name__") == "jax._src.callback" for frame, _ in traceback.walk_stack(None))


def prepare_writes(kernel: str, written: list[Any]) -> None:
    """Waits for all that JAX has pending on the device, since any of it may read these arrays."""
    if _is_in_callback():  # what is pending waits for us
        return
    devices = written[0].devices()
    for other in sys.modules["jax"].live_arrays(next(iter(devices)).platform):
        with contextlib.suppress(RuntimeError):  # deleted since, or failed, which is for its own reader to hear
            if not devices.isdisjoint(other.devices()):
                other.block_until_ready()


def note_write(array: Any) -> None:
    """Once the kernel has ended. JAX keeps the copy that a read brings to the host, and cannot be made to drop it."""
    if getattr(array, "_npy_value", None) is not None:
        with sys.modules["jax"].ensure_compile_time_eval():
            array._npy_value = array.copy()._value
