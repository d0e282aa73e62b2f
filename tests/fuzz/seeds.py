"""Writes one fuzzer's first inputs to a folder, and prints its dictionary. Runs in the fuzzers' build folder."""

import ast
import io
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

TOP = Path(__file__).resolve().parents[2]

# Binds the names that the tests' expressions use most.
FRAME = """struct P:
    u: float32
    z: complex64
    def __add__(p, q): return p
kernel k(a: Array[float32, 2], b: Array[int32, 1], n: int, structs, arrays):
    x = y = load(a, (0, 0), (4, 4)); t = i = load(b, 0, 4)
"""
# Each builtin is tried in all of these.
CALLS = [
    "@(x)",
    "@(x, 0)",
    "@(t, i, n)",
    "@(b, i, t)",
    "@(a, (0, n), (4, 4))",
    "a.@((4, 4))",
    "@(load(structs, 0, 4), u=t)",
]
STATEMENTS = [
    "for j in range(n, 0, -2):\n        if j > 1: continue\n        x += j\n    print(f'{x:.2f}', t, sep='')",
    "while n > 0:\n        n -= 1\n        if n == 2: break\n        b = b.slice(0, n, 4)\n    assert t > n, f'{t}'",
    "for j, (v, *w) in enumerate(zip((x, t), (1, 2))):\n        if n == j: return",
    "p = load(structs, 0, 4) + P(1, 2j)\n    store(structs, n, replace(p, u=p.z.real * len(arrays[n].shape)))",
    "v = a if n else a.slice(1, 0, 2)\n    v.tiled_view((2, 2)).store((0, 0), v.get_raw_memory().load_offset(n))",
]

VALUES = [
    "x=int32[2,3]:arange[::-1,*2,...].T\ny=x[None,1:,-1]:bfloat16",
    "y=[Point[2]:(1,2),(3,4), complex64[1]:(1-0.0j)]\nx=y[0]\n--expect x=[(1.0, 2), (3.0, 4)]",
    'text=a b\nc=(Mode.A, "x", lambda v: v + 1, float16(1e3))',
    "x=(float8_e5m2[2]:randn, uint64[]:0xff, 3)\n--expect x=([nan, -inf], 255, 3)",
    "x=Masked[float64][2,1]:rand\ny=x.npy[1:]:float16",
    'k x={a:float32@0,b:int8@4;8}[:,:]:ragged:overlap1 y=(int32, [bool[:]:any]) text="#" c=2**9 # why',
    "k x=float16[:,:] y=x c=lambda v: v\r\nk x=int8[]:any y=Masked[float32]",
]

NPY_DTYPES: list[Any] = [">c8", "<U2", "?", [(("t", "\u4e00"), ">f2"), ("b", [("c", "M8[s]", 2)]), ("\n\xe9", "?")]]

BUNDLED = """enum E:
    A
@grid(cdiv(x.shape[0], N), n % 3)
kernel k(x, n: int, c: Constant = (E.A, "s", 1.5, float16, abs), N: Constant[int] = next_power_of_2(x.shape[0])):
    assert n > 0, "positive"
    print(x.shape[0])
"""


def framed(text: str) -> bytes:
    return f"{'import math' * ('math.' in text)}\n{FRAME}    {text}\n".encode(errors="replace")


def source() -> Iterator[bytes]:
    for path in [*TOP.glob("tests/**/*.tile"), *TOP.glob("examples/**/*.tile"), *TOP.glob("stdlib/kernels/*.tile")]:
        yield re.sub(rb"(?m)^#.*\n", b"", path.read_bytes())
    for path in TOP.glob("tests/*/test_*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            text = node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
            if re.search(r"(?m)^kernel \w+\(", text):
                yield text.encode(errors="replace")
            elif re.match(r"[\w.]+[(\[]", text):
                yield framed(text)
    builtins = "".join(path.read_text() for path in [*TOP.glob("compiler/spec/builtins/*.c"), TOP / "stdlib/core.tile"])
    for name in sorted(set(re.findall(r'(?m)(?:^def |")([a-z]\w+)["(]', builtins))):
        yield from (framed(call.replace("@", name)) for call in CALLS)
    yield from map(framed, STATEMENTS)


def values() -> Iterator[bytes]:
    return map(str.encode, VALUES)


def npy() -> Iterator[bytes]:
    for i, dtype in enumerate(NPY_DTYPES):
        file = io.BytesIO()
        array = np.zeros((2, 3), dtype, order="F" if i % 2 else "C")
        np.lib.format.write_array(file, array, (min(i + 1, 3), 0))
        yield re.sub(rb" +\n", b"\n", file.getvalue())


def run_tool(command: str, text: str, cache_folder: str = "off") -> bytes:
    environment = {**os.environ, "TILE_CACHE_DIR": cache_folder, "ASAN_OPTIONS": ""}
    return subprocess.check_output(command.split(), input=text.encode(), env=environment)


def compiled(text: str, arguments: str, cache_folder: str = "off") -> bytes:
    return run_tool(f"./tilec /dev/stdin --target=sm_80 --emit=bundle {arguments}", text, cache_folder)


HOST_FUNCTION = """
kernel k(x, pair, f: Constant): pass
host def g(x, grad, t, n): return grad
@backward(g)
host def f(x, n: int = 2):
    assert n < 9, f"{n}"
    t = zeros((n, multiprocessors()), x.dtype).T.reshape(-1)
    for i in range(n):
        k(t[i:], (x, 0.5 * i), lambda v: v + n, grid=i, num_warps=4)
    print(n)
    return f(x[1:], n - 1) if n > 1 else empty_like(x)
"""


def bundle() -> Iterator[bytes]:
    yield compiled(BUNDLED, "x=float32[:]:any n=int32 N=8")
    yield compiled("kernel k(x, y, N: Constant = 8, z: Array | None = None): pass", "x=float32[:,:] y=x")
    yield compiled("kernel k(x, y): pass", "x=[{a:int8@0,b:float32@4;8}[:]] y=(int32,bool)")
    yield compiled("kernel k(x, N: Constant[int] = max(x.shape[0] // 3 % 5 << 1, -1) ** 2): pass", "x=float32[8]")
    yield compiled(HOST_FUNCTION, "f x=float32[4] n=2")
    yield compiled(HOST_FUNCTION, "f x=float32[4,2] n=2")


def cache() -> Iterator[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        compiled("kernel k(): pass", "", folder)
        run_tool("./tilerun /dev/stdin --device=cpu --tune", "@tune(N=(1, 2))\nkernel k(N: Constant = 1): pass", folder)
        yield from (path.read_bytes() for path in Path(folder).iterdir())


# Each target's seeds, and the files whose short strings make its dictionary.
TARGETS = {
    "source": (source, ["lang/*.[cly]", "compiler/spec/**/*.c", "stdlib/*.tile"]),
    "values": (values, ["tools/[afv]*.c", "base/dtype.h", "runtime/dtype.c"]),
    "npy": (npy, ["tools/npy_*.c"]),
    "bundle": (bundle, ["base/dtype.h"]),
    "cache": (cache, []),
}


def main(target: str, folder: str) -> None:
    seeds, patterns = TARGETS[target]
    for number, seed in enumerate(seeds()):
        Path(folder, f"seed{number}").write_bytes(seed)
    text = "".join(path.read_text() for pattern in patterns for path in TOP.glob(pattern))
    words = re.findall(r'"([!#-\[\]-~]{1,24})"', text) + re.findall(r"(?m)^def (\w+\()", text)
    for word in sorted({*words, "2147483648", "9223372036854775807"}):
        print(f'"{word}"')


if __name__ == "__main__":
    main(*sys.argv[1:])
