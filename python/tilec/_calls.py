"""Calls that an array library must see: to trace them, to differentiate them, or to profile them."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from tilec import _native, _trees
from tilec._values import is_in_dynamo


def call(self: _native.Kernel, /, *args: object, **named: object) -> Any:
    """Launches a kernel, or calls a host function."""
    if not is_in_dynamo():
        return self(*args, **named)
    from tilec.torch import _dynamo

    return _dynamo.trace(self, args, named)


def divert(kernel: _native.Kernel, args: tuple[object, ...], named: dict[str, object]) -> Any:
    jax = sys.modules.get("jax")
    if jax and _trees.split(values := _trees.by_name(kernel, args, named), jax.core.Tracer)[1]:
        from tilec import _jax

        return _jax.trace(kernel, values)
    return _torch_entry()(kernel, args, named)


@functools.cache
def _torch_entry() -> Callable[..., Any]:
    from tilec.torch import _entry

    return _entry.call


def switches(function: _native.HostFunction) -> tuple[Callable[[], bool], ...]:
    from tilec.torch import _settings

    return _settings.switches(function)
