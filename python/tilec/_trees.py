"""A call's arguments, whose arrays may lie within tuples and lists."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tilec import _native
from tilec._errors import ArgumentError

_NESTED = tuple, list


@dataclass(slots=True)
class Slot:
    index: int


def by_name(kernel: _native.Kernel, args: Sequence[object], named: dict[str, object]) -> dict[str, Any]:
    names = kernel.parameters
    if len(args) > len(names):
        raise ArgumentError(f"'{kernel.name}' takes {len(names)} arguments, but was given {len(args)}")
    values = dict(zip(names[: len(args)], args, strict=True))
    for name, value in named.items():
        if name in values:
            raise ArgumentError(f"argument '{name}' of '{kernel.name}' is given twice")
        values[name] = value
    return values


def stream_option(kernel: _native.Kernel) -> str:
    return "stream_" if "stream" in kernel.parameters else "stream"


def replace(tree: Any, kind: Any, change: Callable[[Any], object]) -> Any:
    """With what `change` gives for each item of that class, depth first."""
    if isinstance(tree, kind):
        return change(tree)
    if type(tree) is dict:
        return {name: replace(item, kind, change) for name, item in tree.items()}
    if isinstance(tree, list):
        return [replace(item, kind, change) for item in tree]
    return tuple(replace(item, kind, change) for item in tree) if isinstance(tree, tuple) else tree


def split(values: dict[str, Any], kind: Any) -> tuple[dict[str, Any], list[Any]]:
    """The same with a Slot for each item of that class, and those items."""
    template = values.copy()
    items: list[Any] = []

    def take(item: object) -> Slot:
        items.append(item)
        return Slot(len(items) - 1)

    for name, value in values.items():
        if isinstance(value, kind):
            template[name] = Slot(len(items))
            items.append(value)
        elif isinstance(value, _NESTED):
            template[name] = replace(value, kind, take)
    return template, items


def join(template: dict[str, Any], items: Sequence[object]) -> dict[str, Any]:
    values = template.copy()
    for name, value in template.items():
        if type(value) is Slot:
            values[name] = items[value.index]
        elif isinstance(value, _NESTED):
            values[name] = replace(value, Slot, lambda slot: items[slot.index])
    return values


def result_names(returned: object, stem: str = "result") -> dict[str, Any]:
    """A host function's results, by the names that its backward has for them or for their gradients."""
    if isinstance(returned, tuple):
        return {f"{stem}{i}": item for i, item in enumerate(returned)}
    return {} if returned is None else {stem: returned}
