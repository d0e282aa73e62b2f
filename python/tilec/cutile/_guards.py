"""The bindings that compiled code depends on. Each launch checks that they still hold."""

from __future__ import annotations

import builtins
import inspect
import sys
from collections.abc import Mapping
from types import CellType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

# What a guard holds for a name that is not bound.
UNBOUND: Any = NotImplemented


class _Slots:
    """The namespace of an object that has __slots__."""

    def __init__(self, owner: object) -> None:
        self._owner = owner

    def __getitem__(self, name: str) -> Any:
        return getattr(self._owner, name, UNBOUND)

    def get(self, name: str, _default: object) -> Any:
        return self[name]


_Holder = Mapping[str, Any] | CellType | _Slots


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


class Guards:
    def __init__(self) -> None:
        self.rows: list[tuple[_Holder, str, object]] = []  # which the extension reads
        self._known: dict[tuple[int, str], object] = {}

    def _read(self, owner: object, holder: _Holder, name: str) -> Any:
        """`owner` lasts as long as `holder`, and stands for it.

        A name that is rebound during a compile gets a second row, so that code made of both values is not used again.
        """
        value, key = _content(holder, name), (id(owner), name)
        if key not in self._known or self._known[key] is not value:
            self._known[key] = value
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
            if hasattr(type(owner), "__slots__") and isinstance(getattr(type(owner), name, None), MemberDescriptorType):
                return self._read(owner, _Slots(owner), name)
            namespace = inspect.getattr_static(owner, "__dict__", None) and getattr(owner, "__dict__", None)
            is_ours = isinstance(owner, ModuleType) and owner.__name__.startswith("tilec.")
            if not isinstance(namespace, dict):
                return UNBOUND
            return namespace.get(name, UNBOUND) if is_ours else self._read(namespace, namespace, name)
        found = (self._read(base, vars(base), name) for base in owner.__mro__)
        return next((value for value in found if value is not UNBOUND), UNBOUND)

    def renew(self) -> bool:
        """Whether all hold, if an equal number, string or tuple counts as the same."""
        now = [(holder, name, _content(holder, name)) for holder, name, _ in self.rows]
        if not all(_is_same(old[2], new[2]) for old, new in zip(self.rows, now, strict=False)):
            return False
        self.rows[: len(now)] = now
        return True
