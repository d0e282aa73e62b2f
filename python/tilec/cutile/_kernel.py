"""Kernels. Each gets a module of one line, which calls the Python function; the compiler asks for all the rest."""

from __future__ import annotations

import dataclasses
import linecache
import os
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any, NamedTuple

from tilec import _native
from tilec._devices import Device, device_name, open_device
from tilec._errors import ArgumentError, CompileError
from tilec._module import _Loader
from tilec._streams import current_stream, stream_handle
from tilec.cutile._errors import TileError, TileInternalError, as_written, classify
from tilec.cutile._lender import Code, Lender
from tilec.cutile._parameters import FIX, Flattening, Parameter, is_run_time, read_parameters
from tilec.cutile._source import identifier
from tilec.cutile._types import ByTarget

_POWERS = (1, 2, 4, 8, 16, 32)
_HINTS = {"num_ctas": _POWERS[:-1], "occupancy": range(1, 33), "opt_level": range(4), "num_worker_warps": _POWERS}
_DLPACK_GPU = (2, 13)  # its own memory, and managed
_OPTIONS = ("grid", "stream", "dependent")
_LITERALS: frozenset[type] = frozenset({int, float, bool, complex, str, type(None)})

_REMEMBERED = 256  # a program may make new constants without end

# The types that a launch takes as they are for a parameter; what converts another, or gives NotImplemented; and values
# that it has converted, by their ids, each with its result.
_Rule = tuple[set[type], Callable[[object], object], dict[int, tuple[object, object]]]


class _Plan(NamedTuple):
    """What the extension launches by."""

    guards: Sequence[object]
    kernel: _native.Kernel | None  # None if the language's annotations cannot say what Python's do
    layout: tuple[object, ...] | None  # the tuples among the arguments that are split, with None for each parameter
    rules: tuple[_Rule, ...]
    printers: Sequence[object]


@dataclass
class Settings:
    line_info: bool = False
    checked: bool = False


settings = Settings()


@dataclass(eq=False)
class _EmbeddingLoader(_Loader):
    lender: Lender = dataclasses.field(default_factory=Lender)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._answer = self.lender.answer  # which the modules borrow
        # The text does not say what the kernel does, so no other kernel can stand for this one in a graph.
        self.identity = f"{os.path.basename(self.name)}@{uuid.uuid4().hex}"

    def load_on(self, device: Device) -> _native.ModuleHandle:
        module = super().load_on(device)
        _native.embed(module, self._answer)
        return module


def _constant_rule(lender: Lender) -> _Rule:
    plain, known = set(_LITERALS), dict[int, tuple[object, object]]()

    def convert(value: object) -> object:
        converted: object
        if isinstance(value, tuple):
            converted = tuple(item if type(item) in plain else convert(item) for item in value)
        elif found := known.get(id(value)):  # an item of a new tuple
            return found[1]
        else:
            converted = _native.function(lender.name_of(Code(lender.express(value))))
        if len(known) >= _REMEMBERED:
            known.clear()
        known[id(value)] = value, converted
        return converted

    return plain, convert, known


def _run_time_rule() -> _Rule:
    plain: set[type] = set()

    def convert(value: object) -> object:
        if isinstance(value, tuple):
            return value if all(convert(item) is not NotImplemented for item in value) else NotImplemented
        if not is_run_time(value):
            return NotImplemented
        plain.add(type(value))
        return value

    return plain, convert, {}


class _Program:
    """A kernel's code, for as long as the names that it has read keep their values."""

    def __init__(self, function: FunctionType, parameters: dict[str, Parameter], hints: str) -> None:
        self.lender = Lender()
        self._function, self._parameters, self._hints = function, parameters, hints
        self.place = function.__code__.co_filename, max(function.__code__.co_firstlineno, 1 + bool(hints))
        self._general: list[_native.Kernel] = []  # the first counts, if threads have made several
        self._leaves: dict[str, Parameter] = {}
        parts = [self._split(f"{name}__" if name in _OPTIONS else name, one) for name, one in parameters.items()]
        layout = tuple(layout for layout, _ in parts)
        leaves = self._leaves.values()
        is_direct = all(leaf.annotation is not None for leaf in leaves)
        self.plan = _Plan(
            self.lender.guards.rows,
            self._make_direct([text for _, text in parts]) if is_direct else None,
            layout if any(layout) else None,
            tuple(
                _constant_rule(self.lender) if leaf.annotation == "Constant" else _run_time_rule() for leaf in leaves
            ),
            self.lender.printers,
        )

    def _split(self, name: str, parameter: Parameter) -> tuple[object, str]:
        """A tuple whose items need different annotations becomes several parameters. Gives its layout and its value."""
        if parameter.annotation is None and parameter.items and None not in parameter.items:
            parts = [self._split(f"{name}__{at}", item) for at, item in enumerate(parameter.items) if item]
            return tuple(layout for layout, _ in parts), f"({''.join(f'{text}, ' for _, text in parts)})"
        self._leaves[name] = parameter
        sizes = "".join(f", {name}__{what}" for what in parameter.static_axes)
        return None, f"{self.lender.name_of(FIX)}({name}{sizes})" if sizes else name

    def _make(self, parameters: dict[str, str], call: str) -> _native.Kernel:
        name, (file, line) = identifier(self._function.__name__), self.place
        listed = ", ".join(f"{parameter}: {rest}" if rest else parameter for parameter, rest in parameters.items())
        heading = f"@hints({self._hints})\n" * bool(self._hints)
        text = "\n" * (line - 1 - bool(heading)) + f"{heading}kernel {name}({listed}): return {call}\n"
        options = None, None, (), (), settings.line_info, settings.checked
        return _native.Kernel(
            name, tuple(parameters), _EmbeddingLoader(file, text.encode(), False, *options, lender=self.lender)
        )

    def _make_direct(self, arguments: list[str]) -> _native.Kernel:
        """Static extents and strides are further Constants, which default to them."""
        parameters = {name: leaf.annotation or "" for name, leaf in self._leaves.items()}
        for name, leaf in self._leaves.items():
            for what, axes in leaf.static_axes.items():
                pairs = "".join(f"{axis}, {name}.{what}[{axis}], " for axis in axes)
                parameters[f"{name}__{what}"] = f"Constant = ({pairs})"
        return self._make(parameters, f"{self.lender.name_of(self._function)}({', '.join(arguments)})")

    def general(self, args: tuple[object, ...]) -> tuple[_native.Kernel, tuple[object, ...]]:
        """A kernel that takes any arguments, and what to give it for these."""
        name = self._function.__name__
        if not isinstance(args, tuple | list) or len(args) != len(self._parameters):
            given = f"{len(args)}" if isinstance(args, tuple | list) else f"a {type(args).__name__}"
            raise ArgumentError(f"'{name}' takes a tuple of {len(self._parameters)} arguments, got {given}")
        flat, texts = Flattening(self.lender), []
        for position, (value, (own, parameter)) in enumerate(zip(args, self._parameters.items(), strict=True)):
            try:
                texts.append(flat.add(value, parameter))
            except (ArgumentError, TileError) as error:
                raise ArgumentError(f"argument #{position} ('{own}') of '{name}': {error}") from None
        if not self._general:
            parameters = {"narrow": "", "wide": "IndexedWithInt64", "arguments": "Constant"}
            self._general.append(
                self._make(parameters, f"{self.lender.name_of(self._function)}(*arguments(narrow, wide))")
            )
        join = Code(f"lambda narrow, wide: ({''.join(f'{text}, ' for text in texts)})")
        return self._general[0], (tuple(flat.narrow), tuple(flat.wide), _native.function(self.lender.name_of(join)))


def _place(value: Any) -> int:
    """Of the first array in it."""
    if isinstance(value, tuple | list):
        return next((place for place in map(_place, value) if place != _native.PLACE_ANY), _native.PLACE_ANY)
    if not hasattr(type(value), "__dlpack_device__"):
        return _native.PLACE_ANY
    kind, ordinal = value.__dlpack_device__()
    return int(ordinal) if kind in _DLPACK_GPU else _native.PLACE_HOST


class kernel:
    """Makes a kernel of a function, for `launch`. It is a decorator, with or without hints."""

    def __new__(cls, function: FunctionType | None = None, /, **hints: object) -> Any:
        return super().__new__(cls) if function is not None else lambda function: cls(function, **hints)

    def __init__(self, function: FunctionType | None = None, /, **hints: Any) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(f"a kernel is made of a Python function, not of a {type(function).__name__}")
        linecache.checkcache(function.__code__.co_filename)
        linecache.getlines(function.__code__.co_filename, function.__globals__)  # the file may change later
        self._pyfunc, self._parameters = function, read_parameters(function)
        self.__name__, self.__doc__ = function.__name__, function.__doc__
        self._by_hints: dict[str, list[_Program]] = {}  # none is dropped, since a graph may hold its code
        self._set_hints(hints)

    def _set_hints(self, hints: dict[str, Any]) -> None:
        for name, hint in hints.items():
            if name not in _HINTS:
                raise TypeError(f"a kernel's hints are {', '.join(_HINTS)}; not {name}")
            for value in hint.values.values() if isinstance(hint, ByTarget) else [hint]:
                if value is not None and value not in _HINTS[name]:
                    raise ValueError(f"{name} must be in {_HINTS[name]}, not {value!r}")
        self._hints = hints
        self._plan: _Plan | None = None

    def replace_hints(self, **hints: object) -> kernel:
        """A kernel with these hints in place of the same ones here. The two share what has been compiled."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other._set_hints(self._hints | hints)
        return other

    def __call__(self, *_args: object, **_named: object) -> None:
        raise TypeError(f"a kernel is not called; write launch(stream, grid, {self.__name__}, arguments)")

    def __repr__(self) -> str:
        return f"<tile kernel {self.__name__}>"

    def emit(self, form: Any, /, *args: object) -> str:
        """As tilec.Kernel.emit: the "ptx", "explanation" and so on for these arguments."""
        return str(self._perform(lambda target, values: target.emit(form, *values), args))

    def _perform(self, action: Callable[[_native.Kernel, tuple[object, ...]], object], args: tuple[object, ...]) -> Any:
        try:
            return action(*_native.resolve_launch(self, args))
        except CompileError as error:
            explained = self._explain(error, args)
        raise explained

    # The extension calls the rest.

    def _make_plan(self) -> _Plan:
        text = ", ".join(f"{name}={value}" for name, value in sorted(self._hints.items()) if value is not None)
        programs = self._by_hints.setdefault(text, [])
        program = next((program for program in programs[::-1] if program.lender.guards.renew()), None)
        if program is None:
            program = _Program(self._pyfunc, self._parameters, text)
            programs.append(program)
        self._program, self._plan = program, program.plan
        return program.plan

    def _find_stream(self, stream: object, args: tuple[object, ...]) -> int | None:
        try:
            return stream_handle(stream)
        except ArgumentError:
            if _place(args) >= 0:
                raise
        return None

    def _deliver(self, stream: int | None, args: tuple[object, ...]) -> None:
        """The program will wait for the GPU in its own way, and then expect to have seen what was printed."""
        device = open_device(device_name(_place(args)), None)
        if device.place != _native.PLACE_HOST:
            stream = current_stream(device.place) if stream is None else stream
            if _native.record_event(device.handle, stream) is not None:  # no graph is capturing it
                _native.synchronize(device.handle, stream)

    def _generalize(self, args: tuple[object, ...]) -> tuple[_native.Kernel, tuple[object, ...]]:
        return self._program.general(args)

    def _explain(self, error: BaseException, args: tuple[object, ...]) -> BaseException:
        """cuTile's exception for one of tilec's."""
        if not isinstance(error, CompileError):
            return error
        self._program.general(args)  # an annotation that does not suit its argument says so itself
        if isinstance(error, TileError):
            return error
        cause, message = self._program.lender.take_error(str(error))
        kind = (
            classify(message) if cause is None else type(cause) if isinstance(cause, TileError) else TileInternalError
        )
        explained = kind(as_written(message, self._program.place))
        explained.__cause__ = cause.__cause__ if isinstance(cause, TileError) else cause
        return explained
