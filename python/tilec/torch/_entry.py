"""Where the extension leaves a call that PyTorch must see."""

from typing import Any

import torch

from tilec import _native, _trees
from tilec.torch import _autograd, _operators, _settings


def call(kernel: _native.Kernel, args: tuple[object, ...], named: dict[str, object]) -> Any:
    template, tensors = _trees.split(_trees.by_name(kernel, args, named), torch.Tensor)
    is_changed = False
    if isinstance(kernel, _native.HostFunction):
        is_changed = _settings.follow(kernel, template, tensors)
        if _autograd.is_needed(tensors):
            return _autograd.apply(kernel, template, tensors)[0]
    if is_changed or _operators.is_needed(tensors):
        return _operators.run(kernel, template, tensors, False)[0]
    with _operators.profiled(kernel):
        return kernel._run(*args, **named)[0]
