#!/usr/bin/env python3
"""Draws the figures that `gpu.py --json` wrote, and prints them as a Markdown table. Needs Matplotlib."""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

Result = dict[str, Any]


def draw(results: list[Result], path: Path) -> None:
    figure = Figure(figsize=(8, 0.8 + 0.22 * len(results)), layout="constrained")
    axes = figure.subplots()
    ratios = [result["ratio"] for result in results]
    colors = ["#2a7ab0" if ratio >= 1 else "#9aa7b0" for ratio in ratios]
    axes.bar_label(axes.barh([result["name"] for result in results], ratios, color=colors), fmt="%.2f", padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("speed of tilec over that of the best peer")
    axes.set_ylim(len(results) - 0.4, -0.6)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)


def row(result: Result) -> str:
    peers = ", ".join(f"{name} {figure:.4g}" for name, figure in result["figures"].items() if name != "tilec")
    name, ours = result["name"], result["figures"]["tilec"]
    of_copy = f"{result['of_copy']:.2f}" if "of_copy" in result else ""
    return f"| `{name}` | {result['ratio']:.2f} | {ours:.4g} | {peers} | {result['unit']} | {of_copy} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("chart", type=Path, help="a .png or .svg file to write")
    options = parser.parse_args()
    results = json.loads(options.figures.read_text())
    draw([result for result in results if "/" in result["unit"]], options.chart)
    print("| Workload | Ratio | tilec | Peers | Unit | Of copy speed |\n|---|---|---|---|---|---|")
    print("\n".join(map(row, results)))


if __name__ == "__main__":
    main()
