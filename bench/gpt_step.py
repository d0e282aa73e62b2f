#!/usr/bin/env python3
"""Times a training step of GPT-2 on `ops` against PyTorch's own operators, both under torch.compile, in one process.

Then it times the host's part of a small rms_norm. Each layer is compiled on its own unless --whole is given, so that
the compile takes as long for 12 layers as for one.
"""

import argparse
import contextlib
import dataclasses
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import tilec

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "examples/training"))
from gpt import GPT, Size, TorchOps


def make_step(ops: Any, backend: str | None, size: Size, options: argparse.Namespace) -> Callable[[], Any]:
    torch.manual_seed(0)
    with torch.device(options.device):
        model = GPT(ops, size).to(torch.float32 if options.autocast else torch.bfloat16)
        text = torch.randint(size.vocabulary, (options.batch, size.length + 1))
    for part in [] if backend is None else [model] if options.whole else [*model.blocks, model.loss]:
        part.compile(backend=backend, fullgraph=True, dynamic=False)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

    def step() -> Any:
        with torch.autocast(options.device, torch.bfloat16, enabled=options.autocast):
            loss = model(text)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return step


def seconds(run: Callable[[], object], count: int) -> float:
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    wait()
    start = time.perf_counter()
    for _ in range(count):
        run()
    wait()
    return (time.perf_counter() - start) / count


def race(runs: dict[str, Callable[[], Any]], rounds: int, count: int, unit: str, scale: float) -> None:
    """They take turns, so that they meet the same clocks. The last is the peer."""
    turns = [{name: seconds(run, count) for name, run in runs.items()} for _ in range(rounds)]
    medians = {name: statistics.median(turn[name] for turn in turns) for name in runs}
    for name, median in medians.items():
        print(f"{name:24}{median * scale:10.3f} {unit}  ratio {list(medians.values())[-1] / median:.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for field in dataclasses.fields(Size):
        parser.add_argument(f"--{field.name}", type=int, default=field.default)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--steps", type=int, default=5, help="in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--backend", default="inductor")
    parser.add_argument("--whole", action="store_true", help="compile the model as one graph")
    parser.add_argument("--autocast", action="store_true", help="float32 weights under autocast, not bfloat16 ones")
    parser.add_argument("--cudnn", action="store_true", help="make the peer use cuDNN's attention")
    parser.add_argument("--profile", action="store_true", help="list where the time of each step goes")
    options = parser.parse_args()
    size = Size(**{field.name: getattr(options, field.name) for field in dataclasses.fields(Size)})

    ops = tilec.load("ops")
    x, w = torch.ones(4, 256, device=options.device), torch.ones(256, device=options.device)
    norms: dict[str, Callable[[], Any]] = {
        "ops.rms_norm": lambda: ops.rms_norm(x, w),
        "torch.rms_norm": lambda: torch.rms_norm(x, (256,), w, 1e-6),
    }
    for norm in norms.values():
        norm()
    race(norms, options.rounds, 5000, "µs", 1e6)

    entries: dict[str, tuple[Any, str | None]] = {"ops, eager": (ops, None), "ops, compiled": (ops, options.backend)}
    entries["torch, compiled"] = TorchOps(), options.backend
    steps = {name: make_step(*entry, size, options) for name, entry in entries.items()}
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION) if options.cudnn else contextlib.nullcontext():
        for name, step in steps.items():
            start = time.perf_counter()
            losses = ", ".join(f"{step().item():.4f}" for _ in range(3))
            print(f"{name:24}losses {losses}, in {time.perf_counter() - start:.1f} s", flush=True)
        race(steps, options.rounds, options.steps, "ms", 1e3)
        for name, step in steps.items() if options.profile else ():
            with torch.profiler.profile() as profile:
                seconds(step, 1)
            print(
                name, profile.key_averages().table(sort_by=f"self_{options.device}_time_total", row_limit=30), sep="\n"
            )


if __name__ == "__main__":
    main()
