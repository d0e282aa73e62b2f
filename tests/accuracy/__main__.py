"""Prints the tables of errors in docs/library.md. Run it with tests/ on PYTHONPATH."""

import argparse
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from accuracy.functions import BESSEL, COMPLEX, REAL, Function
from accuracy.measure import worst_bessel_errors, worst_errors
from harness.devices import PLACES
from harness.kernels import Device, open_device
from harness.tree import SOURCE

Run = tuple[Device, str]  # with the dtype of a real number or of a part


def print_table(kind: str, names: Sequence[str], runs: Sequence[Run], measure: Callable[[Run], list[str]]) -> None:
    titles = [kind, *(f"{part}, {device.kind}" for device, part in runs)]
    with ThreadPoolExecutor() as pool:
        rows = [titles, ["---"] * len(titles), *zip(names, *pool.map(measure, runs), strict=True)]
    print(*("| " + " | ".join(row) + " |" for row in rows), sep="\n", end="\n\n", flush=True)


def print_ulps(kind: str, functions: Sequence[Function], narrowest: type, runs: Sequence[Run], samples: int) -> None:
    def measure(run: Run) -> list[str]:
        worst = worst_errors(run[0], functions, np.result_type(run[1], narrowest), samples)
        return [f"{error:.1f}" for error, _ in worst]

    print_table(kind, [f"`{function.name}`" for function in functions], runs, measure)


def print_bessel_errors(runs: Sequence[Run], samples: int) -> None:
    def measure(run: Run) -> list[str]:
        with ThreadPoolExecutor() as pool:
            worst = pool.map(lambda function: worst_bessel_errors(run[0], function, run[1], samples), BESSEL)
            return [f"{max(error for error, _, _ in rows):.0e}" for rows in worst]

    print_table("Bessel", [f"`{f.name}`, {'complex' if f.is_complex else 'real'}" for f in BESSEL], runs, measure)


def main() -> None:
    places = {str(place): place for place in PLACES}
    parser = argparse.ArgumentParser("python3 -m accuracy", description=__doc__)
    parser.add_argument("devices", nargs="+", choices=places)
    parser.add_argument("--samples", type=int, default=1 << 15, help="for each function and dtype")
    parser.add_argument("--build", type=Path, default=SOURCE / "build")
    parser.add_argument("--prefix", type=Path, help="an installed tree to measure instead")
    options = parser.parse_args()
    os.environ["TILE_TEST_PREFIX" if options.prefix else "TILE_TEST_BUILD"] = str(options.prefix or options.build)
    os.environ["TILE_TEST_NO_PTXAS"] = "1"

    runs = [(open_device(places[name]), part) for part in ("float32", "float64") for name in options.devices]
    print_ulps("Real", REAL, np.float32, runs, options.samples)
    print_ulps("Complex", COMPLEX, np.complex64, runs, options.samples)
    print_bessel_errors(runs, options.samples // 4)


if __name__ == "__main__":
    main()
