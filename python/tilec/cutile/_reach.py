"""Finds the bindings that host Python may read in a static_eval, from its bytecode, and guards them."""

from __future__ import annotations

import dis
import functools
import inspect
import sys
from collections.abc import Iterator, Sequence
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from tilec.cutile._guards import UNBOUND, Guards
from tilec.cutile._standins import Held

_UNWATCHED = sys.stdlib_module_names | {"tilec", "numpy", "torch", "jax", "cupy"}
_ATOMS = (int, float, str, bytes, type(None), Held)
_CONSTRUCTORS = ("__init__", "__post_init__", "__new__")
# What the standard library's wrappers call.
_WRAPPED: dict[type, tuple[str, ...]] = {
    MethodType: ("__self__", "__func__"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget",),
    functools.cached_property: ("func",),
    functools.partial: ("func", "args", "keywords"),
    FunctionType: ("__defaults__", "__kwdefaults__"),
}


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


@functools.lru_cache(maxsize=256)
def paths_read(code: CodeType) -> set[tuple[str, ...]]:
    return set(map(tuple, _loads(code)))


@functools.lru_cache(maxsize=256)
def _operands(code: CodeType, *opnames: str) -> frozenset[str]:
    own = frozenset(step.argval for step in dis.get_instructions(code) if step.opname in opnames)
    return own.union(*(_operands(inner, *opnames) for inner in code.co_consts if isinstance(inner, CodeType)))


def _is_users(value: Any) -> bool:
    """Of a module, a class or a function."""
    module = value.__name__ if isinstance(value, ModuleType) else value.__module__
    return str(module).partition(".")[0] not in _UNWATCHED


class _Reach:
    """A dotted name is followed exactly. What it ends in may be passed anywhere, so there, every attribute counts that
    any of the code reads. State that the code keeps for itself is left out, since it would never hold."""

    def __init__(self, guards: Guards) -> None:
        self._guards = guards
        self._seen: dict[int, object] = {}
        self.pending: list[object] = []
        self._read: set[str] = set()
        self._written: set[str] = set()

    def follow(self, value: object, attributes: Sequence[str]) -> None:
        for name in attributes:
            if value is UNBOUND or isinstance(value, _ATOMS):
                return
            found = UNBOUND if name in self._written else self._guards.attribute(value, name)
            if found is UNBOUND or (isinstance(value, type) and hasattr(found, "__get__")):
                break  # a method, say, which is given its owner
            value = found
        self.pending.append(value)

    def scan(self, code: CodeType) -> None:
        self._read |= _operands(code, "LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
        if code.co_name not in _CONSTRUCTORS:
            self._written |= _operands(code, "STORE_ATTR")
        self.pending += [sys.modules.get(name) for name in _operands(code, "IMPORT_NAME")]

    def _enter(self, value: Any) -> None:
        if isinstance(value, tuple | list | set | frozenset | dict):
            self.pending += value.values() if isinstance(value, dict) else value
        for kind, parts in _WRAPPED.items():
            if isinstance(value, kind):
                self.pending += [getattr(value, part) for part in parts]
        if isinstance(value, FunctionType) and _is_users(value):
            self.scan(value.__code__)
            stored = _operands(value.__code__, "STORE_GLOBAL", "STORE_DEREF")
            for name, *attributes in paths_read(value.__code__):
                if name not in stored:
                    self.follow(self._guards.name(value, name), attributes)
        elif isinstance(value, type):
            self.pending += value.__bases__
            self.pending += [
                method for name, method in vars(value).items() if name.startswith("__") and inspect.isfunction(method)
            ]
        self.pending += [type(value), inspect.getattr_static(value, "__wrapped__", None)]

    def _visit_attributes(self, owner: Any, done: set[tuple[int, str]]) -> None:
        slots = () if isinstance(owner, type) else getattr(type(owner), "__slots__", ())
        namespace = getattr(owner, "__dict__", ())
        for name in self._read - self._written:
            if (name in namespace or name in slots) and (id(owner), name) not in done:
                done.add((id(owner), name))
                self.pending.append(self._guards.attribute(owner, name))

    def finish(self) -> None:
        done: set[tuple[int, str]] = set()
        while self.pending:
            while self.pending:
                value = self.pending.pop()
                is_new = not isinstance(value, _ATOMS) and id(value) not in self._seen
                if is_new and (not isinstance(value, type | ModuleType) or _is_users(value)):
                    self._seen[id(value)] = value
                    self._enter(value)
            for owner in self._seen.values():
                self._visit_attributes(owner, done)


def watch(guards: Guards, code: CodeType, scope: dict[str, Any]) -> None:
    """For an expression, given the values of its names."""
    reach = _Reach(guards)
    reach.scan(code)
    for name, *attributes in paths_read(code):
        reach.follow(scope[name], attributes)
    reach.finish()
