"""Prints the tables of errors in docs/library.md. Run it with tests/ on PYTHONPATH."""

import argparse
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from accuracy.functions import BESSEL, COMPLEX, REAL
from accuracy.measure import worst_bessel_errors, worst_errors
from harness.devices import PLACES
from harness.kernels import open_device
from harness.tree import SOURCE


def print_table(titles: Sequence[str], columns: Sequence[Iterable[str]]) -> None:
    print("| " + " | ".join(titles) + " |\n" + "|---" * len(titles) + "|")
    for row in zip(*columns, strict=True):
        print("| " + " | ".join(row) + " |")
    print(flush=True)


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
    titles = [f"{part}, {device.kind}" for device, part in runs]
    for kind, functions, narrowest in (("Real", REAL, np.float32), ("Complex", COMPLEX, np.complex64)):
        worst = (worst_errors(device, functions, np.result_type(part, narrowest), options.samples) for device, part in runs)
        columns = [[f"{error:.1f}" for error, _ in column] for column in worst]
        print_table([kind, *titles], [[f"`{function.name}`" for function in functions], *columns])

    names = [f"`{f.name}`, {'complex' if f.is_complex else 'real'}" for f in BESSEL]
    columns = [
        [f"{max(worst_bessel_errors(device, f, part, options.samples // 4))[0]:.0e}" for f in BESSEL] for device, part in runs
    ]
    print_table(["Bessel", *titles], [names, *columns])


if __name__ == "__main__":
    main()
