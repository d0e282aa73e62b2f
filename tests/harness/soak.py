"""Launches one kernel many times on a GPU, alone and beside a competing stream, and compares the runs' bits."""

import ctypes as c
import functools
from typing import Any

import numpy as np
import pytest

from harness.arguments import Mirror
from harness.kernels import Device, Kernel
from harness.libtile import DEFAULT_GRID, Grid, LaunchOpts, call

LAUNCHES = 50  # alone, and as many again with a competitor
NON_BLOCKING = 1

# It takes some of the SMs and much of the memory's bandwidth, for longer than most kernels run.
COMPETITOR = """
kernel churn(x, laps: int):
    for lap in range(laps):
        for i in range(bid(0), num_tiles(x, 0, 8192), num_blocks(0)):
            store(x, i, load(x, i, 8192) + 1)
"""


@functools.cache
def new_stream() -> c.c_void_p:
    stream = c.c_void_p()
    if c.CDLL("libcuda.so.1").cuStreamCreate(c.byref(stream), NON_BLOCKING):
        pytest.fail("cannot make a stream")
    return stream


def launch(kernel: Kernel, args: Any, grid: tuple[int, ...], stream: c.c_void_p | None = None) -> None:
    opts = LaunchOpts(c.sizeof(LaunchOpts), stream)
    call("tile_launch", kernel.handle, Grid(*grid), args, len(args), c.byref(opts))


def contents(device: Device, mirror: Mirror, into: Any) -> Any:
    call("tile_copy", device.handle, c.c_void_p(into.ctypes.data), mirror.memory, into.nbytes, None)
    return into


def soak(kernel: Kernel, /, *values: Any, grid: tuple[int, int, int] = DEFAULT_GRID, **named: Any) -> None:
    """Each run starts from the same arrays."""
    device = kernel.module.device
    churn = device.load(COMPETITOR).churn
    with kernel.packed(values, named) as (arguments, args), churn.packed([np.zeros(2**22, "i4"), 8], {}) as (_, load):
        launch(churn, load, (1, 1, 1))  # compiled now, it will not hold up a launch later
        launch(kernel, args, grid)
        first = {m: contents(device, m, np.empty(len(m.image), "u1")) for m in arguments.mirrors.values()}
        written = {mirror: (bits, bits.copy()) for mirror, bits in first.items() if bits.tobytes() != mirror.image}
        differing = 0
        for run in range(2 * LAUNCHES):
            for mirror in written:
                call("tile_copy", device.handle, mirror.memory, mirror.image, len(mirror.image), None)
            if run >= LAUNCHES:
                launch(churn, load, (16 << run % 5, 1, 1), new_stream())
            launch(kernel, args, grid)
            differing += any(not np.array_equal(contents(device, m, now), bits) for m, (bits, now) in written.items())
            call("tile_synchronize", device.handle, new_stream())
    if not written:
        pytest.skip("the kernel changed nothing")
    if differing:
        pytest.fail(f"{differing} of {2 * LAUNCHES} runs differ from the first", pytrace=False)
