#!/usr/bin/env python3
"""Races tilec against its peers on a GPU, in one process. Needs PyTorch, Triton and the tilec package.

With `pip install 'cuda-tile[tileiras]'`, cuTile is a peer on the plain kernels.
"""

import argparse
import fnmatch
import json
import os
import statistics
import tempfile
import time
from collections import deque
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

# Read at import, and first launches must find every cache cold.
os.environ.update(TRITON_CACHE_DIR=tempfile.mkdtemp(), TILE_CACHE_DIR=tempfile.mkdtemp(), CUDA_CACHE_DISABLE="1")

import torch
import triton

import cutile_peers
import extent_workloads
import mma_workloads
import model_workloads
import ops_mma_workloads
import ops_row_workloads
import packed_workloads
import stream_workloads
import triton_peers as peers
import workloads
from workloads import Run, Workload

WORKLOADS = workloads.WORKLOADS | model_workloads.WORKLOADS | mma_workloads.WORKLOADS | packed_workloads.WORKLOADS
WORKLOADS |= stream_workloads.WORKLOADS | extent_workloads.WORKLOADS | ops_row_workloads.WORKLOADS
WORKLOADS |= ops_mma_workloads.WORKLOADS
TOLERANCE = 1e-2


def build(name: str) -> Workload:
    """cuTile's entry is the same workload on the same numbers, with its kernels loaded by cutile_peers."""
    torch.manual_seed(0)
    work = WORKLOADS[name]()
    if name in cutile_peers.WORKLOADS and cutile_peers.installed():
        torch.manual_seed(0)
        with patch("tilec.load", cutile_peers.Module):
            twin = WORKLOADS[name]()
        twin.out.fill_(float("nan"))
        work.peers["cutile"] = twin.ours
    return work


def entries(work: Workload, with_triton: bool) -> dict[str, Run]:
    runs: dict[str, Run] = {"tilec": work.ours, **work.peers}
    if work.triton and with_triton:
        launch = work.triton()

        def in_triton() -> torch.Tensor:
            launch()
            return work.out

        runs["triton"] = in_triton
    return runs


def check(work: Workload, runs: dict[str, Run]) -> None:
    want = work.compared(work.reference())
    for name, run in runs.items():
        work.out.fill_(float("nan") if work.out.is_floating_point() else -1)
        error = ((work.compared(run()) - want).norm() / want.norm()).item()
        if not error < TOLERANCE:
            raise AssertionError(f"{name}: relative error {error}")


def time_after_a_head_start(run: Run, repeats: int = 11) -> float:
    """As do_bench, but the GPU first idles for longer than autograd or torch.compile take on the host."""
    flushed = torch.empty(1 << 26, dtype=torch.int32, device="cuda")
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(repeats)]
    for start, end in events:
        torch.cuda._sleep(1_000_000)
        flushed.zero_()
        start.record()
        run()
        end.record()
    torch.cuda.synchronize()
    return float(statistics.median(start.elapsed_time(end) for start, end in events))


def race(work: Workload, runs: dict[str, Run], rounds: int) -> dict[str, float]:
    """Checks every entry, then times them in turn with a cold L2; returns each one's median rate."""
    check(work, runs)
    timer: Callable[[Run], float] = partial(triton.testing.do_bench, warmup=5, rep=30, return_mode="median")
    if isinstance(work, ops_row_workloads.Operation):
        timer = time_after_a_head_start
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            time.sleep(0.05)  # the card throttles under sustained load, so each entry gets the same start
            times[name].append(timer(run))
    return {name: work.work / statistics.median(ms) / 1e9 for name, ms in times.items()}


@cache
def copy_speed(moved: int) -> float:
    """TB/s of the driver's copy when it reads and writes so many bytes in all."""
    x, out = (workloads.randn(moved // 4) for _ in range(2))
    return moved / float(triton.testing.do_bench(lambda: out.copy_(x), warmup=5, rep=30, return_mode="median")) / 1e9


def milliseconds(action: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    action()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e3


def first_launches() -> dict[str, dict[str, float]]:
    """Compile and launch, in a process that has compiled before, of instances that no workload has used."""
    kernel, randn = workloads.kernel, workloads.randn
    x, a, q = randn(1024, dtype=torch.float16), randn(1024, 1024), randn(1, 1, 256, 128)
    y, c, out = torch.empty_like(x), torch.empty_like(a), torch.empty_like(q)
    launches: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {
        "warm-up": (lambda: kernel("add")(x, x, y, N=256), lambda: peers.add[(4,)](x, x, y, 1024, 256)),
        "add": (lambda: kernel("add")(x, x, y, N=512), lambda: peers.add[(2,)](x, x, y, 1024, 512)),
        "softmax": (lambda: kernel("softmax")(x[None], y[None], R=1), lambda: peers.softmax[(1,)](x, y, 1024, 1024)),
        "matmul": (
            lambda: kernel("matmul")(a, a, c, TM=128, TN=256),
            lambda: workloads.triton_matmul(a, a, c, 128, 256, 8, 3),
        ),
        "attention": (
            lambda: kernel("attention")(q, q, q, out, True),
            lambda: workloads.triton_attention((q, q, q, out), True, 128, 128, 8, 1),
        ),
    }
    times = {
        name: {"tilec": milliseconds(ours), "triton": milliseconds(peer)} for name, (ours, peer) in launches.items()
    }
    del times["warm-up"]
    return times


def warm_launches(rounds: int, count: int = 20000) -> dict[str, float]:
    """Microseconds of host time for a launch on three tensors, from Python."""
    x, y, out = (workloads.randn(1024, dtype=torch.float32) for _ in range(3))
    add = workloads.kernel("add")
    launches = {"tilec": lambda: add(x, y, out), "triton": lambda: peers.add[(2,)](x, y, out, 1024, 512)}
    return launch_costs(launches, rounds, count)


def warm_cutile_launches(rounds: int, count: int = 20000) -> dict[str, float]:
    """The same for one cuTile program: "tilec" is tilec.cutile, and "tile_file" that kernel's plain launch."""
    x, y, out = (workloads.randn(1024, dtype=torch.float32) for _ in range(3))
    packages = {"tilec": "tilec.cutile"} | ({"cutile": "cuda.tile"} if cutile_peers.installed() else {})
    launches = {name: cutile_peers.addition(import_module(package), x, y, out) for name, package in packages.items()}
    add = workloads.kernel("add")
    return launch_costs(launches | {"tile_file": lambda: add(x, y, out)}, rounds, count)


def launch_costs(launches: dict[str, Callable[[], object]], rounds: int, count: int) -> dict[str, float]:
    def cost(launch: Callable[[], object]) -> float:
        launch()
        return milliseconds(lambda: deque((launch() for _ in range(count)), maxlen=0)) * 1e3 / count

    times = [{name: cost(launch) for name, launch in launches.items()} for _ in range(rounds)]
    return {name: statistics.median(turn[name] for turn in times) for name in launches}


def report(name: str, unit: str, figures: dict[str, float], work: float = 0) -> dict[str, object]:
    others = [figure for entry, figure in figures.items() if entry != "tilec"]
    ratio = min(others) / figures["tilec"] if "/" not in unit else figures["tilec"] / max(others)
    result = {"name": name, "unit": unit, "ratio": ratio, "figures": figures}
    columns = [f"{entry} {x:.4g}" for entry, x in figures.items()]
    if unit == "TB/s":
        result["of_copy"] = share = figures["tilec"] / copy_speed(int(work))
        columns.append(f"({share:.2f} of copy)")
    print(f"{name:26}{ratio:6.3f}  {unit:8}", "  ".join(columns), flush=True)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'matmul*' or first_launch; default: all")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-triton", action="store_true", help="leave out Triton, whose search is slow")
    parser.add_argument("--json", type=Path, help="also write the figures here, for chart.py")
    options = parser.parse_args()

    def wanted(name: str) -> bool:
        return any(fnmatch.fnmatch(name, pattern) for pattern in options.patterns)

    print(torch.cuda.get_device_name(), "torch", torch.__version__, "triton", triton.__version__)
    results = []
    if wanted("first_launch"):
        results += [report(f"first_launch_{name}", "ms", times) for name, times in first_launches().items()]
    if wanted("warm_launch"):
        results.append(report("warm_launch", "µs", warm_launches(options.rounds)))
    if wanted("warm_cutile_launch"):
        results.append(report("warm_cutile_launch", "µs", warm_cutile_launches(options.rounds)))
    for name in filter(wanted, WORKLOADS):
        work = build(name)
        figures = race(work, entries(work, not options.no_triton), options.rounds)
        results.append(report(name, work.unit, figures, work.work))
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
