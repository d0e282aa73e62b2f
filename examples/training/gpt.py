"""GPT-2, whose attention, linear layers, norms and loss are those of `ops`, or PyTorch's own for comparison."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class TorchOps:
    """What the model uses of `ops`, in PyTorch."""

    def linear(self, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
        return functional.linear(x, w, bias)

    def layer_norm(self, x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        return functional.layer_norm(x, w.shape, w, b)

    def attention(self, q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
        return functional.scaled_dot_product_attention(q, k, v, is_causal=causal)

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(logits.float(), labels, reduction="none")


@dataclass
class Size:
    layers: int = 12
    width: int = 768
    heads: int = 12
    length: int = 1024
    vocabulary: int = 50304


class Block(nn.Module):
    def __init__(self, ops: Any, size: Size) -> None:
        super().__init__()
        self.ops, self.heads, width = ops, size.heads, size.width
        self.norm1, self.qkv, self.mix = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.norm2, self.up, self.down = nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        ops = self.ops
        h = ops.linear(ops.layer_norm(x, self.norm1.weight, self.norm1.bias), self.qkv.weight, self.qkv.bias)
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in h.chunk(3, -1))
        h = ops.attention(q, k, v, causal=True).transpose(1, 2).flatten(2)
        x = x + ops.linear(h, self.mix.weight, self.mix.bias)
        h = ops.linear(ops.layer_norm(x, self.norm2.weight, self.norm2.bias), self.up.weight, self.up.bias)
        return x + ops.linear(functional.gelu(h, approximate="tanh"), self.down.weight, self.down.bias)


class Loss(nn.Module):
    def __init__(self, ops: Any, size: Size) -> None:
        super().__init__()
        self.ops, self.norm = ops, nn.LayerNorm(size.width)

    def forward(self, x: Tensor, embeddings: Tensor, labels: Tensor) -> Tensor:
        logits = self.ops.linear(self.ops.layer_norm(x, self.norm.weight, self.norm.bias), embeddings)
        return self.ops.cross_entropy(logits.flatten(0, 1), labels.flatten()).mean()


class GPT(nn.Module):
    def __init__(self, ops: Any, size: Size) -> None:
        """`ops` is `tilec.load("ops")` or a TorchOps."""
        super().__init__()
        self.tokens = nn.Parameter(0.02 * torch.randn(size.vocabulary, size.width))
        self.positions = nn.Parameter(0.02 * torch.randn(size.length, size.width))
        self.blocks = nn.ModuleList(Block(ops, size) for _ in range(size.layers))
        self.loss = Loss(ops, size)

    def forward(self, text: Tensor) -> Tensor:
        """The mean loss of predicting each token from those before it."""
        x = functional.embedding(text[:, :-1], self.tokens) + self.positions[: text.shape[1] - 1]
        for block in self.blocks:
            x = block(x)
        return self.loss(x, self.tokens, text[:, 1:])
