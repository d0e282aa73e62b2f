"""Autocast, and torch.use_deterministic_algorithms."""

from collections.abc import Callable
from typing import Any

import torch

from tilec import _native, _trees

# As PyTorch treats its own functions: the parameters of `ops` that go to autocast's dtype, and on a GPU to float32.
# cross_entropy needs no cast, since it works in float32 whatever it is given.
_LOWERED = {"matmul": ("a", "b"), "linear": ("x", "w", "bias"), "attention": ("q", "k", "v", "bias")}
_WIDENED = {"softmax": ("x",), "layer_norm": ("x", "w", "b"), "sum": ("x",), "cumsum": ("x",)}
_CASTABLE = (torch.float16, torch.bfloat16, torch.float32)


def _autocasts(function: _native.HostFunction) -> bool:
    return function._loader.name == "ops" and (function.name in _LOWERED or function.name in _WIDENED)


def switches(function: _native.HostFunction) -> tuple[Callable[[], bool], ...]:
    """A call needs `follow` only while one of these says so. They run no Python code."""
    chosen = [torch._C._is_any_autocast_enabled] if _autocasts(function) else []
    return (*chosen, torch._C._get_deterministic_algorithms) if "deterministic" in function.parameters else (*chosen,)


def follow(function: _native.HostFunction, template: dict[str, Any], tensors: list[Any]) -> bool:
    """Changes the two, and says whether it may have."""
    is_strict = "deterministic" in function.parameters and torch.are_deterministic_algorithms_enabled()
    if is_strict:
        template["deterministic"] = True
    if not tensors or not torch._C._is_any_autocast_enabled() or not _autocasts(function):
        return is_strict
    device = tensors[0].device.type
    if device == "meta" or not torch.is_autocast_enabled(device):
        return is_strict
    if function.name in _LOWERED:
        names, dtype = _LOWERED[function.name], torch.get_autocast_dtype(device)
    else:
        names, dtype = _WIDENED[function.name] if device == "cuda" else (), torch.float32
    for slot in map(template.get, names):
        if isinstance(slot, _trees.Slot) and tensors[slot.index].dtype in _CASTABLE:
            tensors[slot.index] = tensors[slot.index].to(dtype)
    return True
