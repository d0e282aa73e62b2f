"""Holds the arrays that llama.tile works on, and calls it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilec

SOURCE = Path(__file__).with_name("llama.tile")


@dataclass
class Config:
    layers: int
    heads: int
    key_heads: int
    dim: int
    eps: float
    rope: Mapping[str, Any]

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Config":
        """From a checkpoint's config.json."""
        for name, plain in [
            ("model_type", "llama"),
            ("hidden_act", "silu"),
            ("attention_bias", False),
            ("mlp_bias", False),
            ("quantization_config", None),
        ]:
            if fields.get(name, plain) != plain:
                raise ValueError(f"{name} must be {plain}, not {fields[name]}")
        heads = fields["num_attention_heads"]
        rope = fields.get("rope_parameters") or fields.get("rope_scaling") or {}
        return cls(
            fields["num_hidden_layers"],
            heads,
            fields.get("num_key_value_heads") or heads,
            fields.get("head_dim") or fields["hidden_size"] // heads,
            fields.get("rms_norm_eps", 1e-6),
            {"rope_theta": fields.get("rope_theta", 10000), "rope_type": rope.get("type", "default"), **rope},
        )

    def rotations(self, positions: int) -> NDArray[np.float32]:
        rope = self.rope
        rates = float(rope["rope_theta"]) ** -(np.arange(0, self.dim, 2) / self.dim)
        if rope["rope_type"] == "llama3":
            # Slow rotations are slowed further, fast ones are kept, and those between are blended.
            turns = rates * rope["original_max_position_embeddings"] / (2 * np.pi)
            kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
            rates *= kept + (1 - kept) / rope["factor"]
        elif rope["rope_type"] == "linear":
            rates /= rope["factor"]
        elif rope["rope_type"] != "default":
            raise ValueError(f"rope_type must be default, linear or llama3, not {rope['rope_type']}")
        angles = np.arange(positions)[:, None] * rates
        return np.stack([np.cos(angles), np.sin(angles)], 1).astype(np.float32)


def arrange(config: Config, read: Callable[[str], NDArray[Any]], rank: int = 0, ranks: int = 1) -> dict[str, Any]:
    """The weights as `forward` takes them, from a checkpoint's. Each of several ranks gets some of the key heads, with
    their query heads, and some of the hidden units."""
    if ranks > config.key_heads:
        raise ValueError(f"{config.key_heads} key heads cannot be shared among {ranks} processes")

    def share(matrix: NDArray[Any], groups: int) -> NDArray[Any]:
        rows = len(matrix) // groups
        return matrix[groups * rank // ranks * rows : groups * (rank + 1) // ranks * rows]

    def layer(i: int) -> dict[str, NDArray[Any]]:
        q, k, v, mix = (read(f"model.layers.{i}.self_attn.{name}_proj.weight") for name in "qkvo")
        gate, up, down = (read(f"model.layers.{i}.mlp.{name}_proj.weight") for name in ("gate", "up", "down"))
        return {
            "qkv": np.concatenate([share(matrix, config.key_heads) for matrix in (q, k, v)]),
            "mix": share(mix.T, config.key_heads).T,
            "gate_up": np.stack([share(matrix, len(gate)) for matrix in (gate, up)]),
            "down": share(down.T, len(gate)).T,
        }

    places = [f"layers.{i}.{name}_layernorm" for i in range(config.layers) for name in ("input", "post_attention")]
    weights = {
        "embedding": read("model.embed_tokens.weight"),
        "norms": np.stack([read(f"model.{place}.weight") for place in [*places, "norm"]]),
    }
    for i in range(config.layers):
        for name, matrix in layer(i).items():
            if i == 0:
                weights[name] = np.empty((config.layers, *matrix.shape), matrix.dtype)
            weights[name][i] = matrix
    try:
        weights["unembedding"] = read("lm_head.weight")
    except KeyError:  # the embeddings are tied
        weights["unembedding"] = weights["embedding"]
    return weights


class Model:
    """Weights, and caches for `batch` sequences of up to `capacity` tokens.

    `place` moves a NumPy array to the device. With `all_reduce`, the weights are one rank's, and it sums an array over
    the ranks, in place.
    """

    def __init__(
        self,
        config: Config,
        weights: Mapping[str, NDArray[Any]],
        batch: int,
        capacity: int,
        place: Callable[[NDArray[Any]], Any] = np.asarray,
        all_reduce: Callable[[Any], object] | None = None,
        rank: int = 0,
    ) -> None:
        self.config, self.place, self.all_reduce, self.rank = config, place, all_reduce, rank
        self.llama = tilec.load(SOURCE)
        key_heads = (weights["qkv"].shape[1] - weights["mix"].shape[2]) // (2 * config.dim)
        cache = (config.layers, batch, key_heads, capacity, config.dim)
        arrays = {
            "lengths": np.zeros(batch, np.int32),
            "keys": np.zeros(cache, weights["qkv"].dtype),
            "values": np.zeros(cache, weights["qkv"].dtype),
            "rotations": config.rotations(capacity),
            **weights,
        }
        placed = {key: place(array) for key, array in {id(array): array for array in arrays.values()}.items()}
        self.arrays = {name: placed[id(array)] for name, array in arrays.items()}

    def forward(self, tokens: Any) -> Any:
        """The logits after each sequence's last token, and the likeliest tokens."""
        eps = self.config.eps
        if self.all_reduce is None:
            return self.llama.forward(tokens, **self.arrays, eps=eps)
        llama, a, is_first = self.llama, self.arrays, self.rank == 0
        x = llama.embed(tokens, a["lengths"], a["embedding"], a["keys"].shape[3])
        for i in range(self.config.layers):
            state = a["lengths"], a["keys"][i], a["values"][i], a["rotations"]
            x = llama.attend(x, x if is_first else None, *state, a["norms"][2 * i], a["qkv"][i], a["mix"][i], eps)
            self.all_reduce(x)
            x = llama.feed_forward(
                x, x if is_first else None, a["norms"][2 * i + 1], a["gate_up"][i], a["down"][i], eps
            )
            self.all_reduce(x)
        return llama.predict(x, len(tokens), a["norms"][-1], a["unembedding"], eps)

    def generate(self, prompt: Sequence[int], count: int) -> Iterator[tuple[Any, int]]:
        """The logits and the greedy token of each step, for one sequence."""
        tokens = self.place(np.array([prompt], np.int64))
        for _ in range(count):
            logits, tokens = self.forward(tokens)
            yield logits[0], int(tokens[0, 0])
