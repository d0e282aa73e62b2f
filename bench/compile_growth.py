#!/usr/bin/env python3
"""How the processor time of tilec and ptxas grows as a kernel doubles in size. Needs ptxas, but no GPU."""

import argparse
import os
import resource
import subprocess
import tempfile
from pathlib import Path

BENCH = Path(__file__).resolve().parent
ARRAYS = "a=float16[:,:]", "b=float16[:,:]", "c=float32[:,:]"
FIRST_SIZES = {"chain": 4, "loops": 4, "layers": 8, "stencil": 15, "argsort": 1024, "top_k": 16384, "eliminate": 8}


def seconds(*command: str | Path) -> float:
    start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, check=True, env={**os.environ, "TILE_CACHE_DIR": "off"})
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start


def measure(tilec: Path, target: str, name: str, size: int) -> tuple[float, float, int]:
    """The seconds to PTX, the assembler's, and the PTX's bytes."""
    with tempfile.NamedTemporaryFile(suffix=".ptx") as ptx:
        source = BENCH / "long_kernels.tile"
        ours = seconds(tilec, source, name, *ARRAYS, f"U={size}", "--target", target, "-o", ptx.name)
        return ours, seconds("ptxas", "-arch", target, ptx.name, "-o", os.devnull), Path(ptx.name).stat().st_size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=FIRST_SIZES, help=f"some of {', '.join(FIRST_SIZES)}")
    parser.add_argument("--tilec", type=Path, default=BENCH.parent / "build/tilec")
    parser.add_argument("--target", default="sm_90a")
    parser.add_argument("--doublings", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.kernels) - set(FIRST_SIZES):
        parser.error(f"there is no kernel {', '.join(sorted(unknown))}")
    for name in options.kernels:
        before = None
        for size in (FIRST_SIZES[name] << i for i in range(options.doublings + 1)):
            ours, assembler, length = measure(options.tilec, options.target, name, size)
            growth = f"  x{ours / before[0]:.1f}, in all x{(ours + assembler) / sum(before):.1f}" if before else ""
            print(f"{name:10}{size:7}{length >> 10:6} KiB  tilec {ours:5.2f} s  ptxas {assembler:5.2f} s{growth}")
            before = ours, assembler


if __name__ == "__main__":
    main()
