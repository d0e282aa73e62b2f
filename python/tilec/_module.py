"""Modules, which are loaded afresh for each device that their kernels come to run on."""

from __future__ import annotations

import functools
import hashlib
import importlib
import inspect
import keyword
import os
import sys
import textwrap
import weakref
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tilec import _native
from tilec._devices import Device, device_name, device_to_str, open_device
from tilec._errors import ArgumentError, DeviceError
from tilec._streams import current_stream

_Path = str | os.PathLike[str]


def _contents(path: str) -> bytes | None:
    """None if `path` names no regular file that can be read."""
    try:
        return Path(path).read_bytes() if os.path.isfile(path) else None
    except OSError:
        return None


class Parameter(NamedTuple):
    name: str
    annotation: str
    is_constant: bool
    is_array: bool  # by its annotation
    default: tuple[object, ...]  # empty if it has none


@dataclass(eq=False)
class _Loader:
    name: str
    data: bytes | None  # None leaves `name` to libtile
    is_file: bool
    device: str | None
    target: str | None
    include_dirs: tuple[bytes, ...]
    defines: tuple[bytes, ...]
    line_info: bool
    checked: bool
    loaded: dict[str, _native.ModuleHandle] = field(default_factory=dict)
    backward_names: dict[str, str | None] = field(default_factory=dict)
    backwards: dict[str, _native.Kernel | None] = field(default_factory=dict)
    descriptions: dict[str, tuple[str | None, tuple[Parameter, ...]]] = field(default_factory=dict)
    identity: str | None = None

    def __post_init__(self) -> None:
        _loaders.add(self)

    def __reduce__(self) -> tuple[object, ...]:
        options = self.device, self.target, self.include_dirs, self.defines, self.line_info, self.checked
        return _Loader, (self.name, self.data, self.is_file, *options)

    def __deepcopy__(self, _memo: object) -> _Loader:
        """Nothing in a module can change, so copies share its compiled code."""
        return self

    def open(self, place: int) -> Device:
        name = self.device or device_name(place)
        return open_device(name, None if name == "cpu" else self.target)

    def load_on(self, device: Device) -> _native.ModuleHandle:
        if device.name in self.loaded:
            return self.loaded[device.name]
        name, data, folders = os.fsencode(self.name), self.data, self.include_dirs
        if self.is_file and _contents(self.name) == data:
            data = None
        elif self.is_file:  # it has changed or gone since it was loaded for another device
            folders = (os.path.dirname(name), *folders)
        module = _native.load_module(device.handle, name, data, folders, self.defines, self.line_info, self.checked)
        return self.loaded.setdefault(device.name, module)  # another thread may have been quicker

    def load_first(self) -> _native.ModuleHandle:
        """On the host if it can be, since starting CUDA takes long and spoils a later fork."""
        try:
            return self.load_on(self.open(_native.PLACE_HOST))
        except DeviceError:  # a bundle with GPU code alone
            return self.load_on(self.open(_native.PLACE_ANY))

    def load_for(self, place: int, form: str | None) -> _native.ModuleHandle:
        """`form` is what is to be emitted, or None. Host arrays can stand in for a GPU's when emitting."""
        device = self.open(place)
        wants_gpu_code = form == "ptx" or (form is not None and self.target not in (None, "cpu"))
        if wants_gpu_code and device.target == "cpu":
            device = open_device("none", self.target)
        if form == "ptx" and device.target == "cpu":
            raise ArgumentError("the module's target is the CPU, which has no PTX; emit 'asm'")
        if place not in (_native.PLACE_ANY, device.place) and device.name != "none":
            where = "the host" if place == _native.PLACE_HOST else f"cuda:{place}"
            raise ArgumentError(f"the arrays are on {where}, but the module was loaded for {device.name}")
        return self.load_on(device)

    def kernel(self, name: str) -> _native.Kernel:
        """By its full name, so also one of an imported file."""
        kind, parameters = _native.find_kernel(self.load_first(), name)
        return kind(name, parameters, self)

    def backward_name(self, name: str) -> str | None:
        if name not in self.backward_names:
            self.backward_names[name] = _native.find_backward(self.load_first(), name)
        return self.backward_names[name]

    def backward_of(self, name: str) -> _native.Kernel | None:
        if name not in self.backwards:
            found = self.backward_name(name)
            self.backwards[name] = None if found is None else self.kernel(found)
        return self.backwards[name]

    def describe(self, name: str) -> tuple[str | None, tuple[Parameter, ...]]:
        if name not in self.descriptions:
            doc, rows = _native.describe_kernel(self.load_first(), name)
            self.descriptions[name] = doc and inspect.cleandoc(doc), tuple(map(Parameter._make, rows))
        return self.descriptions[name]

    def doc_of(self, name: str) -> str | None:
        return self.describe(name)[0]

    def signature_of(self, name: str) -> inspect.Signature:
        return _signature(self.describe(name)[1])

    def identify(self) -> str:
        """The same in any process that loads the same text with the same options, from whatever folder."""
        if self.identity is None:
            digest = hashlib.sha256(
                repr((self.device, self.target, self.defines, self.line_info, self.checked)).encode()
            )
            for text in (self.data, *map(_contents, self.imports())):
                digest.update(hashlib.sha256(text or b"").digest())
            self.identity = f"{os.path.basename(self.name)}@{digest.hexdigest()[:16]}"
        return self.identity

    def imports(self) -> list[str]:
        return [file for file in _native.list_files(self.load_first()) if file != self.name]

    def identity_of(self, name: str) -> str:
        _in_graphs.setdefault(self.identify(), self)
        return f"{name} in {self.identify()}"

    def current_stream(self) -> int:
        """For a launch with no arrays."""
        place = self.open(_native.PLACE_ANY).place
        return 0 if place == _native.PLACE_HOST else current_stream(place)


_loaders: weakref.WeakSet[_Loader] = weakref.WeakSet()
_in_graphs: dict[str, _Loader] = {}  # kept for good, since a graph holds only the name


@functools.cache
def find_kernel(identity: str) -> _native.Kernel:
    """One that a graph names, which another process may have saved."""
    name, _, wanted = identity.partition(" in ")
    module, _, digest = wanted.rpartition("@")
    loader = _in_graphs.get(wanted)
    if loader is None:
        with_this_name = [one for one in list(_loaders) if one.loaded and os.path.basename(one.name) == module]
        candidates = [*with_this_name, *_standard(module)]
        loader = next((one for one in candidates if one.identify().endswith(digest)), None)
    if loader is None:
        raise ArgumentError(f"the graph calls '{name}' of {module}; load that first, with the same text and options")
    _in_graphs[wanted] = loader
    return loader.kernel(name)


def _standard(name: str) -> list[_Loader]:
    loader = _Loader(name, None, False, None, None, (), (), False, False)
    try:
        loader.load_first()
    except OSError:
        return []
    return [loader]


class _Text(str):
    """Shown with no quotes."""

    def __repr__(self) -> str:
        return str(self)


def _signature(parameters: Iterable[Parameter]) -> inspect.Signature:
    """One with no default that follows one with a default can only be named, as Python sees it."""
    listed: list[inspect.Parameter] = []
    kind: Any = inspect.Parameter.POSITIONAL_OR_KEYWORD
    for name, annotation, _, _, default in parameters:
        if not default and listed and listed[-1].default is not inspect.Parameter.empty:
            kind = inspect.Parameter.KEYWORD_ONLY
        listed.append(
            inspect.Parameter(
                f"{name}_" if keyword.iskeyword(name) else name,
                kind,
                default=default[0] if default else inspect.Parameter.empty,
                annotation=_Text(annotation) or inspect.Parameter.empty,
            )
        )
    return inspect.Signature(listed)


class Module:
    """Its kernels and host functions are its attributes, and its items by name. Iterating gives them in order."""

    def __init__(self, loader: _Loader) -> None:
        _native.check_gpus(False)
        if "torch" in sys.modules:  # for graphs that are loaded later
            importlib.import_module("tilec.torch")
        listed = _native.list_kernels(loader.load_first())
        if loader.imports():  # before they can change
            loader.identify()
        self.__loader = loader
        self.__kernels = {name: kind(name, names, loader) for name, (kind, names) in listed.items()}
        for name, kernel in self.__kernels.items():
            setattr(self, name, kernel)

    if TYPE_CHECKING:  # at run time this would slow every lookup

        def __getattr__(self, name: str) -> Any: ...

    def __reduce__(self) -> tuple[object, ...]:
        return Module, (self.__loader,)

    def __getitem__(self, name: str) -> _native.Kernel:
        return self.__kernels[name]

    def __contains__(self, name: object) -> bool:
        return name in self.__kernels

    def __iter__(self) -> Iterator[_native.Kernel]:
        return iter(self.__kernels.values())

    def __repr__(self) -> str:
        return f"<tilec.Module {self.__loader.name}: {', '.join(self.__kernels)}>"


def _encode_dirs(folders: Iterable[_Path]) -> tuple[bytes, ...]:
    if isinstance(folders, str):
        raise ArgumentError("include_dirs must be a list of folders, not one str")
    return tuple(os.fsencode(os.path.abspath(folder)) for folder in folders)


def _encode_defines(defines: Mapping[str, object] | None) -> tuple[bytes, ...]:
    return tuple(f"{name}={value}".encode() for name, value in (defines or {}).items())


def load(
    path: _Path,
    *,
    device: object = None,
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
    exists = os.path.exists(path)
    name = os.path.abspath(path) if exists else os.fspath(path)
    data = _contents(name)
    options = target, _encode_dirs(include_dirs), _encode_defines(defines), line_info, checked
    try:
        return Module(_Loader(name, data, data is not None, device_to_str(device), *options))
    except OSError as error:
        if exists:
            raise
        raise FileNotFoundError(*error.args) from None


def loads(
    source: str | bytes,
    *,
    name: str = "<string>",
    device: object = None,
    target: str | None = None,
    include_dirs: Iterable[_Path] = (),
    defines: Mapping[str, object] | None = None,
    line_info: bool = False,
    checked: bool = False,
) -> Module:
    """As `load`, from source text, which may be indented as a whole, or a bundle's bytes. Messages call it `name`."""
    data = textwrap.dedent(source).encode() if isinstance(source, str) else source
    options = target, _encode_dirs(include_dirs), _encode_defines(defines), line_info, checked
    return Module(_Loader(name, data, False, device_to_str(device), *options))
