"""A call as an operator's arguments: its tensors, its symbolic ints, and JSON for all the rest."""

import functools
import json
from dataclasses import dataclass
from typing import Any

import torch

from tilec import _arguments, _native, _trees
from tilec._errors import ArgumentError
from tilec._values import from_spelling


@dataclass(frozen=True)
class Record:
    template: dict[str, Any]  # its slots count the tensors, and then the ints
    written: tuple[int, ...]  # slots
    keeps: bool
    outputs: tuple[tuple[str, str], ...]  # a result's name, and "own", "copy" or "memory"

    def dumps(self) -> str:
        arguments = {name: _dump(value) for name, value in self.template.items()}
        return json.dumps([arguments, self.written, self.keeps, self.outputs], separators=(",", ":"))

    def items(self, read: list[Any], ints: list[Any], written: list[Any]) -> list[Any]:
        """What the slots stand for."""
        items = [*read, *ints]
        for slot, tensor in zip(self.written, written, strict=True):
            items.insert(slot, tensor)
        return items


@functools.lru_cache(maxsize=4096)
def loads(text: str) -> Record:
    arguments, written, keeps, outputs = json.loads(text)
    template = {name: _load(value) for name, value in arguments.items()}
    return Record(template, tuple(written), keeps, tuple((name, kind) for name, kind in outputs))


def simplify(value: Any) -> Any:
    """As the extension would read it. Raises ArgumentError if a record cannot hold it."""
    if isinstance(value, torch.SymFloat | torch.SymBool):
        return float(value) if isinstance(value, torch.SymFloat) else bool(value)
    if isinstance(value, tuple | list):
        items = list(map(simplify, value))
        return items if isinstance(value, list) else tuple(items)
    if (
        value is None
        or type(value) in (bool, int, float, complex, str)
        or isinstance(value, torch.Tensor | torch.SymInt)
    ):
        return value
    if not isinstance(value, _native.Value):
        return simplify(_arguments.adapt(value, None))
    if value._spelling is None:
        raise ArgumentError("a graph of PyTorch's cannot hold another library's array, or a struct")
    return value


def _dump(value: Any) -> object:
    if isinstance(value, _trees.Slot):
        return {"slot": value.index}
    if isinstance(value, _native.Value):
        return {"value": value._spelling}
    if isinstance(value, complex):
        return {"complex": [value.real, value.imag]}
    if isinstance(value, tuple):
        return {"tuple": list(map(_dump, value))}
    return list(map(_dump, value)) if isinstance(value, list) else value


def _load(value: Any) -> object:
    match value:
        case {"slot": index}:
            return _trees.Slot(index)
        case {"value": spelling}:
            return from_spelling(spelling)
        case {"complex": [real, imaginary]}:
            return complex(real, imaginary)
        case {"tuple": items}:
            return tuple(map(_load, items))
    return list(map(_load, value)) if isinstance(value, list) else value
