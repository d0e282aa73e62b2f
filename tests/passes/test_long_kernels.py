"""Kernels of thousands of operations: LLVM must never meet them in a form that takes it quadratic time."""

import re
import resource
import subprocess

import numpy as np
import pytest

from harness.sanitizers import runtimes

N = 32


def kernel(*lines):
    body = "".join(f"    {line}\n" for line in lines)
    return f"kernel k(a, out, n):\n    x, s = load(a, 0, {N}), n\n{body}    store(out, 0, x + s)\n"


def carried(count, first):
    return kernel(
        *(f"v{i} = {first} + {i}" for i in range(count)),
        "for i in range(n):",
        "    kept = v0",
        *(f"    v{i} = v{i} * 3 + v{i + 1}" for i in range(count - 1)),
        f"    v{count - 1} = kept",
        "    if i % 2:",
        f"        {', '.join(f'v{i}' for i in range(count))} = {', '.join(f'v{i}' for i in range(count)[::-1])}",
        "        store(out, 1, x)",
        *(f"x = x * 5 + v{i}" for i in range(count)),
    )


def decisions(low, high, depth=0):
    if high - low == 1:
        return [f"{' ' * depth}x += load(a, {low % 7}, {N}) * {low}"]
    middle = (low + high) // 2
    return [
        f"{' ' * depth}if i * n * 3 < {middle}:",
        *decisions(low, middle, depth + 1),
        f"{' ' * depth}else:",
        *decisions(middle, high, depth + 1),
    ]


# Each is Python too, on NumPy's integers.
SHAPES = {
    "loads": lambda count: kernel(
        *(f"v{i} = load(a, {i % 7}, {N}) + load(a, (n + {i}) % 8, {N})" for i in range(count)),
        *(f"x = x * 3 + v{i}" for i in range(count)),
    ),
    "gathers": lambda count: kernel(*(f"x = x + gather(a, (x + {i}) & 255)" for i in range(count))),
    "reductions": lambda count: kernel(*(f"x = x * 3 + max(x ^ {i})" for i in range(count))),
    "scans": lambda count: kernel(*(f"x = cumsum(x ^ {i}, 0)" for i in range(count))),
    "loops": lambda count: kernel(*(f"for i in range(n): x = x * 3 + i * {i}" for i in range(count))),
    "breaks": lambda count: kernel(
        "for i in range(99):",
        *(
            line
            for i in range(count)
            for line in [f"    s += gather(a, (i + {i}) & 255)", f"    if i * {i} > 500: break"]
        ),
    ),
    "carried scalars": lambda count: carried(count, "s"),
    "carried tiles": lambda count: carried(count, "x"),
    "decision tree": lambda count: kernel("for i in range(128):", *(f" {line}" for line in decisions(0, count))),
}


def evaluate(source, *arguments):
    def store(array, index, tile):
        array[index * N : (index + 1) * N] = tile

    names = {"load": lambda array, index, size: array[index * size :][:size].copy(), "gather": np.take, "store": store}
    names["cumsum"] = lambda tile, axis: np.cumsum(tile, axis, dtype=tile.dtype)
    exec(source.replace("kernel k", "def k"), names)
    with np.errstate(over="ignore"):
        names["k"](*arguments)


@pytest.mark.parametrize("shape", SHAPES)
def test_results(device, shape):
    """Long enough to be cut into parts on the CPU, and most of them to go unoptimized on a GPU."""
    source = SHAPES[shape](150 if device.kind == "emu" else 300)
    a = np.random.default_rng(0).integers(-1000, 1000, 8 * N, dtype=np.int32)
    out, wanted = np.zeros(2 * N, np.int32), np.zeros(2 * N, np.int32)
    device.load(source).k(a, out, 3)
    evaluate(source, a, wanted, np.int32(3))
    np.testing.assert_array_equal(out, wanted)


@pytest.fixture
def compile_capped(tree, tmp_path):
    """The caps are loose, and count processor time, so that a busy machine passes."""

    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    def run(source, *options):
        (tmp_path / "k.tile").write_text(source)
        command = [tree.bin / "tilec", tmp_path / "k.tile", "a=int32[:]", "out=int32[:]", "n=int32", *options]
        done = subprocess.run(command, preexec_fn=None if runtimes() else cap, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize("shape", SHAPES)
def test_no_cpu_function_grows_with_the_source(compile_capped, shape):
    code = compile_capped(SHAPES[shape](1500), "--target=cpu", "--emit=llvm", "-g")
    lengths = [body.count("\n") for body in re.findall(r"^define .*?^}", code, re.MULTILINE | re.DOTALL)]
    assert sum(lengths) > 15000 and max(lengths) < 8000


@pytest.mark.parametrize("shape", ["gathers", "scans", "loops", "breaks"])
def test_long_gpu_kernels_compile_within_the_caps(compile_capped, shape):
    assert ".entry k_kernel" in compile_capped(SHAPES[shape](3000), "--target=sm_90a")


def test_thousands_of_prints_compile_within_the_caps(compile_capped):
    source = kernel(*(f"print(x + {i})" for i in range(3000)))
    assert ".entry k_kernel" in compile_capped(source, "--target=sm_90a")


@pytest.mark.parametrize("target", ["cpu", "sm_90a"])
def test_no_basic_block_grows_with_the_source(compile_capped, target):
    code = compile_capped(SHAPES["scans"](1000), f"--target={target}", "--emit=llvm")
    lengths = [block.count("\n") for block in code.split("\n\n")]
    assert sum(lengths) > 10000 and max(lengths) < 4100
