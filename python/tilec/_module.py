"""Modules, which are loaded afresh for each device that their kernels come to run on."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tilec import _native
from tilec._devices import Device, device_name, open_device
from tilec._errors import ArgumentError, DeviceError

_Path = str | os.PathLike[str]


@dataclass
class _Loader:
    name: str
    data: bytes | None
    device: str | None
    target: str | None
    include_dirs: tuple[bytes, ...]
    defines: tuple[bytes, ...]
    line_info: bool
    checked: bool
    loaded: dict[str, _native.ModuleHandle] = field(default_factory=dict)

    def open(self, place: int) -> Device:
        name = self.device or device_name(place)
        return open_device(name, None if name == "cpu" else self.target)

    def load_on(self, device: Device) -> _native.ModuleHandle:
        if device.name in self.loaded:
            return self.loaded[device.name]
        options = self.include_dirs, self.defines, self.line_info, self.checked
        module = _native.load_module(device.handle, os.fsencode(self.name), self.data, *options)
        return self.loaded.setdefault(device.name, module)  # another thread may have been quicker

    def load_first(self) -> _native.ModuleHandle:
        """On the host if it can be, since starting CUDA takes long and spoils a later fork."""
        try:
            return self.load_on(self.open(_native.PLACE_HOST))
        except DeviceError:  # a bundle with GPU code alone
            return self.load_on(self.open(_native.PLACE_ANY))

    def load_for(self, place: int) -> _native.ModuleHandle:
        device = self.open(place)
        if place not in (_native.PLACE_ANY, device.place) and device.name != "none":
            where = "the host" if place == _native.PLACE_HOST else f"cuda:{place}"
            raise ArgumentError(f"the arrays are on {where}, but the module was loaded for {device.name}")
        return self.load_on(device)


class Module:
    """Its kernels are its attributes, and its items by name. Iterating gives them in order."""

    def __init__(self, loader: _Loader) -> None:
        listed = _native.list_kernels(loader.load_first())
        self.__name = loader.name
        self.__kernels = {name: _native.Kernel(name, names, loader.load_for) for name, names in listed.items()}
        for name, kernel in self.__kernels.items():
            setattr(self, name, kernel)

    if TYPE_CHECKING:  # at run time this would slow every lookup

        def __getattr__(self, name: str) -> _native.Kernel: ...

    def __getitem__(self, name: str) -> _native.Kernel:
        return self.__kernels[name]

    def __iter__(self) -> Iterator[_native.Kernel]:
        return iter(self.__kernels.values())

    def __repr__(self) -> str:
        return f"<tilec.Module {self.__name}: {', '.join(self.__kernels)}>"


def _encode_dirs(folders: Iterable[_Path]) -> tuple[bytes, ...]:
    if isinstance(folders, str):
        raise ArgumentError("include_dirs must be a list of folders, not one str")
    return tuple(os.fsencode(os.path.abspath(folder)) for folder in folders)


def _encode_defines(defines: Mapping[str, object] | None) -> tuple[bytes, ...]:
    return tuple(f"{name}={value}".encode() for name, value in (defines or {}).items())


def load(
    path: _Path,
    *,
    device: str | None = None,
    target: str | None = None,
    include_dirs: Iterable[_Path] = (),
    defines: Mapping[str, object] | None = None,
    line_info: bool = False,
    checked: bool = False,
) -> Module:
    """Loads a source file, a bundle, or a standard-library module such as "kernels.matmul".

    Kernels run where their arrays are, unless `device` ties the module to one. The values of `defines` are
    expressions in the tile language, or objects that print as one.
    """
    name = os.path.abspath(path) if os.path.exists(path) else os.fspath(path)
    folders = _encode_dirs(include_dirs)
    return Module(_Loader(name, None, device, target, folders, _encode_defines(defines), line_info, checked))


def loads(
    source: str | bytes,
    *,
    name: str = "<string>",
    device: str | None = None,
    target: str | None = None,
    include_dirs: Iterable[_Path] = (),
    defines: Mapping[str, object] | None = None,
    line_info: bool = False,
    checked: bool = False,
) -> Module:
    """As `load`, from source text or a bundle's bytes. `name` is the file that it pretends to be."""
    data = source.encode() if isinstance(source, str) else source
    folders = _encode_dirs(include_dirs)
    return Module(_Loader(name, data, device, target, folders, _encode_defines(defines), line_info, checked))
