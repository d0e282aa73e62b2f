"""Runs the benchmarks' own plain kernels through NVIDIA's cuTile, whose kernel bodies are nearly the same language."""

import ast
import importlib.metadata
import importlib.util
import linecache
import math
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from types import CodeType
from typing import Any

import torch
import triton

WORKLOADS = {
    *("attend_occupancy_2", "attend_256_rows", "textbook_attention", "textbook_attention_bias", "wide_cache"),
    *("example_matmul", "paired_matmul", "sliced_matmul", "grouped_matmul", "gram_gathered", "matmul_fp8_block_scaled"),
    *("int4_linear_16", "gelu", "substitute", "guarded_rows", "column_total", "column_scan", "locked_add"),
}
SPELLINGS = {r"^kernel ": "def ", r"\.T\b": ".transpose()", r"math\.erf": "erf", "import core": "import cuda.tile"}
# cuTile has no erf. This is formula 7.1.26 of Abramowitz and Stegun, good to 1.5e-7.
PRELUDE = """
from cuda.tile import *
def erf(x):
    t = 1 / (1 + 0.3275911 * abs(x))
    tail = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    y = 1 - tail * exp(-x * x)
    return where(x < 0, -y, y)
"""


def installed() -> bool:
    """Whether `cuda-tile` is here with its assembler, from PyPI or from a CUDA toolkit."""
    try:
        package = importlib.util.find_spec("cuda.tile")
        return bool(package and (shutil.which("tileiras") or importlib.metadata.version("nvidia-cuda-tileiras")))
    except ModuleNotFoundError:
        return False


@dataclass
class Header:
    """What cuTile leaves to the host, as expressions of the arguments."""

    parameters: list[str]
    defaults: dict[str, str]
    decorators: dict[str, str]


def take_header(function: ast.FunctionDef, absent: tuple[str, ...]) -> Header:
    """Leaves a plain Python function, without the `absent` parameters."""
    parameters = [parameter.arg for parameter in function.args.args]
    given = function.args.defaults
    defaults = dict(zip(parameters[len(parameters) - len(given) :], map(ast.unparse, given), strict=True))
    decorators = {text.partition("(")[0]: text for text in map(ast.unparse, function.decorator_list)}
    function.args.defaults, function.decorator_list = [], []
    function.args.args = [parameter for parameter in function.args.args if parameter.arg not in absent]
    return Header(parameters, defaults, decorators)


@cache
def translate(source: Path, *absent: str) -> tuple[dict[str, Any], dict[str, Header]]:
    """cuTile takes no None as an argument, so the parameters that are `absent` become globals."""
    text = source.read_text()
    text = text if "import core" in text else PRELUDE + text
    for ours, theirs in SPELLINGS.items():
        text = re.sub(ours, theirs, text, flags=re.MULTILINE)
    tree = ast.parse(text)
    headers = {node.name: take_header(node, absent) for node in tree.body if isinstance(node, ast.FunctionDef)}
    text, path = ast.unparse(tree), f"<{source.name} {absent}>"
    linecache.cache[path] = (len(text), None, text.splitlines(True), path)  # cuTile asks for each function's source
    names: dict[str, Any] = {"inf": math.inf, "next_power_of_2": triton.next_power_of_2}
    names |= {"grid": lambda *extents: extents, "hints": dict} | dict.fromkeys(absent)
    exec(compile(text, path, "exec"), names)
    return names, headers


@cache
def hinted(function: Callable[..., None], **hints: int) -> Any:
    import cuda.tile

    return cuda.tile.kernel(function, **hints)


@cache
def parsed(expression: str) -> CodeType:
    return compile(expression, "<header>", "eval")


def launch(source: Path, name: str, *args: object, **named: Any) -> None:
    import cuda.tile

    names, headers = translate(source)
    header = headers[name]
    values = dict(zip(header.parameters, args, strict=False)) | named
    for parameter, default in header.defaults.items():
        if parameter not in values:
            values[parameter] = eval(parsed(default), names, values)
    grid = named.get("grid") or eval(parsed(header.decorators["grid"]), names, values)
    hints = eval(parsed(header.decorators.get("hints", "{}")), names)
    hints |= {hint: named[hint] for hint in ("occupancy", "num_ctas") if hint in named}
    names, _ = translate(source, *(parameter for parameter in header.parameters if values[parameter] is None))
    cuda.tile.launch(
        torch.cuda.current_stream(),
        grid if isinstance(grid, tuple) else (grid,),
        hinted(names[name], **hints),
        tuple(values[parameter] for parameter in header.parameters if values[parameter] is not None),
    )


@dataclass
class Module:
    """Stands in for the result of `tilec.load`."""

    source: Path
    target: str | None = None

    def __getattr__(self, name: str) -> Callable[..., None]:
        return partial(launch, self.source, name)


def addition(ct: Any, x: torch.Tensor, y: torch.Tensor, out: torch.Tensor) -> Callable[[], object]:
    """The launch of a small kernel, written as a cuTile program is, on either package."""

    def add(x: Any, y: Any, out: Any, size: Any) -> None:
        block = ct.bid(0)
        ct.store(out, (block,), ct.load(x, (block,), (size,)) + ct.load(y, (block,), (size,)))

    add.__annotations__ = {"size": ct.Constant[int]}
    kernel, stream = ct.kernel(add), torch.cuda.current_stream()
    return lambda: ct.launch(stream, (2,), kernel, (x, y, out, 512))
