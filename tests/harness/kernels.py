"""Loads modules and runs their kernels on NumPy arrays."""

import contextlib
import ctypes as c
import functools
import os
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from harness.arguments import Arguments, fetch_result
from harness.devices import Place
from harness.libtile import (
    DEFAULT_GRID,
    FORMATS,
    Buffer,
    DeviceOpts,
    Grid,
    ModuleOpts,
    Printer,
    Result,
    TileError,
    call,
    create,
    library,
)
from harness.ptxas import assemble_each, find_ptxas, lacks_libdevice


def strings(items: Sequence[str | Path]) -> tuple[Any, int]:
    return (c.c_char_p * len(items))(*map(os.fsencode, items)), len(items)


class Device:
    def __init__(self, place: Place) -> None:
        self.kind, self.target = place.kind, place.target
        self.output = bytearray()
        self.modules: list[c.c_void_p] = []
        self.printer = Printer(lambda _, text, length: self.output.extend(c.string_at(text, length)))
        opts = DeviceOpts(c.sizeof(DeviceOpts), self.target.encode(), print=self.printer)
        self.handle = create("tile_device_open", self.kind.encode(), c.byref(opts))

    def load(
        self,
        source: str | Path,
        defines: Mapping[str, object] | None = None,
        include: Sequence[Path] = (),
        checked: bool = False,
        line_info: bool = False,
    ) -> "Module":
        assignments = [f"{name}={value}" for name, value in (defines or {}).items()]
        opts = ModuleOpts(c.sizeof(ModuleOpts), *strings(include), *strings(assignments), line_info, checked)
        if isinstance(source, Path) or re.fullmatch(r"[\w.]+", source):
            handle = create("tile_module_load", self.handle, os.fsencode(source), c.byref(opts))
        else:
            text = textwrap.dedent(source).encode()
            handle = create("tile_module_load_data", self.handle, text, len(text), c.byref(opts))
        self.modules.append(handle)
        # Checks and line information may cost registers.
        return Module(self, handle, may_spill=checked or line_info or not str(source).startswith("kernels."))

    def printed(self) -> str:
        """What kernels have printed since the last call."""
        text = self.output.decode()
        self.output.clear()
        return text

    def free_modules(self) -> None:
        self.output.clear()
        while self.modules:
            library().tile_module_free(self.modules.pop())


@functools.cache
def open_device(place: Place) -> Device:
    return Device(place)


@dataclass(frozen=True)
class Module:
    device: Device
    handle: c.c_void_p
    may_spill: bool

    def __getitem__(self, name: str) -> "Kernel":
        return Kernel(self, create("tile_module_kernel", self.handle, name.encode()))

    def __getattr__(self, name: str) -> "Kernel":
        if name.startswith("__"):
            raise AttributeError(name)
        return self[name]


@dataclass(frozen=True)
class Kernel:
    module: Module
    handle: c.c_void_p

    def __call__(self, /, *values: Any, grid: int | tuple[int, ...] | None = None, **named: Any) -> Any:
        """A host function gives copies of its results."""
        device, returned = self.module.device, None
        extents = DEFAULT_GRID if grid is None else (*(grid if isinstance(grid, tuple) else [grid]), 1, 1)
        with self.packed(values, named) as (arguments, args):
            try:
                if grid is None and library().tile_kernel_is_host(self.handle):
                    returned = self.results(args)
                else:
                    call("tile_launch", self.handle, Grid(*extents[:3]), args, len(args), None)
                call("tile_synchronize", device.handle, None)
            finally:  # a kernel whose assert failed has still written
                for mirror in arguments.mirrors.values():
                    mirror.copy_back()
            if device.kind == "emu" and find_ptxas():
                assemble_each(self.text("ptx", args), self.module.may_spill)
        return returned

    def results(self, args: Any) -> Any:
        device, results = self.module.device.handle, (Result * 64)()
        count = c.c_size_t(len(results))
        call("tile_call", self.handle, args, len(args), None, results, c.byref(count))
        try:
            arrays = tuple(fetch_result(device, result) for result in results[: count.value])
        finally:
            library().tile_results_free(device, results, count, None)
        return None if not arrays else arrays[0] if results[0].name == b"result" else arrays

    def emit(self, form: str, /, *values: Any, **named: Any) -> str:
        """`form` is "ir", "passes", "llvm", "ptx" (assembly on the CPU) or "explain"."""
        with self.packed(values, named) as (_, args):
            text = self.text(form, args)
        if form == "ptx" and self.module.device.kind != "cpu":
            assemble_each(text, self.module.may_spill)
        return text

    def text(self, form: str, args: Any) -> str:
        buffer = Buffer()
        call("tile_emit", self.handle, args, len(args), FORMATS.index(form), c.byref(buffer))
        text: str = buffer.data.decode()
        library().tile_buffer_free(c.byref(buffer))
        return text

    @contextlib.contextmanager
    def packed(self, values: Sequence[Any], named: Mapping[str, Any]) -> Iterator[tuple[Arguments, Any]]:
        with contextlib.ExitStack() as cleanup:
            arguments = Arguments(self.module.device.handle, self.module.handle, cleanup)
            try:
                yield arguments, arguments.pack([*values, *named.values()], [*[None] * len(values), *named])
            except TileError as error:
                if lacks_libdevice(str(error)):
                    pytest.skip("GPU math needs libdevice, from a CUDA toolkit")
                raise
