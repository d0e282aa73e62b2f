"""Which parameter each of a backward's results is the gradient of."""

import functools
import itertools
from typing import Any

from tilec import _native, _trees
from tilec._errors import GradientError

_MAY_COUNT = _trees.Slot, list, type(None)


def has_backward(kernel: _native.Kernel) -> bool:
    """A bundle may lack the one that is named, which matters only to a backward pass."""
    return kernel._loader.backward_name(kernel.name) is not None


def no_backward(name: str) -> str:
    return f"'{name}' has no @backward, so it has no gradient; write one, or detach what it is given"


def left_out(function: _native.HostFunction, template: dict[str, Any], slot: int) -> str:
    name = next(
        name for name, value in template.items() if _trees.Slot(slot) in _trees.split({name: value}, _trees.Slot)[1]
    )
    return f"the backward of '{function.name}' gives no gradient for '{name}', which needs one; detach that"


def not_taken(function: _native.HostFunction, gradient: str) -> str:
    result = gradient.replace("grad", "result")
    return f"the backward of '{function.name}' does not take '{gradient}'; add that parameter, or detach {result}"


def by_slot(function: _native.HostFunction, template: dict[str, Any], returned: object) -> dict[int, Any]:
    """`template` has the forward's arguments, with a Slot for each array. Those within lists get no gradient."""
    gradients = returned if isinstance(returned, tuple) else (returned,)
    slots = {name: value.index for name, value in template.items() if isinstance(value, _trees.Slot)}
    others = tuple(name for name, value in template.items() if not isinstance(value, _MAY_COUNT))
    places = _match(function, tuple(slots), others, tuple(one is None for one in gradients))
    return {slot: gradients[place] for slot, place in zip(slots.values(), places, strict=True)}


@functools.lru_cache(maxsize=1024)
def _match(
    function: _native.HostFunction, arrays: tuple[str, ...], others: tuple[str, ...], are_none: tuple[bool, ...]
) -> tuple[int, ...]:
    """A parameter with no annotation that was given None, a list or nothing counts if that makes the count right."""
    parameters = function._loader.describe(function.name)[1]
    sure = {one.name for one in parameters if one.is_array or one.name in arrays}
    open_ones = (one.name for one in parameters if not one.annotation and one.default in ((), (None,)))
    unsure = [name for name in open_ones if name not in sure and name not in others]
    if not len(sure) <= len(are_none) <= len(sure) + len(unsure):
        listed = ", ".join(one.name for one in parameters if one.name in sure)
        raise GradientError(
            f"the backward of '{function.name}' returns {len(are_none)} gradient{'s' * (len(are_none) != 1)}, but must "
            f"return one, or None, for each array parameter: {listed}"
        )
    readings: dict[bool, set[tuple[int, ...]]] = {True: set(), False: set()}
    for chosen in itertools.combinations(unsure, len(are_none) - len(sure)):
        order = [one.name for one in parameters if one.name in sure or one.name in chosen]
        readings[all(are_none[order.index(name)] for name in chosen)].add(tuple(map(order.index, arrays)))
    first, *rest = readings[True] or readings[False]
    if rest:
        raise GradientError(
            f"it is not clear which of {', '.join(unsure)} the backward of '{function.name}' returns a gradient for; "
            "annotate the optional arrays as Array | None, and the others with their types"
        )
    return first
