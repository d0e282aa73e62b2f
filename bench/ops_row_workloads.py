"""The module ops on rows and on whole arrays, against PyTorch, eager and compiled."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

import tilec
from workloads import BF16, Run, Workload, randn

torch._dynamo.config.recompile_limit = 64
torch._functorch.config.donated_buffer = False  # so that a backward can be run again


@dataclass
class Operation(Workload):
    """Its kernel is a call with its arguments bound, and allocates the result."""

    def ours(self, **overrides: object) -> torch.Tensor:
        result: torch.Tensor = self.kernel(**overrides)
        return result


def operation(ours: Run, peers: dict[str, Run], reference: Run, moved: int) -> Workload:
    return Operation(ours, (), randn(1), moved, "TB/s", reference, peers)


def in_torch(name: str, x: torch.Tensor, *rest: torch.Tensor) -> torch.Tensor:
    if name == "softmax":
        return x.softmax(-1)
    if name == "cross_entropy":
        return F.cross_entropy(x.float(), rest[0], reduction="none")
    return F.rms_norm(x, x.shape[-1:], rest[0], 1e-6) if name == "rms_norm" else F.layer_norm(x, x.shape[-1:], *rest)


def inputs_of(name: str, m: int, n: int) -> list[torch.Tensor]:
    x = randn(m, n)
    if name == "cross_entropy":
        return [x, torch.randint(n, (m,), device=x.device)]
    return [x, *(randn(n) for _ in range({"softmax": 0, "rms_norm": 1, "layer_norm": 2}[name]))]


def widened(inputs: list[torch.Tensor]) -> list[torch.Tensor]:
    return [x.float() if x.is_floating_point() else x for x in inputs]


def forward(name: str, m: int, n: int) -> Workload:
    inputs, eager = inputs_of(name, m, n), partial(in_torch, name)
    peers: dict[str, Run] = {"compiled": partial(torch.compile(eager, dynamic=False), *inputs)}
    moved = inputs[0].nbytes * (1 if name == "cross_entropy" else 2)
    return operation(partial(tilec.load("ops")[name], *inputs), peers, lambda: eager(*widened(inputs)), moved)


def backward(name: str, m: int, n: int) -> Workload:
    """Every gradient is computed, and that of x is checked."""
    function: Any = tilec.load("ops")[name]
    inputs, eager = inputs_of(name, m, n), partial(in_torch, name)
    result, kept = function.forward(*inputs)
    grad = torch.randn_like(result)

    def ours() -> torch.Tensor:
        grads = function.backward(grad=grad, **kept)
        dx: torch.Tensor = grads[0] if isinstance(grads, tuple) else grads
        return dx

    def by_autograd(peer: Callable[..., torch.Tensor], arguments: list[torch.Tensor]) -> Run:
        arguments = [x.detach().requires_grad_(x.is_floating_point()) for x in arguments]
        out, leaves = peer(*arguments), [x for x in arguments if x.requires_grad]
        return lambda: torch.autograd.grad(out, leaves, grad.to(out.dtype), retain_graph=True)[0]

    peers = {"compiled": by_autograd(torch.compile(eager, dynamic=False), inputs)}
    moved = inputs[0].nbytes * (2 if name == "cross_entropy" else 3)
    return operation(ours, peers, lambda: by_autograd(eager, widened(inputs))(), moved)


def whole(
    ours: Callable[[Any, torch.Tensor], torch.Tensor],
    peer: Callable[[torch.Tensor], torch.Tensor],
    readings: int,
    shape: tuple[int, ...] = (1 << 26,),
    dtype: torch.dtype = torch.float32,
) -> Workload:
    """The rate counts each element so many times, whatever is really moved."""
    x, ops = randn(*shape, dtype=dtype), tilec.load("ops")
    return operation(lambda: ours(ops, x), {"torch": lambda: peer(x)}, lambda: peer(x), readings * x.nbytes)


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "ops_softmax_8x262144": partial(forward, "softmax", 8, 1 << 18),
    "ops_softmax_64x128256": partial(forward, "softmax", 64, 128256),
    "ops_rms_norm": partial(forward, "rms_norm", 16384, 4096),
    "ops_layer_norm": partial(forward, "layer_norm", 16384, 4096),
    "ops_rms_norm_backward": partial(backward, "rms_norm", 16384, 4096),
    "ops_layer_norm_backward": partial(backward, "layer_norm", 16384, 4096),
    "ops_layer_norm_backward_768": partial(backward, "layer_norm", 65536, 768),
    **{f"ops_cross_entropy_{n}": partial(forward, "cross_entropy", 2048, n) for n in (50257, 128256)},
    **{f"ops_cross_entropy_backward_{n}": partial(backward, "cross_entropy", 2048, n) for n in (50257, 128256)},
    "ops_sum": partial(whole, lambda ops, x: ops.sum(x), torch.sum, 1),
    "ops_sum_of_columns": partial(whole, lambda ops, x: ops.sum(x, 0), lambda x: x.sum(0), 1, (8192, 8192), BF16),
    "ops_cumsum": partial(whole, lambda ops, x: ops.cumsum(x), lambda x: x.cumsum(0), 2),
    "ops_sort": partial(whole, lambda ops, x: ops.sort(x), lambda x: x.sort().values, 2),
    "ops_argsort": partial(whole, lambda ops, x: ops.argsort(x), lambda x: x.argsort(stable=True), 3),
    "ops_top_k": partial(whole, lambda ops, x: ops.top_k(x, 100)[0], lambda x: x.topk(100).values, 1),
    "ops_top_k_32x128256": partial(
        whole, lambda ops, x: ops.top_k(x, 50)[0], lambda x: x.topk(50).values, 1, (32, 128256)
    ),
}
