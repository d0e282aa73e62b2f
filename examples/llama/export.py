#!/usr/bin/env python3
"""Writes model.bin, which run.c reads, and instances.txt, from which its code is compiled."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from model import Config, Model


def export(config: Config, weights: Mapping[str, Any], prompt: Sequence[int], count: int, folder: Path) -> None:
    """model.bin has a line with eps and `count`, and then the arrays of `forward` in order. Each is a line with its
    dtype, rank and extents, and then its bytes."""
    arrays = {"tokens": np.array([prompt], np.int64), **Model(config, weights, 1, len(prompt) + count).arrays}
    with (folder / "model.bin").open("wb") as file:
        file.write(f"{config.eps!r} {count}\n".encode())
        for array in arrays.values():
            file.write(" ".join(map(str, [array.dtype.name, array.ndim, *array.shape])).encode() + b"\n")
            array.tofile(file)
    del arrays["tokens"]
    rest = " ".join(f"{name}={array.dtype.name}[{','.join(map(str, array.shape))}]" for name, array in arrays.items())
    lines = [f"forward tokens=int64[1,{length}] {rest} eps=float\n" for length in sorted({1, len(prompt)})]
    (folder / "instances.txt").write_text("".join(lines))


def main() -> None:
    from checkpoint import DTYPES, Checkpoint

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a folder, or a name on the hub")
    parser.add_argument("--tokens", type=int, default=40, help="how many to generate")
    parser.add_argument("--dtype", choices=DTYPES, default="float32")
    options = parser.parse_args()
    checkpoint = Checkpoint.open(options.model)
    prompt = checkpoint.tokenizer.encode(options.prompt).ids
    export(checkpoint.config, checkpoint.weights(options.dtype), prompt, options.tokens, Path())


if __name__ == "__main__":
    main()
