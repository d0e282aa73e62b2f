"""The operators. Any graph can use these few, since each call names its kernel and carries its record."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilec import _native, _trees
from tilec._errors import ArgumentError
from tilec._module import find_kernel
from tilec.torch import _autograd, _gaps, _operators, _records

_CALL = "str kernel, str record, Tensor[] read, SymInt[] ints"
_library = torch.library.Library("tilec", "DEF")

_Outputs = Callable[[_native.Kernel, _records.Record, list[Any]], list[Any]]


def _output(tensor: Any, kind: str) -> Any:
    if kind == "memory":
        return tensor.as_strided((tensor.untyped_storage().nbytes() // tensor.itemsize,), (1,), 0)
    return tensor.clone(memory_format=torch.contiguous_format) if kind == "copy" else tensor


def _real(kernel: _native.Kernel, record: _records.Record, items: list[Any]) -> list[Any]:
    returned, kept, written = _operators.run_directly(kernel, _trees.join(record.template, items), record.keeps)
    for tensor in written:
        if not any(tensor is items[slot] for slot in record.written):
            raise ArgumentError(
                f"'{kernel.name}' wrote a tensor that it only reads at the sizes that the graph was traced for; "
                "compile with dynamic=False"
            )
    results = kept | _trees.result_names(returned)
    return [_output(results[name], kind) for name, kind in record.outputs]


def _fake(kernel: _native.Kernel, record: _records.Record, items: list[Any]) -> list[Any]:
    if not record.outputs:
        return []
    returned, kept = _operators.sketcher(kernel, record.template, items).results(record.keeps)
    sketches, outputs = kept | _trees.result_names(returned), []
    for name, kind in record.outputs:
        sketch = sketches[name]
        options = {"dtype": _operators.dtype_of(sketch), "device": items[0].device}
        if kind == "own":
            outputs.append(torch.empty_strided(sketch.shape, sketch.strides, **options))
        else:
            outputs.append(torch.empty(sketch.shape if kind == "copy" else (sketch.capacity,), **options))
    return outputs


def _replay(function: _native.HostFunction, record: _records.Record, items: list[Any]) -> list[Any]:
    """For a graph that is run on tensors that need gradients."""
    template, tensors = _trees.split(_trees.join(record.template, items), torch.Tensor)
    returned, kept = _autograd.apply(function, template, tensors)
    results, outputs = _trees.result_names(returned), []
    for name, kind in record.outputs:
        if name in results and kind != "memory":
            outputs.append(_output(results[name], kind))
        else:
            message = f"in an exported graph, '{name}' of '{function.name}' has no gradient"
            outputs.append(_gaps.depend(_output((kept | results)[name].detach(), kind), message, tensors))
    return outputs


def _define(name: str, parameters: str, returns: str, pack: Callable[[list[Any]], object]) -> None:
    _library.define(f"{name}({parameters}) -> {returns}")
    operator = getattr(torch.ops.tilec, name).default

    def run(outputs: _Outputs, kernel: str, text: str, read: list[Any], ints: list[Any], written: Any = ()) -> object:
        record = _records.loads(text)
        return pack(outputs(find_kernel(kernel), record, record.items(read, ints, written)))

    def with_autograd(*args: Any) -> object:
        if not torch.is_grad_enabled():
            with torch._C._AutoDispatchBelowAutograd():
                return operator(*args)
        kernel, written = find_kernel(args[0]), args[4] if len(args) > 4 else []
        if isinstance(kernel, _native.HostFunction) and _autograd.is_needed([*args[2], *written]):
            return run(_replay, *args)  # type: ignore[arg-type]
        with torch.no_grad(), torch._C._AutoDispatchBelowAutograd():
            outputs = operator(*args)
        for tensor in written:
            _gaps.note_overwritten(kernel.name, tensor)
        return outputs

    _library.impl(name, functools.partial(run, _real), "CompositeExplicitAutograd")
    _library.impl(name, with_autograd, "Autograd")
    torch.library.register_fake(operator, functools.partial(run, _fake), lib=_library)


def _fake_refusal(_message: str, incoming: list[Any], shape: Sequence[Any], dtype: torch.dtype) -> Any:
    return incoming[0].new_empty(shape, dtype=dtype)


def register() -> None:
    """PyTorch can make an operator that writes into one that does not only if its count of outputs is fixed."""
    writing = f"{_CALL}, Tensor(a!)[] written"
    _define("call", _CALL, "Tensor[]", list)
    _define("check", _CALL, "()", lambda _: None)  # it can only assert or print
    torch.fx.node.has_side_effect(torch.ops.tilec.check.default)
    _define("launch", writing, "()", lambda _: None)
    _define("update1", writing, "Tensor", lambda outputs: outputs[0])
    for count in range(2, _operators.MOST_OUTPUTS + 1):
        _define(f"update{count}", writing, f"({', '.join(['Tensor'] * count)})", tuple)
    schema = "refuse(str message, Tensor[] incoming, SymInt[] shape, ScalarType dtype) -> Tensor"
    _library.define(schema, tags=[tag for name, tag in torch.Tag.__members__.items() if name == "cudagraph_unsafe"])
    _library.impl("refuse", _gaps.refuse_unless_zero, "CompositeExplicitAutograd")
    torch.library.register_fake("tilec::refuse", _fake_refusal, lib=_library)
