#!/usr/bin/env python3
"""Continues a text with a Llama-family checkpoint, greedily. Under torchrun, the processes share each layer."""

import argparse
import os
import sys
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from tokenizers.decoders import DecodeStream

from checkpoint import DTYPES, Checkpoint
from model import Model


def open_model(checkpoint: Checkpoint, capacity: int, device: str, dtype: str) -> AbstractContextManager[Model]:
    if device == "cpu" and "RANK" not in os.environ:
        return nullcontext(Model(checkpoint.config, checkpoint.weights(dtype), 1, capacity))
    import on_torch

    return on_torch.open_model(checkpoint.config, partial(checkpoint.weights, dtype), capacity, device)


def matches_transformers(checkpoint: Checkpoint, prompt: list[int], logits: list[Any], tokens: list[int]) -> bool:
    import torch
    from transformers import AutoModelForCausalLM

    peer = AutoModelForCausalLM.from_pretrained(checkpoint.folder, dtype=torch.float32)
    with torch.no_grad():
        want = peer(torch.tensor([prompt + tokens[:-1]])).logits[0, len(prompt) - 1 :]
    error = float((torch.tensor([row.tolist() for row in logits]) - want).abs().max())
    is_same = bool(want.argmax(1).tolist() == tokens)
    print(f"Logits are within {error:.2g} of transformers', and the tokens {'are the same' if is_same else 'differ'}.")
    return error < 1e-3 and is_same


def show(text: str) -> None:
    if os.environ.get("RANK", "0") == "0":
        print(text, end="", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a folder, or a name on the hub")
    parser.add_argument("--tokens", type=int, default=40, help="the most to generate")
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N")
    parser.add_argument("--dtype", choices=DTYPES, default="float32")
    parser.add_argument("--check", action="store_true", help="fail unless transformers agrees, in float32")
    options = parser.parse_args()

    checkpoint = Checkpoint.open(options.model)
    prompt = checkpoint.tokenizer.encode(options.prompt).ids
    if not prompt or options.tokens < 1:
        parser.error("the prompt may not be empty, and --tokens must be at least 1")
    all_logits, tokens, text = [], [], DecodeStream(prompt, skip_special_tokens=True)
    with open_model(checkpoint, len(prompt) + options.tokens, options.device, options.dtype) as model:
        show(options.prompt)
        for logits, token in model.generate(prompt, options.tokens):
            all_logits += [logits] if options.check else []
            tokens.append(token)
            if token in checkpoint.ends:
                break
            show(text.step(checkpoint.tokenizer, token) or "")
        show("\n")
    if options.check and model.rank == 0 and not matches_transformers(checkpoint, prompt, all_logits, tokens):
        sys.exit(1)


if __name__ == "__main__":
    main()
