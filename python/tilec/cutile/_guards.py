"""The bindings that compiled code depends on. Each launch checks that they still hold."""

from __future__ import annotations

import builtins
import dis
import inspect
import sys
from collections.abc import Iterator, Mapping
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

# What a guard holds for a name that is not bound.
UNBOUND: Any = NotImplemented

_Holder = Mapping[str, Any] | CellType
_UNWATCHED = sys.stdlib_module_names | {"tilec", "numpy", "torch", "jax", "cupy"}


def _content(holder: _Holder, name: str) -> Any:
    if not isinstance(holder, CellType):
        return holder.get(name, UNBOUND)
    try:
        return holder.cell_contents
    except ValueError:
        return UNBOUND


def _is_same(a: Any, b: Any) -> bool:
    if type(a) is tuple is type(b):
        return len(a) == len(b) and all(map(_is_same, a, b))
    return a is b or (type(a) is type(b) and type(a) in (int, float, str) and repr(a) == repr(b))


def _loads(code: CodeType) -> Iterator[list[str]]:
    """Each name from outside that the code reads, with the attributes that it goes on to."""
    path: list[str] = []
    for instruction in dis.get_instructions(code):
        if path and instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            path.append(instruction.argval)
        elif instruction.opname != "EXTENDED_ARG":
            if path:
                yield path
            is_free = instruction.opname == "LOAD_DEREF" and instruction.argval in code.co_freevars
            path = [instruction.argval] if is_free or instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") else []
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from (path for path in _loads(inner) if path[0] not in (*code.co_cellvars, *code.co_varnames))


def paths_read(code: CodeType) -> set[tuple[str, ...]]:
    return set(map(tuple, _loads(code)))


class Guards:
    def __init__(self) -> None:
        self.rows: list[tuple[_Holder, str, object]] = []  # which the extension reads
        self._known: set[tuple[int, str]] = set()

    def _read(self, owner: object, holder: _Holder, name: str) -> Any:
        """`owner` lasts as long as `holder`, and stands for it."""
        value = _content(holder, name)
        if (id(owner), name) not in self._known:
            self._known.add((id(owner), name))
            self.rows.append((holder, sys.intern(name), value))
        return value

    def name(self, function: FunctionType, name: str) -> Any:
        """What the function finds under a name that is not local, or UNBOUND."""
        free = function.__code__.co_freevars
        if name in free:
            cell = (function.__closure__ or ())[free.index(name)]
            return self._read(cell, cell, name)
        value = self._read(function.__globals__, function.__globals__, name)
        return vars(builtins).get(name, UNBOUND) if value is UNBOUND else value

    def attribute(self, owner: object, name: str) -> Any:
        """As it is stored, so a descriptor is not called."""
        if not isinstance(owner, type):
            namespace = inspect.getattr_static(owner, "__dict__", None) and getattr(owner, "__dict__", None)
            is_ours = isinstance(owner, ModuleType) and owner.__name__.startswith("tilec.")
            if not isinstance(namespace, dict):
                return UNBOUND
            return namespace.get(name, UNBOUND) if is_ours else self._read(namespace, namespace, name)
        found = (self._read(base, vars(base), name) for base in owner.__mro__)
        return next((value for value in found if value is not UNBOUND), UNBOUND)

    def _watch_function(self, function: FunctionType, seen: set[object]) -> None:
        stores = ("STORE_GLOBAL", "STORE_DEREF")  # its own state, which would never hold
        stored = {step.argval for step in dis.get_instructions(function) if step.opname in stores}
        for name, *attributes in paths_read(function.__code__):
            if name not in stored:
                self.watch(self.name(function, name), attributes, seen)

    def watch(self, value: Any, attributes: list[str], seen: set[object]) -> None:
        """Guards what host code reads from a value: those attributes in turn, and what a function there reads."""
        for attribute in attributes:
            if value is not UNBOUND and not isinstance(value, FunctionType):
                value = self.attribute(value, attribute)
        value = value.__func__ if isinstance(value, staticmethod | classmethod) else value
        is_users = isinstance(value, FunctionType) and str(value.__module__).partition(".")[0] not in _UNWATCHED
        if is_users and value not in seen:
            seen.add(value)
            self._watch_function(value, seen)

    def renew(self) -> bool:
        """Whether all hold, if an equal number, string or tuple counts as the same."""
        now = [(holder, name, _content(holder, name)) for holder, name, _ in self.rows]
        if not all(_is_same(old[2], new[2]) for old, new in zip(self.rows, now, strict=False)):
            return False
        self.rows[: len(now)] = now
        return True
