"""What torch.compile traces of a call. It only names the kernel; the rest happens as the graph is traced further."""

import enum
from typing import Any

import torch

from tilec import _native, _trees
from tilec._module import find_kernel
from tilec._values import Spelled, from_spelling

_PLAIN = (torch.Tensor, bool, int, float, complex, str, torch.dtype, torch.SymInt, torch.SymFloat, torch.SymBool)


def trace(kernel: _native.Kernel, args: tuple[object, ...], named: dict[str, object]) -> Any:
    leaves: list[object] = []
    spelt = _spell(args, leaves), {name: _spell(value, leaves) for name, value in named.items()}
    has_tensors = any(isinstance(leaf, torch.Tensor) for leaf in leaves)
    if has_tensors and all(leaf is None or isinstance(leaf, _PLAIN) for leaf in leaves):
        return call_kernel(kernel._identity, *spelt)
    return call_with_a_stream_or_numpy_or_no_tensor(kernel, args, named)


def _spell(value: Any, leaves: list[object]) -> Any:
    if isinstance(value, (_native.Value, Spelled)):
        return {"spelling": value._spelling}
    if isinstance(value, enum.Enum):
        return {"spelling": ("member", f"{type(value).__name__}.{value.name}")}
    if isinstance(value, (tuple, list)):
        items = [_spell(item, leaves) for item in value]
        return items if isinstance(value, list) else tuple(items)
    leaves.append(value)
    return value


def _read(spelt: Any) -> Any:
    return _trees.replace(spelt, dict, lambda value: from_spelling(value["spelling"]))


@torch.compiler.allow_in_graph
def call_kernel(identity: str, args: tuple[object, ...], named: dict[str, object]) -> Any:
    return find_kernel(identity)(*_read(args), **{name: _read(value) for name, value in named.items()})


@torch.compiler.disable
def call_with_a_stream_or_numpy_or_no_tensor(
    kernel: _native.Kernel, args: tuple[object, ...], named: dict[str, object]
) -> Any:
    """It breaks the graph, and PyTorch's message gives this name."""
    return kernel(*args, **named)
