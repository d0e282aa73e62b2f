"""Times the standard kernels on the CPU device against NumPy (OpenBLAS) and PyTorch, and checks their results.

Needs numpy, torch and threadpoolctl. Each ratio is the peer's time over ours, so above 1 is faster than the peer.
"""

import argparse
import ctypes
import functools
import os
import resource
import statistics
import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import threadpoolctl
import torch
from numpy.typing import NDArray
from torch.nn import functional

SOURCE = Path(__file__).resolve().parents[1]
SIDE = 4096
SMALL_LAUNCHES = 20000
COMPILED = {
    "add": ("x y out", "float32[:]"),
    "transpose": ("x out", "float32[:,:]"),
    "softmax": ("x out", "float32[:,:]"),
    "matmul": ("a b c", "float16[:,:]"),
    "attention": ("q k v out", "float16[:,:,:,:]", "D=64"),
}
Array = NDArray[Any]


@dataclass
class Work:
    name: str
    module: str
    arrays: Sequence[Array]  # the output is the last
    expected: Callable[[], Any]
    peers: Mapping[str, Callable[[], Any]]
    repeats: int = 1
    kernel: bytes | None = None  # needed if the module has several


class Operand(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("shape", ctypes.POINTER(ctypes.c_long)),
        ("rank", ctypes.c_int),
        ("is_integer", ctypes.c_bool),
    )


def operands(arrays: Sequence[Array]) -> ctypes.Array[Operand]:
    return (Operand * len(arrays))(
        *(Operand(a.ctypes.data, a.ctypes.shape, a.ndim, a.dtype == np.int32) for a in arrays)
    )


def compile_c(name: str, *flags: str) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/library.so"
        subprocess.run(["cc", "-shared", "-fPIC", str(SOURCE / "bench" / name), *flags, "-o", library], check=True)
        return ctypes.CDLL(library)


class Launcher:
    def __init__(self, libraries: Path) -> None:
        flags = ["-O2", f"-I{SOURCE}/runtime", f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-ltile"]
        self.library = compile_c("cpu_launcher.c", *flags)
        self.library.launcher_open.restype = self.library.launcher_run.restype = ctypes.c_char_p

    def bind(self, work: Work, threads: int, constants: Mapping[str, int]) -> Callable[[], None]:
        os.environ["TILE_NUM_THREADS"] = str(threads)
        kernel = ctypes.c_void_p()
        if error := self.library.launcher_open(work.module.encode(), work.kernel, ctypes.byref(kernel)):
            raise SystemExit(error.decode())
        arrays = operands(work.arrays)
        names = (ctypes.c_char_p * len(constants))(*(name.encode() for name in constants))
        values = (ctypes.c_int64 * len(constants))(*constants.values())

        def launch() -> None:
            if error := self.library.launcher_run(kernel, arrays, len(arrays), names, values, len(names), work.repeats):
                raise SystemExit(error.decode())

        return launch


def random(*shape: int) -> Array:
    """Aligned as PyTorch aligns its own tensors."""
    array: Array = torch.randn(shape).numpy()
    return array


def numpy_softmax(x: NDArray[Any]) -> Any:
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def matmul(m: int, n: int, k: int) -> Work:
    a, b, c, theirs = random(m, k), random(k, n), random(m, n), random(m, n)
    peers = {"OpenBLAS": lambda: np.matmul(a, b, out=theirs)}
    name = f"matmul {m}" if m == n == k else f"matmul {m}x{n}x{k}"
    return Work(name, "kernels.matmul", [a, b, c], lambda: a.astype(float) @ b.astype(float), peers)


def row_work() -> Iterator[Work]:
    """PyTorch writes to an existing tensor wherever it can, as our kernels do."""
    x, y, out, w, b = random(SIDE, SIDE), random(SIDE, SIDE), random(SIDE, SIDE), random(SIDE), random(SIDE)
    tx, ty, tw, tb, theirs = (torch.from_numpy(array) for array in (x, y, w, b, random(SIDE, SIDE)))
    flat = [array.reshape(-1) for array in (x, y, out)]
    yield Work(
        "add", "kernels.add", flat, lambda: flat[0] + flat[1], {"PyTorch": lambda: torch.add(tx, ty, out=theirs)}
    )
    yield Work("transpose", "kernels.transpose", [x, out], lambda: x.T, {"PyTorch": lambda: theirs.copy_(tx.T)})
    peers = {"PyTorch": lambda: torch.softmax(tx, 1, out=theirs), "NumPy": lambda: numpy_softmax(x)}
    yield Work("softmax", "kernels.softmax", [x, out], lambda: numpy_softmax(x.astype(float)), peers)

    def rms_norm(x: Any, w: Any) -> Any:
        return functional.rms_norm(x, (SIDE,), w, 1e-6)

    def layer_norm(x: Any, w: Any, b: Any) -> Any:
        return functional.layer_norm(x, (SIDE,), w, b)

    for norm, arrays, tensors in (rms_norm, [x, w], [tx, tw]), (layer_norm, [x, w, b], [tx, tw, tb]):
        yield against_torch(norm.__name__, norm, [*arrays, out], tensors)


def against_torch(name: str, function: Callable[..., Any], arrays: Sequence[Array], tensors: Sequence[Any]) -> Work:
    peers = {"PyTorch": lambda: function(*tensors)}
    return Work(name, f"kernels.{name}", arrays, lambda: function(*(t.double() for t in tensors)).numpy(), peers)


def exact_softmax(launcher: Launcher, threads: int, columns: int) -> Work:
    """A tile exactly as long as a row, against the same kernel with a power of two."""
    x, out = (random(SIDE * SIDE // columns, columns) for _ in range(2))
    name, module = f"softmax {columns}", str(SOURCE / "bench/extents.tile")
    work = Work(name, module, [x, out], lambda: numpy_softmax(x.astype(float)), {}, kernel=b"softmax")
    work.peers = {"padded": launcher.bind(work, threads, {"N": 1 << columns.bit_length()})}
    return work


def long_softmax(columns: int) -> Work:
    x, out, theirs = (random(SIDE, columns) for _ in range(3))
    tensors = torch.from_numpy(x), torch.from_numpy(theirs)
    peers = {"PyTorch": lambda: torch.softmax(tensors[0], 1, out=tensors[1])}
    return Work(f"softmax {columns}", "kernels.softmax", [x, out], lambda: numpy_softmax(x.astype(float)), peers)


def plain_work() -> Iterator[Work]:
    """A C loop is both the peer and the reference."""
    module, loops = str(SOURCE / "bench/cpu_loops.tile"), compile_c("cpu_loops.c", "-O3", "-march=native")

    def against_c(kernel: str, size: object, inputs: Sequence[Array], shape: Sequence[int]) -> Work:
        theirs = random(*shape)
        peers = {"C": functools.partial(loops[kernel], operands([*inputs, theirs]))}

        def expected() -> Array:
            peers["C"]()
            return theirs

        return Work(f"{kernel} {size}", module, [*inputs, random(*shape)], expected, peers, kernel=kernel.encode())

    for rank, side in (2, 300), (2, 2001), (3, 50), (3, 201):
        yield against_c(f"stencil_{rank}d", side, [random(*[side] * rank)], [side] * rank)
    rng, rows = np.random.default_rng(0), 50000
    for mean in 10, 100:
        starts = np.cumsum([0, *rng.poisson(mean, rows)], dtype=np.int32)
        columns = rng.integers(rows, size=starts[-1], dtype=np.int32)
        yield against_c("csr", mean, [starts, columns, random(len(columns)), random(rows)], [rows])
    yield against_c("look_up", rows, [columns, random(rows)], columns.shape)

    x, w, out = random(1, 1536), random(8960, 1536), random(1, 8960)
    peers = {"PyTorch": functools.partial(torch.mm, torch.from_numpy(x), torch.from_numpy(w).T)}
    yield Work("decode", module, [x, w, out], lambda: x.astype(float) @ w.T, peers, kernel=b"decode")


def small_add() -> Work:
    x, y, out, theirs = (random(64) for _ in range(4))
    timer = timeit.Timer("add(x, y, out)", globals={"add": np.add, "x": x, "y": y, "out": theirs})
    peers = {"NumPy": functools.partial(timer.timeit, SMALL_LAUNCHES)}
    return Work("launch", "kernels.add", [x, y, out], lambda: x + y, peers, SMALL_LAUNCHES)


def all_work(launcher: Launcher, threads: int) -> Iterator[Work]:
    yield from (matmul(1024, 1024, 1024), matmul(2048, 2048, 2048), matmul(1000, 777, 333))
    yield from row_work()
    yield from (exact_softmax(launcher, threads, columns) for columns in (1025, 5120))
    yield long_softmax(4100)
    yield from plain_work()
    heads = [random(1, 8, 1024, 64) for _ in range(4)]
    tensors = [torch.from_numpy(array) for array in heads[:3]]
    yield against_torch("attention", functional.scaled_dot_product_attention, heads, tensors)
    yield small_add()


def race(entries: Mapping[str, Callable[[], Any]], rounds: int, threads: int) -> dict[str, float]:
    """Median seconds of each entry, in turns. One thread is timed by its own clock, which other load disturbs less."""
    clock = time.thread_time if threads == 1 else time.perf_counter
    times: dict[str, list[float]] = {name: [] for name in entries}
    for _ in range(rounds):
        for name, entry in entries.items():
            if threads > 1:
                time.sleep(0.15)  # until the last entry's threads have stopped spinning
                entry()
            start = clock()
            entry()
            times[name].append(clock() - start)
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def measure(launcher: Launcher, work: Work, options: argparse.Namespace) -> None:
    constants = {name: int(value) for name, value in (item.split("=") for item in options.set)}
    ours = launcher.bind(work, options.threads, constants)
    work.arrays[-1].fill(np.nan)
    ours()
    expected = work.expected()
    np.testing.assert_allclose(work.arrays[-1], expected, rtol=1e-4, atol=1e-5 * float(np.abs(expected).max()))
    entries = {"ours": ours, **work.peers}
    if options.threads > 1 and work.module == "kernels.matmul":
        entries["one thread"] = launcher.bind(work, 1, constants)
    seconds = race(entries, options.rounds, options.threads)
    own = seconds.pop("ours")
    ratios = "".join(f"  {name} {1e6 * s / work.repeats:.6g} us ({s / own:.2f})" for name, s in seconds.items())
    print(f"{work.name:20} {1e6 * own / work.repeats:10.6g} us{ratios}", flush=True)


def compare_compiles(tilec: Path, rounds: int) -> None:
    """Processor time of tilec, from source to assembly, beyond what it takes to start and compile an empty kernel."""

    def seconds(target: str, *arguments: str) -> float:
        command = [str(tilec), "--target", target, "--emit", "asm", "-o", os.devnull, *arguments]
        times = []
        for _ in range(rounds):
            start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            subprocess.run(command, check=True, env={**os.environ, "TILE_CACHE_DIR": "off"})
            times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start)
        return statistics.median(times)

    with tempfile.NamedTemporaryFile("w", suffix=".tile") as empty:
        print("kernel nothing():\n    pass", file=empty, flush=True)
        start = seconds("cpu", empty.name)
    print(f"compile      start-up {1e3 * start:.0f} ms")
    for name, (parameters, kind, *constants) in COMPILED.items():
        arguments = [f"kernels.{name}", *(f"{p}={kind}" for p in parameters.split()), *constants]
        cpu, gpu = (seconds(target, *arguments) - start for target in ("cpu", "sm_90a"))
        print(f"{name:12} {1e3 * cpu:10.0f} ms  sm_90a {1e3 * gpu:.0f} ms ({gpu / cpu:.2f})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="measure only work whose name has one of these; or 'compile'")
    parser.add_argument("--build", type=Path, default=SOURCE / "build")
    parser.add_argument("--prefix", type=Path, help="an installed tree, in place of the build")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--set", action="append", default=[], metavar="NAME=INT", help="a Constant for our kernel")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    threadpoolctl.threadpool_limits(options.threads)
    blas = [pool for pool in threadpoolctl.threadpool_info() if pool["internal_api"] == "openblas"]
    kernels = ", ".join(f"OpenBLAS {pool['version']} ({pool['architecture']} kernels)" for pool in blas)
    print(f"{options.threads} thread(s); NumPy {np.__version__}, PyTorch {torch.__version__}, {kernels}")
    launcher = Launcher((options.prefix / "lib" if options.prefix else options.build / ".libs").resolve())
    for work in all_work(launcher, options.threads):
        if not options.only or any(word in work.name for word in options.only):
            measure(launcher, work, options)
    if "compile" in options.only:
        compare_compiles((options.prefix / "bin" if options.prefix else options.build) / "tilec", options.rounds)


if __name__ == "__main__":
    main()
