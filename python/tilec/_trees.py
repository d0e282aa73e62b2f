"""A call's arguments, whose arrays may lie within tuples and lists."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tilec import _native
from tilec._errors import ArgumentError


@dataclass
class Slot:
    index: int


def by_name(kernel: _native.Kernel, args: Sequence[object], named: dict[str, object]) -> dict[str, Any]:
    names = kernel.parameters
    if len(args) > len(names):
        raise ArgumentError(f"'{kernel.name}' takes {len(names)} arguments, but was given {len(args)}")
    values = dict(zip(names, args, strict=False))
    for name in named.keys() & values.keys():
        raise ArgumentError(f"argument '{name}' of '{kernel.name}' is given twice")
    return values | named


def stream_option(kernel: _native.Kernel) -> str:
    return "stream_" if "stream" in kernel.parameters else "stream"


def replace(tree: Any, kind: Any, change: Callable[[Any], object]) -> Any:
    """With what `change` gives for each item of that class, depth first."""
    if isinstance(tree, kind):
        return change(tree)
    if type(tree) is dict:
        return {name: replace(item, kind, change) for name, item in tree.items()}
    if isinstance(tree, tuple | list):
        items = [replace(item, kind, change) for item in tree]
        return items if isinstance(tree, list) else tuple(items)
    return tree


def split(tree: Any, kind: Any) -> tuple[Any, list[Any]]:
    """The tree with a Slot for each item of that class, and those items."""
    items: list[Any] = []

    def take(item: object) -> Slot:
        items.append(item)
        return Slot(len(items) - 1)

    return replace(tree, kind, take), items


def join(tree: Any, items: Sequence[object]) -> Any:
    return replace(tree, Slot, lambda slot: items[slot.index])


def result_names(returned: object, stem: str = "result") -> dict[str, Any]:
    """A host function's results, by the names that its backward has for them or for their gradients."""
    if isinstance(returned, tuple):
        return {f"{stem}{i}": item for i, item in enumerate(returned)}
    return {} if returned is None else {stem: returned}
