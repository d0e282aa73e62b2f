"""Gradients that nothing gives. Asking for one raises, in the backward pass."""

from collections.abc import Sequence
from typing import Any

import torch

from tilec import _torch
from tilec._errors import GradientError


def refuse(message: str, incoming: Sequence[Any], shape: Sequence[Any], dtype: torch.dtype) -> Any:
    """In place of a gradient of this shape. A compiler traces the backward pass long before anyone asks for it."""
    if not _torch.is_traced():
        raise GradientError(message)
    return torch.ops.tilec.refuse(message, [one for one in incoming if one is not None], shape, dtype)


def refuse_unless_zero(message: str, incoming: list[Any], shape: Sequence[int], dtype: torch.dtype) -> Any:
    """The operator. A compiled backward pass is given zeros for the results that the loss does not use."""
    if any(one.any() for one in incoming):
        raise GradientError(message)
    return incoming[0].new_zeros(shape, dtype=dtype)


class NoGradient(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, target: Any, message: str, is_written: bool, *sources: Any) -> Any:
        context.set_materialize_grads(False)
        context.message, context.types = message, [(one.shape, one.dtype) for one in (target, *sources)]
        if is_written:
            context.mark_dirty(target)
        return target

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, ...]:
        needs = context.needs_input_grad[0], *context.needs_input_grad[3:]
        first, *rest = (
            refuse(context.message, [gradient], *kind) if needed and gradient is not None else None
            for kind, needed in zip(context.types, needs, strict=True)
        )
        return first, None, None, *rest


def depend(tensor: Any, message: str, sources: Sequence[Any]) -> Any:
    """The same values, known to depend on `sources` in a way that has no gradient."""
    return NoGradient.apply(tensor, message, False, *sources)


def note_overwritten(kernel: str, tensor: Any, sources: Sequence[Any] = ()) -> None:
    """Its history has ceased to explain it. A parameter has none, so an optimizer may write one."""
    base = tensor if tensor._base is None else tensor._base
    is_parameter = base.is_leaf and base.requires_grad
    is_tracked = tensor.requires_grad or (bool(sources) and (tensor.is_floating_point() or tensor.is_complex()))
    if torch.is_grad_enabled() and is_tracked and not is_parameter:
        message = (
            f"'{kernel}' wrote a tensor in place, which has no gradient; return it from a host function with @backward"
        )
        NoGradient.apply(tensor, message, True, *sources)
